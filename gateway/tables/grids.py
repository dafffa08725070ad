"""Turns a saved table into rows of cells."""

import csv
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

Cell = str | float
"""A spreadsheet's number stays a float, because as an id it may have lost digits."""
Grid = list[list[Cell]]

SEPARATORS = ",;\t|"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods; xls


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
    text = to_text(content)
    for separator in SEPARATORS:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            yield [list(row) for row in rows]
        except csv.Error:
            continue


def _sheets(content: bytes) -> Iterator[Grid]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]:
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            yield [[float(c) if type(c) in (int, float) else str(c) for c in row] for row in rows]  # type: ignore[arg-type]
    except CalamineError as error:
        raise ValueError(f"the spreadsheet cannot be read ({error}); save it again as xlsx or CSV") from None


def cell_text(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell.strip().strip("\u200b\ufeff\x1a")
    return str(int(cell)) if cell.is_integer() else repr(cell)
