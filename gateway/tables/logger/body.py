"""Finds the table in the first lines of a file: its separator, where its rows begin, and the row that names them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from gateway.config.csv import CsvInput
from gateway.tables.grids import SEPARATORS
from gateway.tables.logger import headers
from gateway.tables.logger.dates import date_pattern
from gateway.tables.logger.numbers import is_nothing, is_number, split_unit
from gateway.tables.logger.records import Cutter

_SAMPLE_ROWS = 200


class Body(Struct):
    separator: str
    above: list[list[str]]  # the preamble and the header
    names_at: int | None
    skip: int  # lines before the first row
    rows: list[list[str]]  # a sample
    values: list[int]  # the columns that hold numbers
    is_dated: bool


def separators(lines: Sequence[str], settings: CsvInput) -> list[str]:
    if settings.delimiter:
        return [settings.delimiter]
    if lines and (stated := re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.IGNORECASE)):
        return [stated[1]]
    text = "".join(lines)
    return [separator for separator in f"{SEPARATORS} " if separator in text and separator != settings.quote]


def find_body(lines: Sequence[str], settings: CsvInput) -> Body | None:
    best = None
    for separator in separators(lines, settings):
        if separator == " " and best and best.is_dated:
            break
        body = _body(lines, separator, settings)
        if body and (not best or _merit(body) > _merit(best)):
            best = body
    return best


def _merit(body: Body) -> tuple[bool, bool, bool, int]:
    is_named = body.names_at is not None and any(map(headers.is_time_name, body.above[body.names_at]))
    return is_named and body.separator != " ", body.is_dated, body.names_at is not None, len(body.rows)


def _is_value(cell: str) -> bool:
    return is_number(split_unit(cell)[0])


def _shape(cells: list[str]) -> tuple[int, bool] | None:
    """For what may be a row: the column of its first date or else -1, and whether it starts with a number."""
    for at, cell in enumerate(cells):
        if date_pattern(cell):
            has_value = any(_is_value(each) or (each and is_nothing(each)) for each in cells)
            return (at, is_number(cells[0])) if has_value else None
    filled = [cell for cell in cells if cell]
    is_numeric = len(filled) > 1 and 2 * sum(map(is_number, filled)) >= len(filled)
    return (-1, is_number(cells[0])) if is_numeric else None


def _body(lines: Sequence[str], separator: str, settings: CsvInput) -> Body | None:
    records = Cutter(separator, settings.quote).cut(lines)
    grid = [headers.tidy(cells) for cells in records.cells]
    allowed = [at for at in range(len(grid)) if records.starts[at] >= (settings.skip_first_lines or 0)]
    shapes = {at: shape for at in allowed if (shape := _shape(grid[at]))}
    if not shapes:
        return None
    counts = Counter(shapes.values())
    # In a short file the preamble may have more lines of a kind than the table, but it does not come last.
    last = shapes[max(shapes)]
    usual = max(counts, key=lambda shape: counts[shape] * (5 if shape[0] >= 0 else 1) * (4 if shape == last else 1))
    places = _main_run([at for at, shape in shapes.items() if shape == usual], grid)
    rows = [grid[at] for at in places[:_SAMPLE_ROWS]]
    width = max(map(len, rows))
    values = [at for at in range(width) if any(at < len(cells) and _is_value(cells[at]) for cells in rows)]
    names_at = headers.find_names(grid[: places[0]], max(usual[0], 0), values or range(usual[0] + 1, width))
    if names_at is not None and _goes_on_from_above(grid, names_at, shapes):
        return _body(lines[: records.starts[names_at]], separator, settings)
    first = places[0]
    for at in allowed:
        if (names_at is not None and names_at < at < first and any(map(_is_value, grid[at]))) or (
            (-1 if names_at is None else names_at) < at < first and _has_date_at(grid[at], usual[0])
        ):
            first = at
    return Body(separator, grid[:first], names_at, records.starts[first], rows, values, usual[0] >= 0)


def _goes_on_from_above(grid: list[list[str]], names_at: int, rows: Iterable[int]) -> bool:
    """Whether the same logger has rows under an earlier header, with its columns in another order."""
    earlier = (at - 1 for at in rows if 0 < at < names_at and any(map(date_pattern, grid[at])))
    near = (cells for at in earlier for cells in grid[max(0, at - 2) : at + 1])
    return any(headers.is_header(cells) and headers.share_names(cells, grid[names_at]) for cells in near)


def _has_date_at(cells: list[str], column: int) -> bool:
    return 0 <= column < len(cells) and bool(date_pattern(cells[column])) and not cells[0].endswith(":")


def _main_run(places: list[int], grid: list[list[str]]) -> list[int]:
    """The most rows under one header. A short table with other columns, such as one of alarms, may come first."""
    runs: list[tuple[list[str], list[int]]] = []
    for previous, at in zip([-1, *places], places, strict=False):
        between = [cells for cells in grid[previous + 1 : at] if headers.is_header(cells)]
        if not runs or (between and between[-1] != runs[-1][0]):
            runs.append((between[-1] if between else [], []))
        runs[-1][1].append(at)
    return max((run for _, run in runs), key=len)
