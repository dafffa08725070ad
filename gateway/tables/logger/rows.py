"""Reads a block of lines by a layout. Each gives values or a fault, unless it is blank, a comment or a footer."""

import re
from collections.abc import Callable, Sequence
from datetime import tzinfo
from functools import partial
from typing import Literal

from msgspec import Struct

from gateway.config.csv import CsvInput, Zone
from gateway.model import Value
from gateway.tables.logger import headers
from gateway.tables.logger.formulas import Formula
from gateway.tables.logger.layout import TIME, VALUE_KINDS, Field, Layout
from gateway.tables.logger.numbers import Numbers, is_nothing, is_number
from gateway.tables.logger.patterns import BAD, Pattern, TimeFormat
from gateway.tables.logger.records import Cutter, Records
from gateway.tables.logger.table import Column, Table, pick
from gateway.tables.logger.zones import Paces, paced, to_utc
from gateway.times import END_OF_TIME

Ending = Literal["more", "open", "closed", "cut"]
"""After the block: more of the file; its end for now; its end; or its end, in a line that has no line break."""
Cells = Sequence[Sequence[str]]

_COMMENT = ("#", "//")
_SUMMARY = re.compile(r"(min|max|mean|av|total|sum|st|count|median|mkt|mittel|moyenne)\w*\.?( \w+)*|.*:", re.IGNORECASE)
_SKIPPED_TIME = 'the clocks skipped this time; for a logger that ignores summer time, give a timezone such as "+01:00"'
_MOST_UNITS = 20


class Fault(Struct, frozen=True):
    record: int
    reason: Literal["bad-row", "bad-cell"]
    detail: str


class Block(Struct):
    lines: Sequence[str]
    starts: Sequence[int]  # each record's first line, and then the first line to be read again
    layout: Layout  # of the lines after these
    paces: Paces
    time_before: int | None  # of the last row before these
    tables: list[Table] = []
    faults: list[Fault] = []
    footer: int = 0  # lines

    def text(self, record: int) -> str:
        return "\n".join(self.lines[self.starts[record] : self.starts[record + 1]]).rstrip("\r")


class RowReader:
    def __init__(self, layout: Layout, settings: CsvInput, zone: tzinfo | None) -> None:
        """Raises ValueError, naming the setting, if rows cannot be read so."""
        self.layout, self._fields = layout, layout.fields
        self._zone = Zone(layout.zone).info if layout.zone else settings.timezone.info if settings.timezone else zone
        self._cutter = Cutter(layout.separator, layout.quote)
        self._numbers = Numbers(layout.decimal, layout.bad_values, is_stated=bool(settings.decimal))
        self._only = {self._place("only", name): str(value) for name, value in settings.only.items()}
        self._device = self._place("device_field", settings.device_field) if settings.device_field else None
        self._sensor = next((at for at, field in enumerate(self._fields) if field.kind == "sensor"), None)
        self._formula = _formula(settings.time_formula) if settings.time_formula else None
        self._stamps = _time_formats(self._fields)
        if self._formula:
            self._time_places = [self._place("time_formula", name) for name in self._formula.names]
        elif TIME in self._stamps:
            self._time_places = self._stamps[TIME][0]
        else:
            raise ValueError(f"fields: call the time's column {TIME}, with a timestamp format, or give time_formula")
        self.is_absolute = bool(self._formula) or self._stamps[TIME][1].is_absolute
        taken = {*self._time_places, *self._only, self._device}
        self.values: dict[str, list[int]] = {}
        """The columns of each field that gives readings."""
        for at, field in enumerate(self._fields):
            if at not in taken and field.name != TIME and (field.kind in VALUE_KINDS or field.pattern):
                self.values.setdefault(field.name, []).append(at)

    def _place(self, setting: str, name: str) -> int:
        names = [field.name for field in self._fields]
        for spelling in (name.strip().lower(), headers.snake(name)):
            if spelling in names:
                return names.index(spelling)
        raise ValueError(f"{setting}: no field is called {name!r}; there are: {', '.join(filter(None, names))}")

    def read(self, lines: Sequence[str], ending: Ending, paces: Paces) -> Block:
        records = self._cutter.cut(lines, partial(self._may_go_on, ending, len(lines)))
        block = Block(lines, records.starts, self.layout, dict(paces), max(paces.values(), default=(None,))[0])
        places, columns = self._columns(records.cells)
        times = self._times(columns)
        is_clean = len(places) == len(records.cells) and max(times, default=0) <= END_OF_TIME
        if self.layout.header and not is_clean:
            timed = {place for place, time in zip(places, times, strict=True) if time <= END_OF_TIME}
            if self._stop_at_new_header(records, timed, block):
                ending, (places, columns) = "closed", self._columns(records.cells)
                times = times[: len(places)]
        problems = records.broken | self._misshapen(records.cells, ending)
        if problems or max(times, default=0) > END_OF_TIME:
            good = [at for at, time in enumerate(times) if time <= END_OF_TIME and places[at] not in problems]
            timeless = {place for place, time in zip(places, times, strict=True) if time > END_OF_TIME}
            self._account_for(records.cells, timeless, problems, ending, block)
            places, times, columns = pick(places, good), pick(times, good), [pick(each, good) for each in columns]
        for (device, sensor), rows in self._groups(columns, len(times)).items():
            if len(rows) == len(times):
                self._add_table(block, device, sensor, places, times, columns)
            else:
                part = [pick(each, rows) for each in columns]
                self._add_table(block, device, sensor, pick(places, rows), pick(times, rows), part)
        return block

    def times_as_written(self, lines: Sequence[str]) -> list[int]:
        """One for each record that `only` lets through, with no regard to zones."""
        return self._times(self._columns(self._cutter.cut(lines).cells)[1])

    def _may_go_on(self, ending: Ending, block_length: int, lines: Sequence[str]) -> bool:
        if ending == "more":
            return len(lines) < block_length
        return ending == "open" and min(self.times_as_written(lines[1:]), default=BAD) > END_OF_TIME

    def _stop_at_new_header(self, records: Records, timed: set[int], block: Block) -> bool:
        """A logger that restarts writes its header again, and perhaps for other columns."""
        for at, cells in enumerate(records.cells):
            if at not in timed and (layout := headers.rearranged(self.layout, headers.tidy(cells))):
                records.cells[at] = []
                if layout != self.layout:
                    del records.cells[at + 1 :]
                    records.broken = {place: why for place, why in records.broken.items() if place < at}
                    block.layout, block.starts = layout, block.starts[: at + 2]
                    return True
        return False

    def _misshapen(self, records: list[list[str]], ending: Ending) -> dict[int, str]:
        """Rows whose cells may be in the wrong columns, or not whole."""
        width, problems = len(self._fields), {}
        if self.layout.header is not None and set(map(len, records)) != {width}:
            for at, cells in enumerate(records):
                too_few = self.layout.separator == " " and 0 < len(cells) < width
                if too_few or not all(map(is_nothing, cells[width:])):
                    problems[at] = f"it has {len(cells)} cells, and the table has {width} columns"
        if ending == "cut" and records and (last := records[-1]) and self._is_wanted(last):
            usual = min(width, max(map(len, records[-4:-1]), default=width) or width)
            if len(last) < usual:
                problems[len(records) - 1] = f"the file ends in the middle of this row, at cell {len(last)} of {usual}"
        return problems

    def _is_wanted(self, cells: list[str]) -> bool:
        return all(at < len(cells) and _is_same(cells[at], wanted) for at, wanted in self._only.items())

    def _columns(self, records: list[list[str]]) -> tuple[Sequence[int], Cells]:
        places: Sequence[int] = range(len(records))
        if self._only:
            places = [at for at in places if self._is_wanted(records[at])]
            records = pick(records, places)
        width = len(self._fields)
        if set(map(len, records)) != {width}:
            records = [(cells + [""] * width)[:width] for cells in records]
        return places, list(zip(*records, strict=True)) or [()] * width

    def _times(self, columns: Cells) -> list[int]:
        if self._formula:
            numbers = (self._cells(at, columns[at], self._numbers.number)[0] for at in self._time_places)
            return self._formula.times(dict(zip(self._formula.names, numbers, strict=True)))
        times = self._stamp(TIME, columns)
        if self.layout.header is not None:
            for at in self._time_places[1:]:
                if "" in columns[at] and "S" not in self._fields[at].pattern[:2]:
                    times = [time if cell else BAD for time, cell in zip(times, columns[at], strict=True)]
        return times

    def _stamp(self, name: str, columns: Cells) -> list[int]:
        places, time_format = self._stamps[name]
        parts = pick(columns, places)
        if self.layout.header is None and self.layout.bad_values:
            blanks = [{cell: "" for cell in set(part) if self._numbers.is_bad_value(cell)} for part in parts]
            parts = [list(map(blank.get, part, part)) for blank, part in zip(blanks, parts, strict=True)]
        return time_format.read(parts)

    def _account_for(
        self, records: list[list[str]], timeless: set[int], problems: dict[int, str], ending: Ending, block: Block
    ) -> None:
        """A footer is left unread, so that it becomes a bad row if rows ever follow it."""
        end = footer = len(records)
        while end and end - 1 in timeless and block.layout is self.layout:  # a new header has been used
            end -= 1
            if self._may_begin_footer(records[end]):
                footer = end
        if footer < len(records) and (footer or ending != "more"):
            block.footer = 0 if ending == "more" else sum(map(any, records[footer:]))
            block.starts = block.starts[: footer + 1]
        for at in sorted(timeless | problems.keys()):
            filled = [cell.strip() for cell in records[at] if not self._is_void(cell)]
            if at >= len(block.starts) - 1 or (at in timeless and filled and filled[0].startswith(_COMMENT)):
                continue
            if at in problems or filled:
                block.faults.append(Fault(at, "bad-row", problems.get(at) or self._why_timeless(records[at])))

    def _is_void(self, cell: str) -> bool:
        return is_nothing(cell.strip("\0\x1a")) or self._numbers.is_bad_value(cell)

    def _time_text(self, cells: list[str]) -> str:
        return " ".join(cells[at].strip() for at in self._time_places if at < len(cells)).strip()

    def _may_begin_footer(self, cells: list[str]) -> bool:
        filled = [cell.strip() for cell in cells if cell.strip()]
        if not filled or filled[0][0].isdigit():
            return False
        return bool(_SUMMARY.fullmatch(filled[0])) or not (
            any(map(is_number, filled)) or (len(filled) > 1 and self._time_text(cells)[:1].isdigit())
        )

    def _why_timeless(self, cells: list[str]) -> str:
        if not (text := self._time_text(cells)):
            return "it has no time"
        if self._formula:
            return f"time_formula gives no time for {text[:60]!r}"
        return f"{text[:60]!r} is not a time of the form {self._stamps[TIME][1].text}"

    def _groups(self, columns: Cells, count: int) -> dict[tuple[str | None, str | None], Sequence[int]]:
        if self._device is None and self._sensor is None:
            return {(None, None): range(count)} if count else {}
        keys = [[None] * count if at is None else map(str.strip, columns[at]) for at in (self._device, self._sensor)]
        groups: dict[tuple[str | None, str | None], list[int]] = {}
        for row, key in enumerate(zip(keys[0], keys[1], strict=True)):
            groups.setdefault(key, []).append(row)
        return dict(groups)

    def _add_table(
        self,
        block: Block,
        device: str | None,
        sensor: str | None,
        places: Sequence[int],
        times: list[int],
        cells: Cells,
    ) -> None:
        if device == "" or (sensor is not None and not headers.snake(sensor)):
            block.faults += [
                Fault(at, "bad-row", f"it names no {'sensor' if device != '' else 'device'}") for at in places
            ]
            return
        key = f"{device or ''}\n{sensor or ''}"
        if not self.is_absolute:
            times = to_utc(times, self._zone, block.paces.get(key))
        columns, errors = list[Column](), dict[int, list[str]]()
        for name in self.values:
            columns += self._value_columns(name, sensor, cells, errors)
        block.faults += [Fault(places[row], "bad-cell", "; ".join(each[:5])) for row, each in errors.items()]
        table = Table(device, times, columns, places)
        if max(times) == BAD:
            block.faults += [Fault(places[row], "bad-row", _SKIPPED_TIME) for row, t in enumerate(times) if t == BAD]
            table = table.select([row for row, time in enumerate(times) if time != BAD])
        if table.times and (pace := paced(block.paces.get(key), table.times)):
            block.paces[key] = pace
            block.tables.append(table)

    def _value_columns(self, name: str, sensor: str | None, cells: Cells, errors: dict[int, list[str]]) -> list[Column]:
        """One, unless a column of units says that the unit changes."""
        field = self._fields[self.values[name][0]]
        values, full = self._field_values(name, cells, errors)
        unit = field.unit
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
        self, name: str, cells: Cells, errors: dict[int, list[str]]
    ) -> tuple[Sequence[Value | None], bool]:
        """Of columns that share a name, the last that has a value wins."""
        if name in self._stamps:
            return self._other_times(name, cells, errors), False
        merged: Sequence[Value | None] = []
        for at in self.values[name]:
            field, numbers = self._fields[at], self._numbers
            values: Sequence[Value | None] | None = None
            if field.kind in ("numeric", "mixed") and (values := numbers.all_plain(cells[at])):
                if at == self.values[name][-1]:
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
        places, time_format = self._stamps[name]
        times: list[Value | None] = []
        for row, time in enumerate(self._stamp(name, cells)):
            if time <= END_OF_TIME and not time_format.is_absolute:
                [time] = to_utc([time], self._zone, None)
            if time > END_OF_TIME and not all(self._is_void(cells[at][row]) for at in places):
                errors.setdefault(row, []).append(f"{name}: it is not a time of the form {time_format.text}")
            times.append(time if time <= END_OF_TIME else None)
        return times


def _formula(text: str) -> Formula:
    try:
        return Formula(text)
    except ValueError as error:
        raise ValueError(f"time_formula: {error}") from None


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


def _is_same(cell: str, wanted: str) -> bool:
    try:
        return cell.strip().lower() == wanted.lower() or float(cell) == float(wanted)
    except ValueError:
        return False
