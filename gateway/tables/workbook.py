"""The process that reads a workbook from stdin, and prints its visible sheets as JSON, or why it cannot.

A small file can unpack to gigabytes, or span them with one stray cell, and calamine aborts when memory runs out.
"""

import io
import json
import resource
import sys
from collections.abc import Iterator

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from gateway.tables.grids import TOO_LARGE, Grid, check_size

_LIMITS = {resource.RLIMIT_DATA: 256 * 1024 * 1024, resource.RLIMIT_CPU: 10, resource.RLIMIT_CORE: 0}


def _sheets(content: bytes) -> Iterator[Grid]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    for name in [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        last_row, last_column = sheet.end or (0, 0)
        check_size(last_row + 1, (last_row + 1) * (last_column + 1))
        rows = sheet.to_python(skip_empty_area=False)
        yield [[float(c) if type(c) in (int, float) else str(c) for c in row] for row in rows]  # type: ignore[arg-type]


if __name__ == "__main__":
    for kind, most in _LIMITS.items():
        resource.setrlimit(kind, (most, most))
    try:
        print(json.dumps(list(_sheets(sys.stdin.buffer.read()))))
    except (CalamineError, ValueError) as error:
        is_large = isinstance(error, ValueError) or "limit exceeded" in str(error)
        print(TOO_LARGE if is_large else f"{error}; save it again as xlsx or CSV", end="")
        sys.exit(1)
