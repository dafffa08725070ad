"""The readings that are in the log but not yet in history. A writer's own are here from before their commit."""

from bisect import bisect_left, insort
from functools import cached_property
from typing import Any

from gateway.store import runs
from gateway.store.database import Database
from gateway.store.series import Row
from gateway.store.states import States


class Tail:
    _start: int

    def __init__(self, db: Database, meta: States[Any]) -> None:
        self._db, self._meta = db, meta
        self.clear()
        db.on_stale.append(self._look_again if db.is_read_only else self.clear)  # a writer may have rolled back

    @property
    def start(self) -> int:
        """The position up to which the log has been folded."""
        return self._meta.get("folded") or 0

    def start_at(self, position: int) -> None:
        self._meta.put("folded", position)
        self.clear()

    @cached_property
    def rows(self) -> list[Row]:
        """In the log's order. Between two folds it only grows, so only what is new is decoded."""
        with self._db.snapshot():
            if self._start != self.start:
                self.clear()
                self._start = self._position = self.start
            logged = self._db.execute("SELECT * FROM reading_log WHERE position > ?", [self._position])
            for position, run in logged.fetchall():
                self._rows += runs.decode(run)
                self._position = position
        return self._rows

    def of(self, series: int, start: int, end: int) -> list[Row]:
        """Oldest first. The index is made only when it is asked for, which new readings seldom do."""
        if news := self.rows[self._indexed :]:
            for row in news:
                insort(self._by_series.setdefault(row[1], []), row)
            self._indexed += len(news)
        rows = self._by_series.get(series, [])
        return rows[bisect_left(rows, (start,)) : bisect_left(rows, (end,))]

    def clear(self) -> None:
        self._rows: list[Row] = []
        self._by_series: dict[int, list[Row]] = {}
        self._start = self._position = self._indexed = 0
        self._look_again()

    def _look_again(self) -> None:
        self.__dict__.pop("rows", None)
