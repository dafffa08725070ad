"""Follows data-logger files as they grow. Files are read in a thread, so the loop is held only for each commit."""

import asyncio
from functools import partial

from gateway.config.csv import CsvInput
from gateway.csv_import.following import Follower
from gateway.csv_import.importer import Importer
from gateway.errors import UserError
from gateway.inputs import Input
from gateway.model import Health
from gateway.runtime import Runtime
from gateway.tables.logger import detection
from gateway.times import SECOND

_RESET_NOTICED_S = 1.0


class CsvFollower(Input):
    def __init__(self, name: str, settings: CsvInput, runtime: Runtime) -> None:
        super().__init__(name, runtime)
        try:
            detection.check(settings)
        except ValueError as error:
            raise UserError(str(error)) from None
        self._settings = settings

    async def connect_and_serve(self) -> None:
        follower = Follower(self._settings)
        while True:
            await self._poll(follower)
            self.report(follower.health)
            await self._rest()

    async def _poll(self, follower: Follower) -> None:
        runtime = self._runtime
        with self._store.database.errors_in_words():
            steps = follower.poll(self._store.checkpoints.of(self.name), runtime.config.timezone, self._clock.now())
        while step := await asyncio.to_thread(next, steps, None):
            if step.bytes_left and not self.health.up:
                self.report(Health(True))
            importer = Importer(self._store, runtime.config, self.name, self._settings, followed=True)
            await runtime.write(partial(importer.commit, step, runtime.intake.recorder, self._clock.now()))

    async def _rest(self) -> None:
        """Until the next poll is due, or `csv reset` has been run."""
        left_s, count = self._settings.sampling / SECOND, self._checkpoint_count()
        while left_s > 0 and self._checkpoint_count() >= count:
            await asyncio.sleep(min(left_s, _RESET_NOTICED_S))
            left_s -= _RESET_NOTICED_S

    def _checkpoint_count(self) -> int:
        with self._store.database.errors_in_words():
            return self._store.checkpoints.count(self.name)
