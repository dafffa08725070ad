"""What a running daemon's workers share. A reload changes its config, so they look that up each time."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import structlog

from gateway import site
from gateway.clock import Clock
from gateway.config import Config
from gateway.errors import StorageError
from gateway.intake import Intake
from gateway.model import Message
from gateway.store import Store
from gateway.worker import Backoff, Worker

T = TypeVar("T")


class Runtime:
    def __init__(self, store: Store, config: Config, clock: Clock) -> None:
        self.store, self.clock = store, clock
        self.workers: list[Worker] = []
        self.trouble: StorageError | None = None
        """Why the last write failed, until all succeed."""
        self._waiting = 0
        self.configure(config)

    def configure(self, config: Config) -> None:
        site.adopt(self.store, config)
        self.config, self.intake = config, Intake(self.store, config, self.clock)

    async def commit(self, messages: list[Message]) -> None:
        """Returns once the messages are on the disk, so that their source may be acknowledged."""
        await self.write(lambda: self.intake.take(messages))

    async def write(self, work: Callable[[], T]) -> T:
        """Runs `work` in a transaction, again and again until that commits."""
        backoff = Backoff()
        while True:
            try:
                with self.store.transaction():
                    result = work()
            except StorageError as error:
                self.note_trouble(error)
                self._waiting += 1
                try:
                    await asyncio.sleep(backoff.next_s())
                finally:
                    self._waiting -= 1
            else:
                self.note_success()
                return result

    def note_success(self) -> None:
        """A small write may fit where a batch does not, so the trouble lasts while any still waits."""
        if self.trouble and not self._waiting:
            self.trouble = None
            structlog.get_logger().info("storing works again")

    def note_trouble(self, error: StorageError) -> None:
        if not self.trouble:
            structlog.get_logger().error("nothing can be stored, so inputs wait", detail=str(error))
        self.trouble = error

    def condition(self) -> str:
        if self.trouble:
            return "failing"
        return "ok" if all(worker.health.up for worker in self.workers) else "degraded"
