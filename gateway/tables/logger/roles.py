"""What each column beside the time is: a measurement, a unit, a counter, or the name of a sensor or a source."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

from msgspec import structs

from gateway.config.csv import CsvInput
from gateway.tables.logger import dates, headers
from gateway.tables.logger.body import Body
from gateway.tables.logger.layout import Field
from gateway.tables.logger.numbers import is_nothing, is_number, split_unit
from gateway.tables.logger.rows import RowReader

_ALWAYS_COUNTER = re.compile(r"#|rec(ord)?|rec(ord)?_?(no|nr|nbr|num|number)|row|index|idx|unnamed_0")
_MAYBE_COUNTER = re.compile(r"|n|no|nr|num|number|seq\w*|scan|line|pos\w*|(sample|reading|log|entry|point)s?(_\w+)?")
_LABEL = re.compile(
    r"(\w+_)?(id|sn|s_n|serial|serial_(no|nr|number)|seriennummer)|elapsed\w*"
    r"|(station|stn|site|logger|device|sensor|probe|node)_?(no|nr|num|number|code)|station|stn|year|month|day|doy"
)
_ELAPSED = re.compile(r"(rel\w*_)?(time|zeit)(_m?s|_secs?|_min)?|(milli)?sec(ond)?s?|millis|minutes?|hours?")
_SOURCE = re.compile(
    r"(device|station|sensor|logger|node|transmitter|probe|site|location|room|entity)s?_?(id|name|no|nr|number|code)?"
    r"|id|name|stn|channel|mac(_address)?|dev_?eui|sn|s_n|serial(_no|_number)?"
)
_QUANTITY = re.compile(
    r"(sensor|parameter|variable|metric|quantity|channel|measurement|type|tag|field|signal|topic)(_name)?"
)
_REFERENCE = "reference"  # the one column of text that pipelines read
_HARDWARE = re.compile(r"mac\w*|dev_?eui|sn|s_n|serial\w*")
_VALUE = ("value", "reading", "result", "wert", "messwert")


def fields_of(
    header: list[str], columns: Sequence[Sequence[str]], body: Body, times: dates.TimeFields, settings: CsvInput
) -> list[Field]:
    units = [] if body.names_at is None else headers.find_units(body.above, body.names_at, body.values)
    upper = body.above[body.names_at - 1] if body.names_at else []
    named = headers.named_fields(headers.whole_names(header, upper, times), [*units, *[None] * len(header)])
    fields = [
        times.get(at) or _field(field, header[at], columns[at], at < min(times, default=0), settings)
        for at, field in enumerate(named)
    ]
    chosen = {headers.snake(name) for name in (*settings.only, settings.device_field or "")}
    value = next((at for at, field in enumerate(fields) if field.name in _VALUE and field.kind == "numeric"), None)
    for at, field in enumerate(fields):
        labels = [cell for cell in columns[at] if cell]
        if field.name in chosen or at in times or not labels:
            continue
        is_text = not any(map(is_number, labels))
        if value is not None and is_text and _QUANTITY.fullmatch(field.name):
            fields[at], fields[value] = Field(field.name, "sensor"), structs.replace(fields[value], name="value")
            value = None
        elif not chosen - {""} and _names_sources(field, labels):
            raise _several_sources(header[at], field, labels)
    _assign_units(fields, header)
    return fields


def sole_sources(reader: RowReader, rows: list[list[str]], blocks: Iterable[Sequence[str]]) -> dict[str, str]:
    """By field, the one station that later rows must name too. Its logger may be swapped for another.

    All the file is looked at, since one sorted by station names the second only after the rows that were sampled.
    """
    header, fields, first = reader.layout.header or [], reader.layout.fields, rows[0]
    watched = [
        at
        for at, field in enumerate(fields[: len(first)])
        if field.kind in ("mixed", "skip") and _SOURCE.fullmatch(field.name) and first[at]
        if len(rows) > 1 and all(cells[at : at + 1] == [first[at]] for cells in rows)
    ]
    for at, cell in reader.cells_in(watched, blocks) if watched else ():
        if cell != first[at] and (label := headers.tidy([cell])[0]) not in (first[at], ""):
            raise _several_sources(header[at], fields[at], [first[at], label])
    return {fields[at].name: first[at] for at in watched if not _HARDWARE.fullmatch(fields[at].name)}


def _several_sources(header: str, field: Field, labels: list[str]) -> ValueError:
    return ValueError(
        f"the column {header!r} names several sources, such as {' and '.join(sorted(set(labels))[:2])};"
        f" give --device-field {field.name} for a device each, or --only {field.name}={labels[0]}"
    )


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
        or (_ELAPSED.fullmatch(field.name) and _only_rises([text for text, _ in numbers]))
    ):
        return Field(field.name, "skip")
    in_cells = Counter(unit for _, unit in numbers).most_common(1)
    unit = settings.units.get(field.name) or (in_cells[0][0] if in_cells else None) or field.unit
    has_digits = any(re.search("[0-9]", text) for text, _ in filled)
    if 2 * len(numbers) >= len(filled) > 0 or (unit and (has_digits or not filled)):
        return Field(field.name, "numeric", unit=unit)
    return Field(field.name, "string" if field.name == _REFERENCE else "mixed", unit=unit)


def _only_rises(numbers: list[str]) -> bool:
    sizes = [(len(whole := re.split("[.,]", text)[0]), whole, text) for text in numbers]
    return all(earlier < later for earlier, later in pairwise(sizes))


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
