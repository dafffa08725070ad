"""Cuts lines into records of cells. A quoted cell may hold line breaks, but a stray quote spoils one line only."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, repeat

from msgspec import Struct

MAX_RECORD_LINES = 200

Cells = Sequence[Sequence[str]]
"""By column."""


class Records(Struct):
    cells: list[list[str]]
    starts: Sequence[int]  # each record's first line, and then the first line that was not used
    broken: dict[int, str] = {}  # why a record has no cells


class Cutter:
    def __init__(self, separator: str, quote: str) -> None:
        self._separator, self._quote = separator, quote

    def _reader(self, lines: Iterable[str], *, strict: bool) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self._separator,
            quotechar=self._quote or None,
            quoting=csv.QUOTE_MINIMAL if self._quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )

    def plain_columns(self, lines: Sequence[str], width: int) -> Cells | None:
        """One split for all the lines, if each has `width` cells and there is nothing to unquote or to trim."""
        separator = self._separator
        if separator == " " or set(map(str.count, lines, repeat(separator))) != {width - 1}:
            return None
        text = separator.join(map(str.rstrip, lines, repeat("\r")))
        if "\r" in text or (self._quote and self._quote in text) or f"{separator} " in f"{separator}{text}":
            return None
        cells = text.split(separator)
        return [cells[at::width] for at in range(width)]

    def cut(self, lines: Sequence[str], may_go_on: Callable[[Sequence[str]], bool] = lambda _: False) -> Records:
        """`may_go_on` is asked about the last lines, if a quote opens in the first of them and does not close."""
        try:
            if len(cells := list(self._reader(lines, strict=True))) == len(lines):
                return Records(cells, range(len(lines) + 1))
        except csv.Error:
            pass
        cells, starts, broken = [], [0], {}
        while (at := starts[-1]) < len(lines):
            taken: list[str] = []
            try:
                cells.append(next(self._reader(_noted(lines[at : at + MAX_RECORD_LINES], taken), strict=True)))
                starts.append(at + len(taken))
            except csv.Error as error:
                if "end of data" in str(error) and at + len(taken) == len(lines) and may_go_on(taken):
                    break
                if not (alone := self._alone(lines[at])):
                    broken[len(cells)] = "a quote is not closed" if self._quote in lines[at] else "the line is damaged"
                cells.append(alone)
                starts.append(at + 1)
        return Records(cells, starts, broken)

    def _alone(self, line: str) -> list[str]:
        """Forgives text after a closing quote, and nothing else."""
        try:
            first, *others = islice(self._reader([line, ""], strict=False), 2)
        except csv.Error:
            return []
        return first if others else []


def _noted(lines: Sequence[str], taken: list[str]) -> Iterator[str]:
    for line in lines:
        taken.append(line)
        yield line + "\n"
