"""Gives a file its layout: from the settings where they say, and from the file's own lines where they do not."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC
from itertools import pairwise

from msgspec import structs

from gateway.config.csv import CsvInput
from gateway.tables.logger import dates, headers, orders
from gateway.tables.logger.body import Body, find_body, separators
from gateway.tables.logger.layout import TIME, Field, Layout
from gateway.tables.logger.numbers import decimal_mark, is_nothing, is_number, split_unit
from gateway.tables.logger.patterns import COUNTS, Pattern, from_strftime
from gateway.tables.logger.records import Cutter
from gateway.tables.logger.rows import RowReader
from gateway.times import END_OF_TIME

SAMPLE_LINES = 500
_USUAL_BAD_VALUES = ("-6999", "-7999", "-9999", "-9999.9", "-99999")
_ALWAYS_COUNTER = re.compile(r"#|rec(ord)?|rec(ord)?_?(no|nr|nbr|num|number)|row|index|idx|unnamed_0")
_MAYBE_COUNTER = re.compile(r"|n|no|nr|num|number|seq\w*|scan|line|pos\w*|(sample|reading|log|entry|point)s?(_\w+)?")
_LABEL = re.compile(r"(\w+_)?(id|sn|s_n|serial|serial_(no|nr|number)|seriennummer)|elapsed\w*")
_SOURCE = re.compile(
    r"(device|station|sensor|logger|node|transmitter|probe|site|location|room|entity)(_?(id|name|no))?|id|name"
)
_QUANTITY = re.compile(r"(sensor|parameter|variable|metric|quantity|channel|measurement|type)(_name)?")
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
    fields = _fields(header, columns, body, times, settings)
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
    return structs.replace(reader.layout, order_is_open=is_open)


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
    if not any(re.search("[Hh]|unix|excel", field.pattern) for field in found.values()):
        unread = [at for at, cell in enumerate(header) if at not in found and re.search("(?i)time|zeit|heure", cell)]
        if any(re.match(r"\d\d?[:.h]?\d", columns[at][0]) for at in unread if abs(at - max(found)) == 1):
            raise ValueError(f"the time of day in {_shown(body)} cannot be read; give --time-format, or {_BY_HAND}")
    return found


def _order_of_fields(fields: dates.TimeFields) -> str:
    return dates.order_of(" ".join(field.pattern for field in fields.values()))


def _shown(body: Body) -> str:
    return repr(body.separator.join(body.rows[0])[:80])


def _fields(
    header: list[str], columns: Sequence[Sequence[str]], body: Body, times: dates.TimeFields, settings: CsvInput
) -> list[Field]:
    units = [] if body.names_at is None else headers.find_units(body.above, body.names_at, body.values)
    named = headers.named_fields(header, [*units, *[None] * len(header)])
    fields = [
        times.get(at) or _field(field, header[at], columns[at], at < min(times, default=0), settings)
        for at, field in enumerate(named)
    ]
    _assign_units(fields, header)
    chosen = {headers.snake(name) for name in (*settings.only, settings.device_field or "")}
    has_value = any(field.name == "value" for field in fields)
    for at, field in enumerate(fields):
        labels = [cell for cell in columns[at] if cell]
        if field.name in chosen or at in times or not labels:
            continue
        is_text = not any(map(is_number, labels))
        if has_value and is_text and _QUANTITY.fullmatch(field.name):
            fields[at], has_value = Field(field.name, "sensor"), False
        elif not chosen - {""} and _names_sources(field, labels):
            several = " and ".join(sorted(set(labels))[:2])
            raise ValueError(
                f"the column {header[at]!r} names several sources, such as {several};"
                f" give --device-field {field.name} for a device each, or --only {field.name}={labels[0]}"
            )
    if not any(field.kind in ("numeric", "mixed") for field in fields):
        raise ValueError(f"no column holds measurements in {_shown(body)}; {_BY_HAND}")
    return fields


def _names_sources(field: Field, labels: list[str]) -> bool:
    """Their rows must not run together into one series. A number that never comes again only counts rows."""
    recurs = len(set(labels)) < len(labels) or (field.name != "id" and not any(map(is_number, labels)))
    return (
        bool(_SOURCE.fullmatch(field.name))
        and len(set(labels)) > 1
        and recurs
        and not any("." in c for c in labels if is_number(c))
    )


def _field(field: Field, header: str, cells: Sequence[str], is_before_time: bool, settings: CsvInput) -> Field:
    filled = [split_unit(cell) for cell in cells if not is_nothing(cell)]
    numbers = [(text, unit) for text, unit in filled if is_number(text) and (not unit or headers.is_unit(unit))]
    if not settings.time_formula and (
        _LABEL.fullmatch(field.name)
        or _is_counter(header, cells, is_before_time)
        or dates.is_another_time(header, cells)
    ):
        return Field(field.name, "skip")
    in_cells = Counter(unit for _, unit in numbers).most_common(1)
    unit = settings.units.get(field.name) or (in_cells[0][0] if in_cells else None) or field.unit
    is_numeric = 2 * len(numbers) >= len(filled) > 0 or (bool(unit) and (bool(numbers) or not filled))
    return Field(field.name, "numeric" if is_numeric else "mixed", unit=unit)


def _is_counter(header: str, cells: Sequence[str], is_before_time: bool) -> bool:
    name = headers.snake(header) or header
    if _ALWAYS_COUNTER.fullmatch(name):
        return True
    if not all(re.fullmatch("[0-9]{1,18}", cell) for cell in cells):
        return False
    steps = [abs(int(later) - int(earlier)) for earlier, later in pairwise(cells)]
    is_named = bool(_MAYBE_COUNTER.fullmatch(name)) and (bool(name) or is_before_time)
    counts = steps.count(1) >= 0.7 * len(steps) and (is_named or len(set(cells)) == len(cells))
    return counts and (is_named or (is_before_time and (len(steps) > 3 or int(cells[0]) <= 1)))


def _assign_units(fields: list[Field], header: list[str]) -> None:
    """A column of units serves the values before it, or else those after it."""
    served = set()
    for at, cell in enumerate(header):
        if fields[at].kind == "mixed" and re.fullmatch(r"(\w+_)?(units?|einheit|uom)(_\d+)?", headers.snake(cell)):
            for other in (at - 1, at + 1):
                if 0 <= other < len(fields) and fields[other].kind == "numeric" and other not in served:
                    fields[at] = Field(fields[other].name, "unit")
                    served.add(other)
                    break
