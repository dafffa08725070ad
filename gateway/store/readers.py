"""Slow reads, off the event loop: a few at a time, each on a read-only connection and with a deadline."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from gateway.errors import UserError
from gateway.store import Store
from gateway.store.database import OutOfTime

AT_ONCE, MOST_WAITING = 2, 64
T = TypeVar("T")


class Busy(UserError):
    pass


class Readers:
    def __init__(self, writer: Store, limit_s: float) -> None:
        self._writer, self._limit_s = writer, limit_s
        self._threads = ThreadPoolExecutor(AT_ONCE, "reader")
        self._opened: list[Store] = []
        self._idle: list[Store] = []  # kept open, with the device table in memory
        self._pending = 0
        self._is_closing = False

    async def run(self, work: Callable[[Store], T]) -> T:
        """`work` sees one moment throughout. Raises Busy, or OutOfTime: waiting for a turn counts."""
        if self._is_closing or self._pending >= AT_ONCE + MOST_WAITING:
            raise Busy("the server is busy with other queries; try again in a moment")
        self._pending += 1
        try:
            return await asyncio.wrap_future(self._threads.submit(self._read, work, time.monotonic() + self._limit_s))
        finally:
            self._pending -= 1

    def _read(self, work: Callable[[Store], T], deadline: float) -> T:
        store = self._take()
        store.devices.default_partnumber = self._writer.devices.default_partnumber
        database = store.database
        database.deadline = deadline
        try:
            if self._is_closing:
                raise OutOfTime
            with database.errors_in_words(), database.snapshot():
                database.check_deadline()
                return work(store)
        except OutOfTime as error:
            raise (Busy("the server is stopping") if self._is_closing else error) from None
        finally:
            self._idle.append(store)

    def _take(self) -> Store:
        try:
            return self._idle.pop()
        except IndexError:
            store = Store(self._writer.database.path, self._writer.site, read_only=True)
            self._opened.append(store)
            return store

    async def close(self) -> None:
        """Cuts short what is being read."""
        self._is_closing = True
        if self._opened or self._pending:
            for store in self._opened:
                store.database.deadline = 0
            await asyncio.to_thread(self._threads.shutdown)
        for store in self._opened:
            store.close()
