"""What passes from one stage to the next: dated rows, held as a column for each dimension."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import tzinfo
from itertools import islice
from operator import le
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.errors import UserError
from gateway.store import Store

MOST_ROWS, MOST_VALUES, MOST_CHARACTERS = 100_000, 500_000, 16_000_000
Pieces = list[bytes]
"""A reply's JSON. It is sent piece by piece, since each layer on the way would copy a whole one."""


class QueryError(UserError):
    def __init__(self, parameter: str | None, problem: str, status: int = 400) -> None:
        super().__init__(f"{parameter}: {problem}" if parameter else problem)
        self.status = status
        self.details: dict[str, object] = {"parameter": parameter} if parameter else {}


class Asker(Struct):
    """Who asks which store, and when."""

    store: Store
    may_read: Callable[[str], bool]
    now: int
    zone: tzinfo | None

    def require(self, source: str) -> None:
        if not self.may_read(source):
            raise QueryError("source", f"you may not read {source!r}", 403)


class Dimension(Struct, frozen=True):
    type: Literal["Number", "String", "Geo", "Object"]
    name: str
    unit: str = ""


class Position(Struct, tag="Point", frozen=True, gc=False):
    """A GeoJSON point."""

    coordinates: tuple[float, float]  # longitude first

    @classmethod
    def at(cls, longitude: Any, latitude: Any) -> "Position | None":
        is_place = is_number(longitude) and is_number(latitude) and abs(longitude) <= 180 and abs(latitude) <= 90
        return cls((longitude, latitude)) if is_place else None


class Label(Struct, frozen=True):
    id: str
    name: str
    sources: tuple[str, ...]  # its own, then those of what was merged into it
    reference: str | None = None


class _Row(Struct, gc=False):
    date: int
    value: list[Any]


class _Result(Struct, omit_defaults=True, rename="camel"):
    values: list[_Row]
    id: str
    name: str
    meta: dict[str, Any]
    source: str
    user: str
    value_types: list[Dimension]
    reference: str | None = None


class Reply(Struct):
    status: int
    result: _Result


class Item(Struct):
    label: Label
    dimensions: list[Dimension]
    dates: Sequence[int]
    columns: list[Sequence[Any]]  # None where a row has no value

    def load(self) -> "Item":
        return self

    def rows_at(self, indices: Iterable[int]) -> "Item":
        indices = array("q", indices)
        dates, *columns = (compact([column[at] for at in indices]) for column in (self.dates, *self.columns))
        return replace(self, dates=dates, columns=columns)

    def ascending(self) -> "Item":
        if all(map(le, self.dates, self.dates[1:])):
            return self
        return self.rows_at(sorted(range(len(self.dates)), key=self.dates.__getitem__))

    def only(self, index: int) -> "Item":
        """Rows that were there only for the other dimensions go too."""
        if len(self.dimensions) == 1:
            return self
        item = replace(self, dimensions=[self.dimensions[index]], columns=[self.columns[index]])
        return item.rows_at(at for at, value in enumerate(item.columns[0]) if value is not None)

    def points(self, start: int, end: int) -> Iterator[tuple[int, Any]]:
        """The first dimension's values. The dates must ascend."""
        span = slice(bisect_left(self.dates, start), bisect_left(self.dates, end))
        return (point for point in zip(self.dates[span], self.columns[0][span], strict=True) if point[1] is not None)

    def reply(self) -> Pieces:
        label, source = self.label, self.label.sources[0]
        result = _Result([], label.id, label.name, {}, source, source, self.dimensions, label.reference)
        before, _, after = msgspec.json.encode(Reply(200, result)).partition(b"[]")  # where the values go
        rows = map(_Row, self.dates, zip(*self.columns, strict=True))  # type: ignore[arg-type]
        return [before, *json_array(rows), after]


def compact(values: list[Any]) -> Sequence[Any]:
    """Numbers of one kind take a fifth of the memory in an array."""
    kinds = set(map(type, values))
    if kinds == {float}:
        return array("d", values)
    with suppress(OverflowError):
        if kinds == {int}:
            return array("q", values)
    return values


def is_number(value: object) -> bool:
    return type(value) is float or type(value) is int


def check_size(rows: int = 0, values: int = 0, characters: int = 0) -> None:
    sizes = (rows, MOST_ROWS, "rows"), (values, MOST_VALUES, "values"), (characters, MOST_CHARACTERS, "characters")
    for size, most, what in sizes:
        if size > most:
            advice = "ask for a shorter span, or aggregate it"
            raise QueryError(None, f"the result is over the limit of {most:,} {what}; {advice}")


def find_dimension(dimensions: list[Dimension], wanted: int | str) -> int:
    """A number is always an index, even where a logger's columns are called 1, 2 and 3."""
    names = [each.name for each in dimensions]
    if wanted in names:
        return names.index(wanted)
    if str(wanted) in map(str, range(len(names))):
        return int(wanted)
    there = ", ".join(f"{index} {name}" for index, name in enumerate(names)) or "none, as it has no readings yet"
    raise QueryError("dimension", f"there is no {wanted!r}; the item has {there}")


def json_array(values: Iterable[object]) -> Pieces:
    """Encoded in blocks, so that few objects live at once and the event loop gets its turns."""
    pieces, values = [b"["], iter(values)
    while block := list(islice(values, 2000)):
        pieces.append(b"," * (len(pieces) > 1) + msgspec.json.encode(block)[1:-1])
    return [*pieces, b"]"]
