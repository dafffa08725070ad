"""Reads a block's columns of cells as values and times, each by its field's format."""

from collections.abc import Callable, Sequence
from datetime import tzinfo
from functools import partial

from gateway.model import Value
from gateway.tables.logger import headers
from gateway.tables.logger.layout import TIME, VALUE_KINDS, Field, Layout
from gateway.tables.logger.numbers import Numbers, is_nothing, is_number
from gateway.tables.logger.patterns import Pattern, TimeFormat
from gateway.tables.logger.records import Cells
from gateway.tables.logger.table import Column, pick
from gateway.tables.logger.zones import to_utc
from gateway.times import END_OF_TIME

_MOST_UNITS = 20


class ColumnReader:
    def __init__(self, layout: Layout, zone: tzinfo | None, *, decimal_is_stated: bool) -> None:
        self._layout, self._fields, self._zone = layout, layout.fields, zone
        self._numbers = Numbers(layout.decimal, layout.bad_values, is_stated=decimal_is_stated)
        self.stamps = _time_formats(self._fields)

    def measured(self, taken: set[int | None]) -> dict[str, list[int]]:
        """The columns of each field that gives readings."""
        places: dict[str, list[int]] = {}
        for at, field in enumerate(self._fields):
            if at not in taken and field.name != TIME and (field.kind in VALUE_KINDS or field.pattern):
                places.setdefault(field.name, []).append(at)
        return places

    def numbers(self, at: int, columns: Cells) -> list[Value | None]:
        return self._cells(at, columns[at], self._numbers.number)[0]

    def times(self, name: str, columns: Cells) -> list[int]:
        places, time_format = self.stamps[name]
        parts = pick(columns, places)
        if self._layout.header is None and self._layout.bad_values:
            blanks = [{cell: "" for cell in set(part) if self._numbers.is_bad_value(cell)} for part in parts]
            parts = [list(map(blank.get, part, part)) for blank, part in zip(blanks, parts, strict=True)]
        return time_format.read(parts)

    def is_void(self, cell: str) -> bool:
        return is_nothing(cell.strip("\0\x1a")) or self._numbers.is_bad_value(cell)

    def values(self, places: list[int], sensor: str | None, cells: Cells, errors: dict[int, list[str]]) -> list[Column]:
        """One, unless a column of units says that the unit changes."""
        field = self._fields[places[0]]
        values, full = self._field_values(field.name, places, cells, errors)
        name, unit = field.name, field.unit
        if sensor is not None:
            stated, stated_unit = headers.name_and_unit(sensor)
            name, unit = stated if name == "value" else f"{stated}_{name}", stated_unit or unit
        at = next((at for at, each in enumerate(self._fields) if (each.name, each.kind) == (field.name, "unit")), None)
        if at is None:
            return [Column(name, unit, values, full)]
        units = [cell.strip() or unit for cell in cells[at]]
        distinct = list(dict.fromkeys(units))
        for row, each in enumerate(units):
            if each not in distinct[:_MOST_UNITS]:
                errors.setdefault(row, []).append(f"{name}: it has more than {_MOST_UNITS} different units")
        pairs = list(zip(values, units, strict=True))
        return [Column(name, each, [v if u == each else None for v, u in pairs]) for each in distinct[:_MOST_UNITS]]

    def _field_values(
        self, name: str, places: list[int], cells: Cells, errors: dict[int, list[str]]
    ) -> tuple[Sequence[Value | None], bool]:
        """Of columns that share a name, the last that has a value wins."""
        if name in self.stamps:
            return self._other_times(name, cells, errors), False
        merged: Sequence[Value | None] = []
        for at in places:
            field, numbers = self._fields[at], self._numbers
            values: Sequence[Value | None] | None = None
            if field.kind in ("numeric", "mixed") and (values := numbers.all_plain(cells[at])):
                if at == places[-1]:
                    return values, True
            else:
                read = {"bigint": numbers.whole, "string": numbers.text}.get(field.kind)
                values, causes = self._cells(at, cells[at], read or partial(numbers.number, unit=field.unit))
                for row, cause in causes.items():
                    errors.setdefault(row, []).append(f"{name}: {cause}")
            merged = (
                [old if new is None else new for old, new in zip(merged, values, strict=True)] if merged else values
            )
        return merged, False

    def _cells(
        self, at: int, cells: Sequence[str], read: Callable[[str], Value | None]
    ) -> tuple[list[Value | None], dict[int, str]]:
        """Each different cell is read once."""
        known, causes = dict[str, Value | None](), dict[str, str]()
        for cell in set(cells):
            try:
                known[cell] = read(cell)
            except ValueError as error:
                causes[cell] = str(error)
        values = list(map(known.get, cells))
        if self._fields[at].kind == "mixed" and all(value is None for value in known.values()):
            causes = {cell: cause for cell, cause in causes.items() if is_number(cell)}
        return values, {row: causes[cell] for row, cell in enumerate(cells) if cell in causes} if causes else {}

    def _other_times(self, name: str, cells: Cells, errors: dict[int, list[str]]) -> list[Value | None]:
        places, time_format = self.stamps[name]
        times: list[Value | None] = []
        for row, time in enumerate(self.times(name, cells)):
            if time <= END_OF_TIME and not time_format.is_absolute:
                [time] = to_utc([time], self._zone, None)
            if time > END_OF_TIME and not all(self.is_void(cells[at][row]) for at in places):
                errors.setdefault(row, []).append(f"{name}: it is not a time of the form {time_format.text}")
            times.append(time if time <= END_OF_TIME else None)
        return times


def _time_formats(fields: list[Field]) -> dict[str, tuple[list[int], TimeFormat]]:
    """Timestamp columns that share a name give one time."""
    places: dict[str, list[int]] = {}
    for at, field in enumerate(fields):
        if field.pattern:
            places.setdefault(field.name, []).append(at)
    try:
        return {name: (each, time_format_of(pick(fields, each))) for name, each in places.items()}
    except ValueError as error:
        raise ValueError(f"formats: {error}") from None


def time_format_of(fields: Sequence[Field]) -> TimeFormat:
    return TimeFormat([Pattern(field.pattern, pad_left=field.kind == "timestampl") for field in fields])
