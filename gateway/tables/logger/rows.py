"""Reads a block of lines by a layout. Each gives values or a fault, unless it is blank, a comment or a footer."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo
from functools import partial
from typing import Literal

from msgspec import Struct

from gateway.config.csv import CsvInput, Zone
from gateway.tables.logger import headers
from gateway.tables.logger.columns import ColumnReader
from gateway.tables.logger.formulas import Formula
from gateway.tables.logger.layout import TIME, Layout
from gateway.tables.logger.numbers import is_nothing, is_number
from gateway.tables.logger.patterns import BAD
from gateway.tables.logger.records import Cells, Cutter, Records
from gateway.tables.logger.table import Column, Table, pick
from gateway.tables.logger.zones import Paces, paced, to_utc
from gateway.times import END_OF_TIME

Ending = Literal["more", "open", "closed", "cut"]
"""After the block: more of the file; its present end; its end; or its end, in a line that has no line break."""
_Rows = tuple[Sequence[int], list[int], Cells]
"""Their places in the block, their times, and their cells by column."""

_COMMENT = ("#", "//")
_SUMMARY = re.compile(r"(min|max|mean|av|total|sum|st|count|median|mkt|mittel|moyenne)\w*\.?( \w+)*|.*:", re.IGNORECASE)
_SKIPPED_TIME = 'the clocks skipped this time; for a logger that ignores summer time, give a timezone such as "+01:00"'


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
        self._reader = ColumnReader(layout, self._zone, decimal_is_stated=bool(settings.decimal))
        self._only = {self._place("only", name): str(value) for name, value in settings.only.items()}
        self._device = self._place("device_field", settings.device_field) if settings.device_field else None
        self._sensor = next((at for at, field in enumerate(self._fields) if field.kind == "sensor"), None)
        self._formula = _formula(settings.time_formula) if settings.time_formula else None
        self._stamps = self._reader.stamps
        if self._formula:
            self._time_places = [self._place("time_formula", name) for name in self._formula.names]
        elif TIME in self._stamps:
            self._time_places = self._stamps[TIME][0]
        else:
            raise ValueError(f"fields: call the time's column {TIME}, with a timestamp format, or give time_formula")
        self.is_absolute = bool(self._formula) or self._stamps[TIME][1].is_absolute
        self._measured = self._reader.measured({*self._time_places, *self._only, self._device})

    def _place(self, setting: str, name: str) -> int:
        names = [field.name for field in self._fields]
        for spelling in (name.strip().lower(), headers.snake(name)):
            if spelling in names:
                return names.index(spelling)
        raise ValueError(f"{setting}: no field is called {name!r}; there are: {', '.join(filter(None, names))}")

    def read(self, lines: Sequence[str], ending: Ending, paces: Paces) -> Block:
        block = Block(lines, range(len(lines) + 1), self.layout, dict(paces), max(paces.values(), default=(None,))[0])
        places, times, columns = self._all_good(lines) or self._sift(block, ending)
        for (device, sensor), rows in self._groups(columns, len(times)).items():
            if len(rows) == len(times):
                self._add_table(block, device, sensor, places, times, columns)
            else:
                part = [pick(each, rows) for each in columns]
                self._add_table(block, device, sensor, pick(places, rows), pick(times, rows), part)
        return block

    def _all_good(self, lines: Sequence[str]) -> _Rows | None:
        """The quick way, for lines that each hold one whole row with a time."""
        if self._only or not (columns := self._cutter.plain_columns(lines, len(self._fields))):
            return None
        times = self._times(columns)
        is_good = max(times) <= END_OF_TIME and not self._strangers(columns)
        return (range(len(lines)), times, columns) if is_good else None

    def _sift(self, block: Block, ending: Ending) -> _Rows:
        """The good rows. What became of the other lines is noted in the block."""
        records = self._cutter.cut(block.lines, partial(self._may_go_on, ending, len(block.lines)))
        block.starts = records.starts
        places, columns = self._columns(records.cells)
        times = self._times(columns)
        is_clean = len(places) == len(records.cells) and max(times, default=0) <= END_OF_TIME
        if self.layout.header and not is_clean:
            timed = {place for place, time in zip(places, times, strict=True) if time <= END_OF_TIME}
            if self._stop_at_new_header(records, timed, block):
                ending, (places, columns) = "closed", self._columns(records.cells)
                times = times[: len(places)]
        strangers = {places[row]: why for row, why in self._strangers(columns).items() if times[row] <= END_OF_TIME}
        problems = strangers | records.broken | self._misshapen(records.cells, ending)
        if problems or max(times, default=0) > END_OF_TIME:
            good = [at for at, time in enumerate(times) if time <= END_OF_TIME and places[at] not in problems]
            timeless = {place for place, time in zip(places, times, strict=True) if time > END_OF_TIME}
            self._account_for(records.cells, timeless, problems, ending, block)
            places, times, columns = pick(places, good), pick(times, good), [pick(each, good) for each in columns]
        return places, times, columns

    def times_as_written(self, lines: Sequence[str]) -> list[int]:
        """One for each record that `only` lets through, with no regard to zones."""
        return self._times(self._all_columns(lines))

    def cells_in(self, places: Iterable[int], blocks: Iterable[Sequence[str]]) -> Iterator[tuple[int, str]]:
        """What these columns hold in the rows that have a time, until a header moves them."""
        for lines in blocks:
            columns = self._all_columns(lines)
            for row, time in enumerate(self._times(columns)):
                if time <= END_OF_TIME:
                    yield from ((at, columns[at][row]) for at in places)
                    continue
                cells = headers.tidy([each[row] for each in columns])
                if headers.rearranged(self.layout, cells, is_apart=True) not in (None, self.layout):
                    return

    def _all_columns(self, lines: Sequence[str]) -> Cells:
        plain = None if self._only else self._cutter.plain_columns(lines, len(self._fields))
        return plain or self._columns(self._cutter.cut(lines).cells)[1]

    def _may_go_on(self, ending: Ending, block_length: int, lines: Sequence[str]) -> bool:
        if ending == "more":
            return len(lines) < block_length
        return ending == "open" and min(self.times_as_written(lines[1:]), default=BAD) > END_OF_TIME

    def _stop_at_new_header(self, records: Records, timed: set[int], block: Block) -> bool:
        """A logger that restarts writes its header again, and perhaps for other columns."""
        for at, cells in enumerate(records.cells):
            if at in timed:
                continue
            is_apart = at + 1 in timed and not all(map(any, records.cells[max(0, at - 2) : at]))
            if layout := headers.rearranged(self.layout, headers.tidy(cells), is_apart=is_apart):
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

    def _strangers(self, columns: Cells) -> dict[int, str]:
        """Rows of a second station, which must not run into the series of the first."""
        found: dict[int, str] = {}
        for field, cells in zip(self._fields, columns, strict=True):
            if usual := self.layout.sources.get(field.name):
                others = {cell for cell in set(cells) if headers.tidy([cell])[0] not in (usual, "")}
                why = f"its {field.name} is not {usual!r}; set device_field or only, and run `csv reset`"
                found |= {row: why for row, cell in enumerate(cells) if cell in others}
        return found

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
            numbers = (self._reader.numbers(at, columns) for at in self._time_places)
            return self._formula.times(dict(zip(self._formula.names, numbers, strict=True)))
        times = self._reader.times(TIME, columns)
        if self.layout.header is not None:
            for at in self._time_places[1:]:
                if "" in columns[at] and "S" not in self._fields[at].pattern[:2]:
                    times = [time if cell else BAD for time, cell in zip(times, columns[at], strict=True)]
        return times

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
            filled = [cell.strip() for cell in records[at] if not self._reader.is_void(cell)]
            if at >= len(block.starts) - 1 or (at in timeless and filled and filled[0].startswith(_COMMENT)):
                continue
            if at in problems or filled:
                block.faults.append(Fault(at, "bad-row", problems.get(at) or self._why_timeless(records[at])))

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
        for measured in self._measured.values():
            columns += self._reader.values(measured, sensor, cells, errors)
        block.faults += [Fault(places[row], "bad-cell", "; ".join(each[:5])) for row, each in errors.items()]
        table = Table(device, times, columns, places)
        if max(times) == BAD:
            block.faults += [Fault(places[row], "bad-row", _SKIPPED_TIME) for row, t in enumerate(times) if t == BAD]
            table = table.select([row for row, time in enumerate(times) if time != BAD])
        if table.times and (pace := paced(block.paces.get(key), table.times)):
            block.paces[key] = pace
            block.tables.append(table)


def _formula(text: str) -> Formula:
    try:
        return Formula(text)
    except ValueError as error:
        raise ValueError(f"time_formula: {error}") from None


def _is_same(cell: str, wanted: str) -> bool:
    try:
        return cell.strip().lower() == wanted.lower() or float(cell) == float(wanted)
    except ValueError:
        return False
