"""Follows data-logger files as they grow."""

from gateway.config.csv import CsvInput
from gateway.inputs import Input
from gateway.runtime import Runtime


class CsvFollower(Input):
    def __init__(self, name: str, settings: CsvInput, runtime: Runtime) -> None:
        super().__init__(name, runtime)
        self._settings = settings

    async def connect_and_serve(self) -> None:
        raise NotImplementedError
