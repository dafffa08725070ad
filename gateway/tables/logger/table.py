"""Rows of measurements, held by column, which is how they are quickest to read and to store."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import lt
from typing import TypeVar

from msgspec import Struct

from gateway.model import Measurement, Value

T = TypeVar("T")


class Column(Struct, frozen=True):
    sensor: str
    unit: str | None
    values: Sequence[Value | None]
    full: bool = False  # known to hold no None

    def count(self) -> int:
        return len(self.values) - (0 if self.full else self.values.count(None))


class Table(Struct, frozen=True):
    device: str | None  # as a column of the file names it
    times: Sequence[int]
    columns: list[Column]
    records: Sequence[int]  # each row's place in its block

    def measurements(self, at: int) -> list[Measurement]:
        cells = ((column, column.values[at]) for column in self.columns)
        return [Measurement(column.sensor, value, column.unit) for column, value in cells if value is not None]

    def select(self, rows: Sequence[int]) -> "Table":
        if rows == range(len(self.times)):
            return self
        columns = [Column(each.sensor, each.unit, pick(each.values, rows), each.full) for each in self.columns]
        return Table(self.device, pick(self.times, rows), columns, pick(self.records, rows))

    def in_time_order(self) -> Iterator["Table"]:
        """Tables whose times rise. A row with the time of an earlier one is in a later table."""
        if all(map(lt, self.times, self.times[1:])):
            yield self
            return
        seen, layers = Counter[int](), dict[int, list[int]]()
        for at in sorted(range(len(self.times)), key=self.times.__getitem__):
            layers.setdefault(seen[self.times[at]], []).append(at)
            seen[self.times[at]] += 1
        yield from map(self.select, layers.values())


def pick(items: Sequence[T], places: Sequence[int]) -> list[T]:
    return list(map(items.__getitem__, places))
