"""Reads a device table from CSV or a spreadsheet. One bad cell refuses the whole sheet, naming each."""

import re
from collections.abc import Iterator, Mapping

from msgspec import Struct

from gateway.codecs import decoder_for
from gateway.errors import UserError
from gateway.model import is_eui, is_secret, normal_id
from gateway.tables import grids
from gateway.tables.device_columns import (
    AS_NUMBER,
    HEX_COLUMNS,
    SPELLINGS,
    clean,
    column_names,
    require_eui,
)

_EUI = re.compile(r"([0-9a-f]{2}[ :-]?){8}", re.IGNORECASE)
_KEY = re.compile(r"[0-9a-f]{32}|([0-9a-f]{2}[ :-]){15}[0-9a-f]{2}", re.IGNORECASE)
_HEADER_WITHIN, _MOST_COLUMNS = 50, 500
_PROBLEMS_SHOWN = 20


class Row(Struct, frozen=True):
    number: int
    cells: dict[str, str]


def read(content: bytes, file: str, fixed: Mapping[str, str] = {}, partnumber: str | None = None) -> list[Row]:
    """`fixed` cells go into every row. `partnumber` is the model of rows that name none."""
    try:
        sheet = _Sheet(*_find_header(content), fixed, partnumber)
    except ValueError as error:
        raise UserError(f"{file}: {error}") from None
    rows = list(sheet.rows())
    if problems := sheet.problems:
        more = len(problems) - _PROBLEMS_SHOWN
        shown = problems[:_PROBLEMS_SHOWN] + [f"and {more} more"] * (more > 0)
        raise UserError("\n  ".join([f"{file}: nothing was imported", *shown]))
    return rows


def _find_header(content: bytes) -> tuple[grids.Grid, int]:
    """The row that names the most known columns, the id among them."""
    best, most, tables = None, 0.0, set()
    for number, grid in enumerate(grids.candidates(content), 1):
        for index, row in enumerate(grid[:_HEADER_WITHIN]):
            names = column_names([grids.cell_text(cell)[:100] for cell in row[:_MOST_COLUMNS]])
            known = len(SPELLINGS.keys() & names) + len(names) / 1000
            if "deviceid" in names and any(map(any, grid[index + 1 :])):
                tables.add(number)
            if "deviceid" in names and known > most:
                best, most = (grid, index), known
    if len(tables) > 1 and grids.is_workbook(content):
        sheets = " and ".join(map(str, sorted(tables)))
        raise ValueError(f"sheets {sheets} each hold a device table; join them into one, or hide the others")
    if best is None:
        raise ValueError("no header row has a column called deviceid or DEV EUI; add one above the devices")
    return best


class _Sheet:
    def __init__(self, grid: grids.Grid, header: int, fixed: Mapping[str, str], partnumber: str | None):
        grids.check_size(len(grid), len(grid) * len(grid[header]))
        self._headers = [grids.cell_text(cell) for cell in grid[header]]
        if sum(map(bool, self._headers)) > _MOST_COLUMNS:
            raise ValueError(f"a device table may have {_MOST_COLUMNS} columns")
        self._columns = column_names(self._headers)
        self._lines = list(enumerate(grid, 1))[header + 1 :]
        for at, column in enumerate(self._columns):  # whatever its header, a column of keys is never shown
            cells = (grids.cell_text(line[at]) for _, line in self._lines if len(line) > at)
            if column and column not in SPELLINGS and not is_secret(column) and any(map(_KEY.fullmatch, cells)):
                self._columns[at] = f"{column}_key"
        self._fixed, self._partnumber = fixed, partnumber
        self._id_at = self._columns.index("deviceid")
        ids = (grids.cell_text(line[self._id_at]) for _, line in self._lines if len(line) > self._id_at)
        self._has_euis = any(is_eui(normal_id(text)) for text in ids)
        self.problems: list[str] = []
        for column in filter(None, self._columns):
            if self._columns.count(column) > 1:
                raise ValueError(f"two columns mean {column}; rename or delete one")

    def rows(self) -> Iterator[Row]:
        seen: dict[tuple[str, str], Row] = {}
        for number, line in self._lines:
            texts = [grids.cell_text(cell) for cell in line]
            if not any(texts) or texts == self._headers or self._is_comment(texts):
                continue
            before = len(self.problems)
            row = Row(number, self._cells(number, line, texts))
            if len(self.problems) > before:
                continue
            deviceid = row.cells["deviceid"]
            for key in (("deviceid", deviceid), ("name", row.cells.get("name") or deviceid)):
                if (earlier := seen.setdefault(key, row)) is not row:
                    if earlier.cells != row.cells:
                        self._refuse(number, key[0], f"{key[1]} is also in row {earlier.number}; keep one")
                    break
            else:
                yield row

    def _is_comment(self, texts: list[str]) -> bool:
        return texts[0].startswith("#") and (self._id_at == 0 or not any(texts[self._id_at :][:1]))

    def _is_like_a_row(self, line: str) -> bool:
        separators = max(map(line.count, grids.SEPARATORS))
        return bool(_EUI.search(line)) if self._has_euis else separators >= len(self._columns) - 1

    def _cells(self, number: int, line: list[grids.Cell], texts: list[str]) -> dict[str, str]:
        if any(texts[len(self._columns) :]):
            self.problems.append(f"row {number}: more cells than the header; quote text that holds the separator")
            return {}
        cells = dict.fromkeys(filter(None, self._columns), "")
        for column, cell, text in zip(self._columns, line, texts, strict=False):
            try:
                if column in HEX_COLUMNS and isinstance(cell, float) and cell >= 1e15:
                    raise ValueError(AS_NUMBER)
                if any(map(self._is_like_a_row, text.splitlines()[1:])):
                    raise ValueError("the cell runs on over the next rows; close its quote")
                if column:
                    cells[column] = clean(column, text)
            except ValueError as error:
                self._refuse(number, column, str(error))
                cells.pop(column, None)
        cells |= self._fixed
        if "deviceid" in cells:
            self._check_id(number, cells)
        return cells

    def _check_id(self, number: int, cells: dict[str, str]) -> None:
        deviceid = cells["deviceid"]
        try:
            if not deviceid:
                raise ValueError("it is empty; fill it in, or delete the row")
            if (
                "eui" in self._headers[self._id_at].lower()
                or decoder_for(cells.get("partnumber") or self._partnumber)
                or (self._has_euis and deviceid.isdecimal() and not cells.get("partnumber"))
            ):
                require_eui(deviceid)
        except ValueError as error:
            self._refuse(number, "deviceid", str(error))

    def _refuse(self, number: int, column: str, cause: str) -> None:
        header = self._headers[self._columns.index(column)] if column in self._columns else column
        label = header if header == column else f"{header} ({column})"
        self.problems.append(f"row {number}, column {label}: {cause}")
