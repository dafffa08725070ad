"""Carries the logs to an upstream, from its cursors, a window at a time and alerts first.

Items are accepted, refused for good, or tried again. A cursor moves only past the first two, so after a crash
an upstream may get items twice, but misses none.
"""

import asyncio
from abc import abstractmethod
from collections.abc import Collection
from contextlib import suppress

import orjson
import structlog

from gateway.clock import Clock
from gateway.errors import Rejection, StorageError
from gateway.model import LOGS, Health, Item, Log
from gateway.store import Store
from gateway.store.cursors import Cursor
from gateway.times import DAY, duration_text
from gateway.worker import Backoff, Worker

WINDOW = 1000
REMOVED_ALERT = "upstream-removed"
KEEP_REMOVED = 7 * DAY
_SAVE_AFTER_S = 0.5  # most cursors ride in the next uplink's commit before then
_LONGEST_RETRY_S = 10.0


class TryAgain(Exception):
    """The upstream does not take this log now, though it may take the others: credentials or quota."""


class Refused(Exception):
    """One of the items will never be accepted."""


class _Hold:
    """Keeps back a log that was not taken, so that the others get their turn. Some brokers refuse by hanging up."""

    def __init__(self) -> None:
        self.why, self.until = "", 0.0
        self._backoff: Backoff | None = None

    def restart(self, now: float) -> None:
        self.until = now + (self._backoff.next_s() if self._backoff else 0)  # once may be chance
        self._backoff = self._backoff or Backoff(_LONGEST_RETRY_S)


class Upstream(Worker):
    def __init__(self, name: str, store: Store, clock: Clock) -> None:
        super().__init__("upstream", name)
        self._store, self._clock = store, clock
        self._positions: dict[Log, int] = {}
        self._holds: dict[Log, _Hold] = {}
        self._unsaved_since: float | None = None
        self._news = asyncio.Event()

    @abstractmethod
    async def send(self, log: Log, items: list[Item]) -> None:
        """Returns once all are accepted. Raises TryAgain, Refused, or OSError if the connection is lost."""

    async def run(self) -> None:
        db = self._store.database
        self._positions = dict(self._cursor().positions)
        db.before_commit.insert(0, self._put_cursor)
        db.after_commit.append(self.wake)
        db.on_stale.append(self.wake)
        try:
            await super().run()
        finally:
            with suppress(StorageError):
                self._save()
            db.before_commit.remove(self._put_cursor)
            db.after_commit.remove(self.wake)
            db.on_stale.remove(self.wake)

    def wake(self) -> None:
        self._news.set()

    def report(self, health: Health) -> None:
        if health != self.health:
            super().report(health)
            with suppress(StorageError):  # it goes with the next commit
                self._save()

    async def deliver(self) -> None:
        """Runs for as long as the connection does."""
        loop = asyncio.get_running_loop()
        for hold in self._holds.values():
            hold.restart(loop.time())
        while True:
            self._news.clear()
            why = "; ".join(f"{log} refused: {hold.why}" for log, hold in self._holds.items() if hold.why)
            self.report(Health(not why, why))
            if self._unsaved_since is not None and loop.time() - self._unsaved_since >= _SAVE_AFTER_S:
                self._unsaved_since = loop.time()
                with suppress(StorageError):  # a full disk must not stop delivery
                    self._save()
            for log in LOGS:
                is_held = log in self._holds and loop.time() < self._holds[log].until
                if not is_held and await self._deliver_window(log):
                    break
            else:
                await self._rest([hold.until for hold in self._holds.values()])

    def note_refusal(self, log: Log, why: str) -> None:
        self._holds[log].why = why

    async def _rest(self, deadlines: list[float]) -> None:
        if self._unsaved_since is not None:
            deadlines.append(self._unsaved_since + _SAVE_AFTER_S)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(min(deadlines, default=None)):
                await self._news.wait()

    async def _deliver_window(self, log: Log) -> bool:
        """Whether there was anything to try."""
        items, position = self._store.logs[log].after(self._positions[log], WINDOW)
        if not items:
            self._holds.pop(log, None)
            return False
        hold = self._holds.setdefault(log, _Hold())  # it stays if the connection ends meanwhile
        loop = asyncio.get_running_loop()
        try:
            await self._send_or_set_aside(log, items)
        except TryAgain as error:
            hold.why = str(error)
            hold.restart(loop.time())
        else:
            del self._holds[log]
            self._positions[log] = position
            self._unsaved_since = self._unsaved_since or loop.time()
        return True

    async def _send_or_set_aside(self, log: Log, items: list[Item]) -> None:
        """Halves a refused batch until the item at fault stands alone."""
        try:
            await self.send(log, items)
        except Refused as error:
            if len(items) > 1:
                await self._send_or_set_aside(log, items[: len(items) // 2])
                await self._send_or_set_aside(log, items[len(items) // 2 :])
            elif log == "dead-letters":
                structlog.get_logger().warning("a dead letter was refused", upstream=self.name, detail=str(error))
            else:
                rejection = Rejection("refused", f"{self.name}: {error}", items[0].get("deviceid"))
                with self._store.transaction():
                    self._store.dead_letters.add(rejection, orjson.dumps(items[0]), self._clock.now(), self.name)

    def _cursor(self) -> Cursor:
        cursor = self._store.cursors.get(self.name)
        assert cursor, "cursors are created when the store is opened"
        return cursor

    def _put_cursor(self) -> None:
        cursor = self._cursor()
        if (cursor.positions, cursor.health) != (self._positions, self.health):
            self._store.cursors.put(self.name, Cursor(dict(self._positions), self.health))
        self._unsaved_since = None

    def _save(self) -> None:
        with self._store.transaction():
            pass


def create_cursors(store: Store, upstreams: Collection[str]) -> None:
    """A new upstream gets what is stored from now on."""
    if any(store.cursors.get(name) is None for name in upstreams):
        with store.transaction():
            for name in upstreams:
                heads = {log: store.logs[log].head() for log in LOGS}
                store.cursors.put(name, store.cursors.get(name) or Cursor(heads))


def review_cursors(store: Store, upstreams: Collection[str], now: int) -> None:
    """An upstream that left the config keeps its backlog for a week, in case that was a slip."""
    for name, cursor in store.cursors.all().items():
        alert = store.alerts.find(REMOVED_ALERT, name)
        if name in upstreams:
            if alert or cursor.left is not None:
                with store.transaction():
                    store.cursors.put(name, Cursor(cursor.positions, cursor.health))
                    if alert:
                        store.alerts.close(alert, now, "the upstream is back in the config")
        elif cursor.left is None:
            message = f"upstream {name} left the config; its backlog is kept for {duration_text(KEEP_REMOVED)}"
            with store.transaction():
                store.cursors.put(name, Cursor(cursor.positions, left=now))
                store.alerts.open(REMOVED_ALERT, name, now, message)
        elif now - cursor.left >= KEEP_REMOVED:
            with store.transaction():
                store.cursors.delete(name)
                if alert:
                    store.alerts.close(alert, now, "its backlog was dropped")
