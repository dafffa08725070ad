"""Carries the logs to one upstream, from its cursors, a window at a time and alerts first.

Items are accepted, refused for good, or tried again. A cursor moves only past the first two, so after a crash
an upstream may get items twice, but misses none.
"""

import asyncio
from abc import abstractmethod
from contextlib import suppress
from functools import partial

import orjson
import structlog

from gateway.clock import Clock
from gateway.delivery.lane import Lane, Window
from gateway.delivery.outcomes import Denied, Refused, TryAgain, Unreachable
from gateway.delivery.resend import Resend
from gateway.errors import Rejection, StorageError
from gateway.model import LOGS, Health, Item, Log
from gateway.store import Store
from gateway.store.cursors import Cursor
from gateway.times import parse_iso
from gateway.worker import Worker, rest

WINDOW = 1000
DENIED_ALERT, REFUSING_ALERT = "upstream-denied", "upstream-refusing"
_REFUSALS_IN_A_ROW = 10  # more are hardly the items' fault
_SAVE_AFTER_S = 0.5  # most cursors ride in the next uplink's commit before then


class Upstream(Worker):
    def __init__(self, name: str, store: Store, clock: Clock, batch: int = WINDOW) -> None:
        """`batch` is the most items that `send` takes."""
        super().__init__("upstream", name)
        self._store, self._clock = store, clock
        self._positions: dict[Log, int] = {}
        self._lanes = [Lane(log, partial(self._window, log), batch) for log in LOGS]
        self._lanes.append(Lane("readings", partial(Resend(store, name).window, WINDOW), batch))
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

    async def deliver(self) -> None:
        """Runs for as long as the connection does."""
        now = asyncio.get_running_loop().time
        for lane in self._lanes:
            if lane.batches:  # some brokers refuse by hanging up
                lane.hold(now())
        while True:
            self._news.clear()
            self._report_causes()
            if self._unsaved_since is not None and now() - self._unsaved_since >= _SAVE_AFTER_S:
                self._unsaved_since = now()
                self._save()
            if ready := next((lane for lane in self._lanes if lane.is_ready(now())), None):
                await self._attempt(ready)
            else:
                await self._rest()

    def note_refusal(self, cause: TryAgain) -> None:
        """Of the batch that is being sent."""
        self._sending.cause = cause
        if isinstance(cause, Denied):
            self.note_denial(str(cause))

    def note_denial(self, why: str) -> None:
        self._set_alert(DENIED_ALERT, f"upstream {self.name} does not accept our credentials, so data waits: {why}")

    def _report_causes(self) -> None:
        causes = [(lane.log, lane.cause) for lane in self._lanes if lane.cause]
        whys = [str(why) if isinstance(why, Unreachable) else f"{log} refused: {why}" for log, why in causes]
        self.report(Health(not whys, "; ".join(dict.fromkeys(whys))))

    async def _rest(self) -> None:
        held = [lane for lane in self._lanes if lane.batches]
        if all(type(lane.cause) is TryAgain for lane in held):  # whatever still waits has another cause
            self._set_alert(DENIED_ALERT, None)
        deadlines = [lane.held_until for lane in held]
        if self._unsaved_since is not None:
            deadlines.append(self._unsaved_since + _SAVE_AFTER_S)
        await rest(self._news, min(deadlines) - asyncio.get_running_loop().time() if deadlines else None)

    def _window(self, log: Log) -> Window:
        items, position = self._store.logs[log].after(self._positions[log], WINDOW)
        return items, partial(self._move, log, position)

    def _move(self, log: Log, position: int) -> None:
        self._positions[log] = position
        self._unsaved_since = self._unsaved_since or asyncio.get_running_loop().time()

    async def _attempt(self, lane: Lane) -> None:
        self._sending, now = lane, asyncio.get_running_loop().time
        try:
            await self._send_or_set_aside(lane)
        except TryAgain as cause:
            self.note_refusal(cause)
            lane.hold(now())
            if isinstance(cause, Unreachable):  # all wait as one, so that alerts go first when it is back
                self._report_causes()
                await asyncio.sleep(lane.held_until - now())
            elif len(lane.batches[0]) > 1:  # a broker may take part of it, and would get that part at each try
                lane.halve()

    async def _send_or_set_aside(self, lane: Lane) -> None:
        """A refused batch is halved until the item at fault stands alone."""
        items = lane.batches[0]
        try:
            await self.send(lane.log, items)
        except Refused as error:
            if len(items) > 1:
                lane.halve()
                return
            if self._refusals == _REFUSALS_IN_A_ROW:
                await self._check_that_it_takes_any()
            self._set_aside(lane.log, items[0], str(error))
        else:
            if lane.log == "readings":
                self._refusals = 0
                self._set_alert(REFUSING_ALERT, None)
        lane.advance()

    async def _check_that_it_takes_any(self) -> None:
        """A wrong address must not turn a backlog into dead letters. The newest reading tells that from bad items."""
        readings = self._store.readings
        try:
            await self.send("readings", readings.after(readings.head() - 1, 1)[0][-1:])
        except Refused as error:
            raise TryAgain(str(error)) from None
        self._refusals += 1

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
            advice = "once that is mended, `rimegate upstream resend` sends the dead letters' readings again"
            self._set_alert(REFUSING_ALERT, f"upstream {self.name} refuses one reading after another ({why}); {advice}")

    def _set_alert(self, rule: str, message: str | None) -> None:
        with suppress(StorageError):
            self._store.alerts.settle(rule, self.name, self._clock.now(), message, "the refusal has ended")

    def _cursor(self) -> Cursor:
        cursor = self._store.cursors.get(self.name)
        assert cursor, "cursors are created when the store is opened"
        return cursor

    def _put_cursor(self) -> None:
        if self._cursor().positions != self._positions:
            self._store.cursors.put(self.name, Cursor(dict(self._positions)))
        self._unsaved_since = None

    def _save(self) -> None:
        """Any commit carries the cursor. A full disk must not stop delivery."""
        with suppress(StorageError), self._store.transaction():
            pass
