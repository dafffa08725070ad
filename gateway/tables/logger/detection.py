"""Gives a file its layout: from the settings where they say, and from the file's own lines where they do not."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC
from itertools import product

from msgspec import structs

from gateway.config.csv import CsvInput
from gateway.tables.logger import dates, headers, orders, roles
from gateway.tables.logger.body import Body, find_body, separators
from gateway.tables.logger.layout import TIME, Field, Layout
from gateway.tables.logger.numbers import decimal_mark
from gateway.tables.logger.patterns import COUNTS, Pattern, from_strftime
from gateway.tables.logger.records import Cutter
from gateway.tables.logger.rows import RowReader
from gateway.times import END_OF_TIME

SAMPLE_LINES = 500
_USUAL_BAD_VALUES = ("-999", "-999.9", "-6999", "-7999", "-9999", "-9999.9", "-99999")
_BY_HAND = "describe the columns with --fields and --formats (in a config, fields and formats)"

Blocks = Callable[[int], Iterable[Sequence[str]]]
"""Gives all the file's lines after so many, in blocks."""


class NoRows(ValueError):
    """Nothing in the file is wrong, so far."""


def check(settings: CsvInput) -> None:
    """Raises ValueError for settings that no file could be read by."""
    if settings.fields:
        RowReader(Layout(fields=_given_fields(settings)), settings, UTC)
    if settings.time_format:
        try:
            Pattern(from_strftime(settings.time_format))
        except ValueError as error:
            raise ValueError(f"time_format: {error}") from None


def layout_of(lines: Sequence[str], settings: CsvInput, blocks: Blocks, earlier: Layout | None = None) -> Layout:
    """`earlier` is that of another file from the same logger, whose order of day and month still holds."""
    lines = lines[: (settings.skip_first_lines or 0) + SAMPLE_LINES]
    return _given(lines, settings) if settings.fields else _worked_out(lines, settings, blocks, earlier)


def _given_fields(settings: CsvInput) -> list[Field]:
    units = {name.lower(): unit for name, unit in settings.units.items()}
    try:
        pairs = zip(settings.fields, settings.formats, strict=True)
        fields = [Field.parse(name, format_, units.get(name.strip().lower())) for name, format_ in pairs]
    except ValueError as error:
        raise ValueError(f"formats: {error}") from None
    if settings.time_formula:
        return fields
    names = [field.name for field in fields]
    time = TIME if TIME in names else next((field.name for field in fields if field.pattern), TIME)
    for at, field in enumerate(fields):
        if field.name == time and field.kind in ("numeric", "bigint"):
            fields[at] = Field(TIME, "timestamp", "unix_ms")
        elif field.name == time:
            fields[at] = structs.replace(field, name=TIME)
    return fields


def _given(lines: Sequence[str], settings: CsvInput) -> Layout:
    fields, skip = _given_fields(settings), settings.skip_first_lines or 0
    bad_values = [str(value) for value in settings.bad_values or ()]
    failure = None
    for separator in separators(lines, settings) or [","]:
        records = Cutter(separator, settings.quote).cut(lines[skip:])
        grid = [headers.tidy(cells) for cells in records.cells]
        first = next((at for at, cells in enumerate(grid) if any(re.match(r"[-+.]?\d", c) for c in cells)), len(grid))
        above = Cutter(separator, settings.quote).cut(lines[: skip + records.starts[first]]).cells
        layout = Layout(
            fields=_in_header_order(fields, above),
            separator=separator,
            quote=settings.quote,
            skip=skip + records.starts[first],
            bad_values=bad_values,
        )
        numeric = [at for at, field in enumerate(layout.fields) if field.kind in ("numeric", "mixed")]
        columns = ([cells[at] for cells in grid[first:] if at < len(cells)] for at in numeric)
        layout = structs.replace(layout, decimal=settings.decimal or decimal_mark(columns, separator))
        block = RowReader(layout, settings, UTC).read(lines[layout.skip :], "closed", {})
        if block.tables or (settings.only and not block.faults and max(map(len, grid), default=0) > 1):
            return layout
        if block.faults and not failure:
            fault = block.faults[0]
            failure = f"line {layout.skip + block.starts[fault.record] + 1}: {fault.detail}"
    if failure:
        raise ValueError(f"no row fits the fields and formats; {failure}")
    raise NoRows("it has no rows")


def _in_header_order(fields: list[Field], above: list[list[str]]) -> list[Field]:
    """A header that has the fields' names in another order is believed."""
    named = {field.name: field for field in fields if field.name != TIME}
    for cells in above:
        names = [headers.name_and_unit(cell)[0] for cell in cells]
        others = [field for field in fields if field.name == TIME]
        if len(names) == len(fields) == len(named) + len(others) and all(names.count(name) == 1 for name in named):
            return [named.get(name) or others.pop(0) for name in names]
    return fields


def _worked_out(lines: Sequence[str], settings: CsvInput, blocks: Blocks, earlier: Layout | None) -> Layout:
    if not (body := find_body(lines, settings)):
        problem = "it has no rows with a time and a number, so it is not a logger's table"
        raise NoRows(problem) if len(lines) < SAMPLE_LINES else ValueError(problem)
    header = _header(body)
    if earlier and body.names_at is None and _continues(earlier, body, header, lines, settings):
        return structs.replace(earlier, skip=body.skip)
    columns = list(zip(*((cells + [""] * len(header))[: len(header)] for cells in body.rows), strict=True))
    times = {} if settings.time_formula else _time_fields(header, columns, body, settings)
    fields = roles.fields_of(header, columns, body, times, settings)
    if not any(field.kind in ("numeric", "mixed") for field in fields):
        raise ValueError(f"no column holds measurements in {_shown(body)}; {_BY_HAND}")
    legend = [cells[at] for cells in body.above[body.names_at or 0 :] for at in times if at < len(cells)]
    numeric = (cells for cells, field in zip(columns, fields, strict=True) if field.kind == "numeric")
    layout = Layout(
        fields=fields,
        separator=body.separator,
        quote=settings.quote,
        skip=body.skip,
        decimal=settings.decimal or decimal_mark(numeric, body.separator),
        bad_values=[str(each) for each in (_USUAL_BAD_VALUES if settings.bad_values is None else settings.bad_values)],
        zone=headers.stated_zone(legend, body.above),
        header=header,
    )
    readers = {}
    for order, ordered in dates.in_each_order(times).items():
        layout = structs.replace(layout, fields=[ordered.get(at, field) for at, field in enumerate(fields)])
        readers[order] = RowReader(layout, settings, UTC)
    order, is_open = next(iter(readers)), False
    if settings.time_format and (given := dates.order_of(from_strftime(settings.time_format))) in readers:
        order = given
    elif len(readers) > 1:
        preamble = " ".join(cell for cells in body.above for cell in cells)
        hint = dates.stated_order(" ".join(legend)) or dates.stated_order(preamble) or _order_in(earlier)
        order, is_open = orders.decide(readers, blocks(body.skip), hint)
    reader = readers[order]
    if not settings.only and min(reader.times_as_written(lines[body.skip :])) > END_OF_TIME:
        raise ValueError(f"no row's time can be read; {_BY_HAND}")
    is_chosen = settings.only or settings.device_field
    sources = {} if is_chosen else roles.sole_sources(reader, body.rows, blocks(body.skip))
    return structs.replace(reader.layout, order_is_open=is_open, sources=sources)


def _continues(earlier: Layout, body: Body, header: list[str], lines: Sequence[str], settings: CsvInput) -> bool:
    """A logger whose file was emptied under it writes no new header."""
    if not any(earlier.header or ()) or earlier.order_is_open or len(header) > len(earlier.fields):
        return False
    return min(RowReader(earlier, settings, UTC).times_as_written(lines[body.skip :])) <= END_OF_TIME


def _order_in(layout: Layout | None) -> str | None:
    if not layout or layout.order_is_open:
        return None
    return dates.order_of(" ".join(layout.fields[at].pattern for at in layout.time_columns()))


def _header(body: Body) -> list[str]:
    """One cell for each column."""
    widths = Counter(max(at for at, cell in enumerate(cells) if cell) + 1 for cells in body.rows)
    if body.names_at is None:
        return [""] * max(width for width, count in widths.items() if 10 * count >= len(body.rows) or len(widths) > 9)
    header, width = list(body.above[body.names_at]), widths.most_common(1)[0][0]
    if body.separator == " ":
        header = re.findall(r"[^\s#]\S*(?: (?:\[[^]]*\]|\([^)]*\)|[°%]\S*))?", " ".join(header))
        if len(header) == width - 1 and body.is_dated:  # one name over a date and a time of day
            header.insert(next((at + 1 for at, cell in enumerate(header) if headers.is_time_name(cell)), 1), "")
    if len(header) < width or (body.separator == " " and len(header) != width):
        cause = "a decimal comma needs quotes or another separator, or else " if body.separator == "," else ""
        raise ValueError(f"its header has {len(header)} columns and its rows have {width}; {cause}{_BY_HAND}")
    return header


def _time_fields(
    header: list[str], columns: Sequence[Sequence[str]], body: Body, settings: CsvInput
) -> dates.TimeFields:
    found = dates.find_time(header, columns)
    if settings.time_format:
        pattern = from_strftime(settings.time_format)
        if pattern in COUNTS:
            return {
                next((at for at, cell in enumerate(header) if headers.is_time_name(cell)), 0): Field(
                    TIME, "timestamp", pattern
                )
            }
        given = dates.by_pattern(pattern, columns)
        if given and not (found and found.keys() > given.keys()):
            return given
        if not found or dates.order_of(pattern) not in (*dates.in_each_order(found), _order_of_fields(found)):
            raise ValueError(f"time_format: no column fits {settings.time_format!r}; the first row is {_shown(body)}")
    if not found:
        advice = f"give its pattern with --time-format, or {_BY_HAND}"
        raise ValueError(f"no column holds a date that can be recognised in {_shown(body)}; {advice}")
    if _misses_time_of_day(found, header, columns):
        raise ValueError(f"the time of day in {_shown(body)} cannot be read; give --time-format, or {_BY_HAND}")
    if (twin := _second_clock(found, header, columns)) is not None:
        raise ValueError(f"column {twin + 1} begins a second table, with times of its own; {_BY_HAND}, once for each")
    return found


def _misses_time_of_day(found: dates.TimeFields, header: list[str], columns: Sequence[Sequence[str]]) -> bool:
    days = columns[max(found)]
    clocks = "[Hh]|unix" if all(map(str.isdecimal, days)) else "[Hh]|unix|excel"
    if any(re.search(clocks, field.pattern) for field in found.values()):
        return False
    beside = [at for at in (max(found) - 1, max(found) + 1) if 0 <= at < len(header) and at not in found]
    clock = r"\d" if len(set(days)) < len(days) else r"\d\d?[:.h]?\d"
    return any(re.search("(?i)time|zeit|heure", header[at]) and re.match(clock, columns[at][0]) for at in beside)


def _second_clock(found: dates.TimeFields, header: list[str], columns: Sequence[Sequence[str]]) -> int | None:
    """Channels side by side, as in "Time 1, Temp 1, Time 2, Temp 2", may each have been read at other moments."""
    stems = [re.sub(r"\d+|_[a-z]$", "", headers.snake(cell)).strip("_") for cell in header]
    for own, other in product(found, range(len(header) - 1)):
        is_twin = stems[own] and stems[own] == stems[other] and other not in found and abs(other - own) > 1
        pairs = zip(columns[own], columns[other], strict=True)
        if is_twin and any(one != two and dates.is_another_time("", [two]) for one, two in pairs):
            return max(own, other)
    return None


def _order_of_fields(fields: dates.TimeFields) -> str:
    return dates.order_of(" ".join(field.pattern for field in fields.values()))


def _shown(body: Body) -> str:
    return repr(body.separator.join(body.rows[0])[:80])
