"""A packet forwarder's UDP socket."""

from gateway.config.radio import ConcentratorInput
from gateway.inputs import Input
from gateway.runtime import Runtime


class Concentrator(Input):
    def __init__(self, name: str, settings: ConcentratorInput, runtime: Runtime) -> None:
        super().__init__(name, runtime)
        self._settings = settings

    async def connect_and_serve(self) -> None:
        raise NotImplementedError
