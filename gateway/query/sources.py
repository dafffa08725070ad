"""Stages that read. Each adds what it has read to the previous stage's rows."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from gateway.model import Value
from gateway.query.item import MOST_ROWS, Asker, Dimension, Item, Label, Position, QueryError, check_size, compact
from gateway.query.stage import Data, Stage, Time, check_span
from gateway.query.stored import POSITION, Stored, bare_unit, device_in, devices_in
from gateway.times import END_OF_TIME

_REFERENCE = "reference"


class _Source(Stage, kw_only=True):
    source: str

    def run(self, previous: Data | None, asker: Asker) -> Data:
        data = self.read(asker)
        return data if previous is None else _merged(previous.load(), data.load())

    def read(self, asker: Asker) -> Data:
        raise NotImplementedError


class _DeviceSource(_Source, kw_only=True):
    id: str
    reference: str | None = None

    def stored(self, asker: Asker, start: int, end: int) -> Stored:
        if not (device := device_in(asker, self.source, self.id)):
            raise QueryError("id", f"the source {self.source!r} has no device {self.id!r}", 404)
        stored = Stored.of(asker.store, device, start, end)
        return replace(stored, label=replace(stored.label, reference=self.reference or None))

    def referenced(self, stored: Stored, amount: int) -> set[int]:
        """The last few times in the span that have the reference."""
        if not (column := stored.sensor(_REFERENCE)):
            return set()
        wanted: Value | None = self.reference
        if column.dimensions[0].type == "Number" and self.reference and self.reference.isdecimal():
            wanted = float(self.reference)  # a column of batch numbers is read as numbers
        points = stored.history.latest(column.series[0][0], stored.end, amount, wanted)
        return {time for time, _ in points if time >= stored.start}


class Historical(_DeviceSource):
    """A device's readings from `start` up to but not at `end`."""

    start: Time
    end: Time

    def read(self, asker: Asker) -> Data:
        stored = self.stored(asker, self.start, self.end)
        check_span(self.start, self.end)
        return stored.load(self.referenced(stored, MOST_ROWS + 1)) if self.reference else stored


class Live(_DeviceSource):
    """A device's last `amount` rows, up to and at `at`."""

    at: Time | None = None
    amount: Annotated[int, Meta(ge=1, le=MOST_ROWS)] = 1

    def read(self, asker: Asker) -> Data:
        stored = self.stored(asker, -END_OF_TIME, (asker.now if self.at is None else self.at) + 1)
        times: set[int] = set()
        if self.reference:
            times = self.referenced(stored, self.amount)
        else:
            for series, *_ in stored.series:
                times.update(time for time, _ in stored.history.latest(series, stored.end, self.amount))
                times = set(sorted(times)[-self.amount :])
        stored.start = min(times, default=stored.end)
        return stored.load(times) if self.reference else stored


class Positions(_Source):
    """A row for each of a source's devices that has `lat` and `long` in the device table."""

    def read(self, asker: Asker) -> Data:
        placed = [each for each in devices_in(asker, self.source) if {"lat", "long"} <= each.columns.keys()]
        positions = [Position.at(float(each.columns["long"]), float(each.columns["lat"])) for each in placed]
        label = Label("positions", f"Devices of {self.source}", (self.source,))
        dimensions = [POSITION, Dimension("String", "name")]
        return Item(label, dimensions, [asker.now] * len(placed), [positions, [each.name for each in placed]])


def _merged(earlier: Item, item: Item) -> Item:
    """By date, under the later item's label. The same sensors in another order are matched by name."""
    label = replace(item.label, sources=tuple(dict.fromkeys(item.label.sources + earlier.label.sources)))
    if not earlier.dimensions or not item.dimensions:
        return replace(item if item.dimensions else earlier, label=label)
    pairs, names = list(zip(earlier.dimensions, earlier.columns, strict=True)), [each.name for each in item.dimensions]
    if sorted(names) == sorted(each.name for each in earlier.dimensions):
        pairs.sort(key=lambda pair: names.index(pair[0].name))
    if len(pairs) != len(names) or not all(map(_are_alike, (old for old, _ in pairs), item.dimensions)):
        theirs, ours = (
            ", ".join(f"{each.name} ({each.unit or each.type})" for each in side.dimensions) for side in (earlier, item)
        )
        raise QueryError("id", f"its dimensions, {ours}, differ in type or unit from the previous stage's, {theirs}")
    dates = compact([*earlier.dates, *item.dates])
    check_size(len(dates), len(dates) * len(names))
    columns = [compact([*old, *new]) for (_, old), new in zip(pairs, item.columns, strict=True)]
    return Item(label, item.dimensions, dates, columns).ascending()


def _are_alike(one: Dimension, other: Dimension) -> bool:
    return one.type == other.type and (not one.unit or not other.unit or bare_unit(one.unit) == bare_unit(other.unit))
