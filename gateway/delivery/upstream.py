"""Carries the logs to one upstream, from its cursors, a window at a time and alerts first.

Items are accepted, refused for good, or tried again. A cursor moves only past the first two, so after a crash
an upstream may get items twice, but misses none.
"""

import asyncio
from abc import abstractmethod
from contextlib import suppress

import orjson
import structlog

from gateway.clock import Clock
from gateway.delivery.outcomes import Denied, Refused, TryAgain, Unreachable
from gateway.delivery.resend import Resend
from gateway.errors import Rejection, StorageError
from gateway.model import LOGS, Health, Item, Log
from gateway.store import Store
from gateway.store.cursors import Cursor
from gateway.times import parse_iso
from gateway.worker import Backoff, Worker

WINDOW = 1000
DENIED_ALERT, REFUSING_ALERT = "upstream-denied", "upstream-refusing"
_REFUSALS_IN_A_ROW = 10  # more are hardly the items' fault
_SAVE_AFTER_S = 0.5  # most cursors ride in the next uplink's commit before then
_LONGEST_RETRY_S = 10.0


class _Hold:
    """Keeps back a log that was not taken, so that the others get their turn. Some brokers refuse by hanging up."""

    def __init__(self) -> None:
        self.cause: TryAgain | None = None
        self.until = 0.0
        self._backoff: Backoff | None = None

    def restart(self, now: float) -> None:
        wait_s = self._backoff.next_s() if self._backoff else 0  # once may be chance
        self.until = now + max(wait_s, self.cause.not_within_s if self.cause else 0)
        self._backoff = self._backoff or Backoff(_LONGEST_RETRY_S)


class Upstream(Worker):
    def __init__(self, name: str, store: Store, clock: Clock) -> None:
        super().__init__("upstream", name)
        self._store, self._clock = store, clock
        self._positions: dict[Log, int] = {}
        self._resend = Resend(store, name)
        self._holds: dict[Log, _Hold] = {}
        self._refusals = 0
        self._unsaved_since: float | None = None
        self._news = asyncio.Event()

    @abstractmethod
    async def send(self, log: Log, items: list[Item]) -> None:
        """Returns once all are accepted. Raises TryAgain, Refused, or OSError if the connection is lost."""

    async def run(self) -> None:
        db = self._store.database
        self._positions = dict(self._cursor().positions)
        db.before_commit.insert(0, self._put_cursor)
        db.after_commit.append(self._news.set)
        db.on_stale.append(self._news.set)
        try:
            await super().run()
        finally:
            self._save()
            db.before_commit.remove(self._put_cursor)
            db.after_commit.remove(self._news.set)
            db.on_stale.remove(self._news.set)

    def report(self, health: Health) -> None:
        if health != self.health:
            super().report(health)
            self._save()

    async def deliver(self) -> None:
        """Runs for as long as the connection does."""
        loop = asyncio.get_running_loop()
        for hold in self._holds.values():
            hold.restart(loop.time())
        while True:
            self._news.clear()
            self._report_holds()
            if self._unsaved_since is not None and loop.time() - self._unsaved_since >= _SAVE_AFTER_S:
                self._unsaved_since = loop.time()
                self._save()
            for log in LOGS:
                is_held = log in self._holds and loop.time() < self._holds[log].until
                if not is_held and await self._deliver_window(log):
                    break
            else:
                if not await self._resend_window():
                    await self._rest()

    def note_refusal(self, log: Log, cause: TryAgain) -> None:
        self._holds[log].cause = cause
        if isinstance(cause, Denied):
            self.note_denial(str(cause))

    def note_denial(self, why: str) -> None:
        self._set_alert(DENIED_ALERT, f"upstream {self.name} does not accept our credentials, so data waits: {why}")

    def _report_holds(self) -> None:
        causes = {log: hold.cause for log, hold in self._holds.items() if hold.cause}
        whys = [str(why) if isinstance(why, Unreachable) else f"{log} refused: {why}" for log, why in causes.items()]
        self.report(Health(not whys, "; ".join(dict.fromkeys(whys))))

    async def _rest(self) -> None:
        deadlines = [hold.until for hold in self._holds.values()]
        if self._unsaved_since is not None:
            deadlines.append(self._unsaved_since + _SAVE_AFTER_S)
        self._report_holds()
        if not self._holds:  # everything has been taken
            self._set_alert(DENIED_ALERT, None)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(min(deadlines, default=None)):
                await self._news.wait()

    async def _deliver_window(self, log: Log) -> bool:
        """Whether there was anything to try."""
        items, position = self._store.logs[log].after(self._positions[log], WINDOW)
        if items and await self._attempt(log, items):
            self._positions[log] = position
            self._unsaved_since = self._unsaved_since or asyncio.get_running_loop().time()
        elif not items and not (log == "readings" and self._store.cursors.resends.get(self.name)):
            self._holds.pop(log, None)
        return bool(items)

    async def _resend_window(self) -> bool:
        hold = self._holds.get("readings")
        if (hold and asyncio.get_running_loop().time() < hold.until) or not (items := self._resend.window(WINDOW)):
            return False
        if await self._attempt("readings", items):
            self._resend.accepted()
        return True

    async def _attempt(self, log: Log, items: list[Item]) -> bool:
        hold = self._holds.setdefault(log, _Hold())  # it stays if the connection ends meanwhile
        try:
            await self._send_or_set_aside(log, items)
        except TryAgain as cause:
            self.note_refusal(log, cause)
            hold.restart(asyncio.get_running_loop().time())
            if isinstance(cause, Unreachable):  # all wait as one, so that alerts go first when it is back
                self._report_holds()
                await asyncio.sleep(hold.until - asyncio.get_running_loop().time())
            return False
        self._holds = {
            other: hold
            for other, hold in self._holds.items()
            if other != log and not isinstance(hold.cause, Unreachable)
        }
        return True

    async def _send_or_set_aside(self, log: Log, items: list[Item]) -> None:
        """Halves a refused batch until the item at fault stands alone."""
        try:
            await self.send(log, items)
        except Refused as error:
            if len(items) == 1:
                self._set_aside(log, items[0], str(error))
            else:
                await self._send_or_set_aside(log, items[: len(items) // 2])
                await self._send_or_set_aside(log, items[len(items) // 2 :])
        else:
            if log == "readings":
                self._refusals = 0
                self._set_alert(REFUSING_ALERT, None)

    def _set_aside(self, log: Log, item: Item, why: str) -> None:
        if log == "dead-letters":
            structlog.get_logger().warning("a dead letter was refused", upstream=self.name, detail=why)
            return
        rejection = Rejection("refused", f"{self.name}: {why}", item.get("deviceid"))
        rejection.name = item.get("name")
        with self._store.transaction():
            time = parse_iso(item.get("time") or item["opened"])
            self._store.dead_letters.add(rejection, orjson.dumps(item), time, self.name)
        self._refusals += log == "readings"
        if self._refusals >= _REFUSALS_IN_A_ROW:
            advice = "once that is mended, `rimegate upstream resend` sends them again"
            self._set_alert(REFUSING_ALERT, f"upstream {self.name} refuses every reading ({why}); {advice}")

    def _set_alert(self, rule: str, message: str | None) -> None:
        with suppress(StorageError):
            self._store.alerts.settle(rule, self.name, self._clock.now(), message, "the upstream takes data again")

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
        """Any commit carries the cursor. A full disk must not stop delivery."""
        with suppress(StorageError), self._store.transaction():
            pass
