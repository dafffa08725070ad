"""Inputs hear messages and commit them. Each imports its library only when it is configured."""

from gateway.runtime import Runtime
from gateway.worker import Worker


class Input(Worker):
    def __init__(self, name: str, runtime: Runtime) -> None:
        super().__init__("input", name)
        self._runtime, self._store, self._clock = runtime, runtime.store, runtime.clock
