"""Inputs hear messages and hand them on. Each imports its library only when it is configured."""

from collections.abc import Awaitable, Callable

from gateway.clock import Clock
from gateway.model import Message
from gateway.store import Store
from gateway.worker import Worker

Commit = Callable[[list[Message]], Awaitable[None]]
"""Returns once the messages are on the disk, however long that takes."""


class Input(Worker):
    def __init__(self, name: str, store: Store, clock: Clock, commit: Commit) -> None:
        super().__init__("input", name)
        self._store, self._clock, self._commit = store, clock, commit
