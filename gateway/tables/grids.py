"""Turns a saved table into rows of cells."""

import csv
import io
import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

Cell = str | float
"""A spreadsheet's number stays a float, because as an id it may have lost digits."""
Grid = list[list[Cell]]

SEPARATORS = ",;\t|"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods; xls
MAX_ROWS, MAX_CELLS = 100_000, 2_000_000
TOO_LARGE = (
    f"it is too large: a table may span {MAX_ROWS:,} rows and {MAX_CELLS:,} cells; delete any stray cell far out"
)


def to_text(content: bytes) -> str:
    return str(_decoded(content))


def encoding_of(content: bytes) -> str:
    """For a file that is too long to turn into text at once."""
    return _decoded(content).encoding


def is_workbook(content: bytes) -> bool:
    return content.startswith(_WORKBOOKS)


def _decoded(content: bytes) -> "CharsetMatch":
    from charset_normalizer import from_bytes

    matches = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    match = min(matches, key=lambda each: each.encoding != "utf_8", default=None)  # none is valid UTF-8 by chance
    if match is None:
        raise ValueError("it is neither text nor a spreadsheet; save it as CSV in UTF-8")
    return match


def candidates(content: bytes) -> Iterator[Grid]:
    """Each sheet of a workbook, or a text cut at each separator. The caller knows the right one by its header."""
    if is_workbook(content):
        yield from _sheets(content)
        return
    text = to_text(content).rstrip(f"{SEPARATORS}\r\n")  # a spreadsheet may save a million empty rows
    check_size(max(map(text.count, "\r\n")), max(map(text.count, SEPARATORS)))
    for separator in SEPARATORS:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            yield [list(row) for row in rows]
        except csv.Error:
            continue


def check_size(rows: int, cells: int) -> None:
    if rows > MAX_ROWS or cells > MAX_CELLS:
        raise ValueError(TOO_LARGE)


def _sheets(content: bytes) -> list[Grid]:
    import subprocess

    reader = [sys.executable, "-P", "-m", "gateway.tables.workbook"]
    done = subprocess.run(reader, input=content, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    if done.returncode:
        cause = done.stdout.decode(errors="replace") or f"it is damaged, or {TOO_LARGE}"
        raise ValueError(f"the spreadsheet cannot be read: {cause}")
    return list(json.loads(done.stdout))


def cell_text(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell.strip().strip("\u200b\ufeff\x1a")
    return str(int(cell)) if cell.is_integer() else repr(cell)
