"""Where every measurement becomes a reading, whatever its source. The first value for a time wins."""

from bisect import bisect_right

import msgspec
from msgspec import Struct

from gateway.clock import Clock
from gateway.config import Config
from gateway.errors import Rejection
from gateway.model import CLOCK, CLOCK_TOLERANCE, Fitting, Measurement, Value, fitted_at, normal_id
from gateway.ruling import Ruling
from gateway.store import Store, spans
from gateway.store.dead_letters import DeadLetter
from gateway.tables.logger.table import Table
from gateway.times import utc_text
from gateway.watch import steps

_BULK_FROM = 500  # values in a table; fewer cost the disk less by way of the log's tail


class Recorded(Struct):
    """What became of a table's values."""

    stored: int = 0
    repeats: int = 0
    corrected: int = 0
    conflicts: dict[int, Rejection] = {}  # each row's first, by its place in the table


class HeldRow(Struct):
    """The message of a logger row that had no device to go to, with enough to replay it."""

    row: str
    device: str
    measurements: list[Measurement]


class Recorder:
    def __init__(self, store: Store, config: Config, clock: Clock | None = None) -> None:
        self._store, self._clock, self.ruling = store, clock or Clock(), Ruling(store, config)

    def record(
        self, fitting: Fitting, time: int, measurements: list[Measurement], flags: int, received: int
    ) -> tuple[list[Measurement], Rejection | None]:
        """Inside a transaction. Returns what was new, and the first clash with a stored value."""
        if time > received + CLOCK_TOLERANCE:
            flags |= self._flag_for_the_future()
        new, conflict = measurements, None
        if found := self._store.readings.add(fitting, time, measurements, flags):
            new = [each for at, each in enumerate(measurements) if at not in found]
            differing = ((measurements[at], first) for at, first in found.items() if first != measurements[at].value)
            conflict = next((_conflict(each.sensor, time, first, each.value) for each, first in differing), None)
        if new:
            self.ruling.feed(fitting, time, new, flags, received)
        return new, conflict

    def record_table(self, fitting: Fitting, table: Table, received: int, *, replace: bool = False) -> Recorded:
        """`record` for rows whose times rise. With `replace`, a value that differs wins."""
        recorded = Recorded()
        if (step := steps.follow(self._store, self._clock).step) and step.is_recent(now := self._clock.now()):
            received = step.arrival(received, now)
        is_by_row = len(table.times) * len(table.columns) < _BULK_FROM or self._store.database.avoids_history
        if is_by_row and not replace:
            for at, time in enumerate(table.times):
                new, conflict = self.record(fitting, time, measurements := table.measurements(at), 0, received)
                recorded.stored += len(new)
                if conflict:
                    recorded.conflicts[at] = conflict
                else:
                    recorded.repeats += len(measurements) - len(new)
            return recorded
        doubtful = bisect_right(table.times, received + CLOCK_TOLERANCE)
        for rows, flags in ((range(doubtful), 0), (range(doubtful, len(table.times)), self._flag_for_the_future())):
            if rows:
                part = table.select(rows)
                found = self._store.readings.add_table(fitting, part, flags, replace=replace)
                _tally(recorded, part, rows.start, found, replace)
                self._feed(fitting, part, found, flags, received)
        return recorded

    def replay_row(self, letter: DeadLetter, now: int) -> bool:
        """Whether the row gave anything new."""
        held = msgspec.json.decode(letter.message, type=HeldRow)
        fitting = fitted_at(self.fittings_for(held.device), letter.time)
        if not fitting or not fitting.device.active:
            raise misplaced(fitting, letter.time)
        new, conflict = self.record(fitting, letter.time, held.measurements, 0, now)
        if conflict:
            raise conflict
        return bool(new)

    def fittings_for(self, name_or_id: str) -> list[Fitting]:
        """A name stands for each box that its device has had, and a deviceid for that box wherever it was."""
        devices = self._store.devices
        if (device := devices.named(name_or_id)) and not device.removed:
            return devices.fittings_of(device)
        return devices.fittings_of_box(normal_id(name_or_id))

    def _flag_for_the_future(self) -> int:
        """A clock that is itself in doubt is most likely slow, and cannot judge another."""
        span = spans.current(self._store)
        return 0 if span and span.standing == "doubtful" else CLOCK

    def _feed(self, fitting: Fitting, table: Table, found: list[dict[int, Value]], flags: int, received: int) -> None:
        if not self.ruling.watches(fitting.device):
            return
        columns = list(zip(table.columns, found, strict=True))
        for at, time in enumerate(table.times):
            if new := [
                Measurement(column.sensor, value, column.unit)
                for column, stored in columns
                if (value := column.values[at]) is not None and time not in stored
            ]:
                self.ruling.feed(fitting, time, new, flags, received)


def is_row(letter: DeadLetter) -> bool:
    try:
        return bool(msgspec.json.decode(letter.message, type=HeldRow))
    except (msgspec.DecodeError, RecursionError):
        return False


def misplaced(fitting: Fitting | None, time: int) -> Rejection:
    if fitting:
        return Rejection("inactive", f"{fitting.device.name} is marked inactive in the device table")
    return Rejection("unfitted", f"the sensor was not on any device at {utc_text(time)}")


def _conflict(sensor: str, time: int, first: Value, value: Value) -> Rejection:
    return Rejection("conflict", f"{sensor} at {utc_text(time)} is stored as {first}, not {value}")


def _tally(recorded: Recorded, table: Table, first_row: int, found: list[dict[int, Value]], replace: bool) -> None:
    for column, stored in zip(table.columns, found, strict=True):
        recorded.stored += column.count() - len(stored)
        if not stored:
            continue
        pairs = enumerate(zip(table.times, column.values, strict=True), first_row)
        differing = [(at, t, value) for at, (t, value) in pairs if value is not None and stored.get(t, value) != value]
        recorded.repeats += len(stored) - len(differing)
        if replace:
            recorded.corrected += len(differing)
        else:
            for at, time, value in differing:
                recorded.conflicts.setdefault(at, _conflict(column.sensor, time, stored[time], value))
