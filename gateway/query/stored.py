"""A device's readings as an item that is not read until it has to be, so that an aggregate can be left to SQL."""

import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateway.errors import UserError
from gateway.model import Device
from gateway.query.item import MOST_ROWS, Asker, Dimension, Item, Label, Position, QueryError, check_size, compact
from gateway.store import Store
from gateway.store.history import History, Point

POSITION = Dimension("Geo", "position")
_DEGREE = re.compile(r"deg(ree)?s?|[°º\s]", re.IGNORECASE)


class Stored(Struct):
    history: History
    label: Label
    dimensions: list[Dimension]  # without their units, which depend on the span
    series: list[tuple[int, ...]]  # one for each dimension, or longitude and latitude for a position
    start: int
    end: int

    @classmethod
    def of(cls, store: Store, device: Device, start: int, end: int) -> "Stored":
        """Dimensions are only ever added at the end: `position` comes with the later of its two sensors."""
        label = Label(device.name, device.columns.get("displayname") or device.name, (store.source_of(device),))
        stored, seen = cls(store.history, label, [], [], start, end), {}
        for sensor in store.history.sensors(device):
            stored.dimensions.append(Dimension("String" if sensor.is_text else "Number", sensor.name))
            stored.series.append((sensor.series,))
            seen[sensor.name] = sensor.series
            if sensor.name in (pair := ("longitude", "latitude")) and all(name in seen for name in pair):
                stored.dimensions.append(POSITION)
                stored.series.append(tuple(seen[name] for name in pair))
        return stored

    def only(self, index: int) -> "Stored":
        return replace(self, dimensions=[self.dimensions[index]], series=[self.series[index]])

    def sensor(self, name: str) -> "Stored | None":
        found = (at for at, each in enumerate(self.dimensions) if each.name == name and each is not POSITION)
        return next(map(self.only, found), None)

    def points(self, start: int, end: int) -> Iterator[Point]:
        """The first dimension's values."""
        return self.history.points(self.series[0][0], max(start, self.start), min(end, self.end))

    def with_units(self) -> list[Dimension]:
        """Refuses to mix °C and °F under one unit."""
        dimensions = []
        for dimension, series in zip(self.dimensions, self.series, strict=True):
            units = self.history.units(series[0], self.start, self.end) if len(series) == 1 else []
            if len(set(map(bare_unit, units))) > 1:
                mixed = f"{dimension.name} is in {' and in '.join(units)} within this span; ask for each part by itself"
                raise QueryError(None, mixed)
            dimensions.append(replace(dimension, unit=units[-1]) if units else dimension)
        return dimensions

    def load(self, only_at: set[int] | None = None) -> Item:
        read: dict[int, tuple[Sequence[int], Sequence[Any]]] = {}
        dates: Sequence[int] = []
        characters = 0
        for series in dict.fromkeys(each for group in self.series for each in group):
            times, values = array("q"), []
            points = self.history.points(series, self.start, self.end)
            wanted = points if only_at is None else (point for point in points if point[0] in only_at)
            for time, value in islice(wanted, MOST_ROWS + 1):
                times.append(time)
                values.append(value)
                if type(value) is str:
                    check_size(characters=(characters := characters + len(value)))
            if times != dates:  # a device's sensors mostly report together
                dates = array("q", sorted({*dates, *times})) if dates else times
            check_size(len(dates), len(dates) * len(self.dimensions))
            read[series] = dates if times == dates else times, compact(values)
        aligned = {series: _at_dates(dates, *read.pop(series)) for series in list(read)}
        columns = [
            aligned[group[0]] if len(group) == 1 else list(map(Position.at, aligned[group[0]], aligned[group[1]]))
            for group in self.series
        ]
        return Item(self.label, self.with_units(), dates, columns)


def _at_dates(dates: Sequence[int], times: Sequence[int], values: Sequence[Any]) -> Sequence[Any]:
    return values if len(times) == len(dates) else list(map(dict(zip(times, values, strict=True)).get, dates))


def bare_unit(unit: str) -> str:
    """Loggers spell one unit in several ways: °C, degC, Deg C."""
    return _DEGREE.sub("", unit)


def device_in(asker: Asker, source: str, name_or_id: str) -> Device | None:
    """The source is checked first, so that a refusal tells nothing of what is in it."""
    asker.require(source)
    try:
        device = asker.store.devices.find(name_or_id)
    except UserError:
        return None
    return device if asker.store.source_of(device) == source else None


def devices_in(asker: Asker, source: str) -> list[Device]:
    asker.require(source)
    return [device for device in asker.store.devices.all() if asker.store.source_of(device) == source]
