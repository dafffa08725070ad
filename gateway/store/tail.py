"""The readings that are in the log but not yet in history, by series, for readers.

Between two folds the log only grows, so only what is new is decoded.
"""

from bisect import bisect_left
from typing import Any

from gateway.store import runs
from gateway.store.database import Database
from gateway.store.series import Row
from gateway.store.states import States


class Tail:
    def __init__(self, db: Database, meta: States[Any]) -> None:
        self._db, self._meta = db, meta
        self._by_series: dict[int, list[Row]] = {}
        self._folded = self._position = 0
        if not db.is_read_only:
            db.on_stale.append(self._forget)  # a writer may have seen rows that it then rolled back

    def of(self, series: int, start: int, end: int) -> list[Row]:
        """Oldest first."""
        self._catch_up()
        rows = self._by_series.get(series, [])
        return rows[bisect_left(rows, (start,)) : bisect_left(rows, (end,))]

    def _catch_up(self) -> None:
        if (folded := self._meta.get("folded") or 0) != self._folded:
            self._forget(folded)
        logged = self._db.execute("SELECT position, readings FROM reading_log WHERE position > ?", [self._position])
        grown = set()
        for position, run in logged.fetchall():
            self._position = position
            for row in runs.decode(run):
                self._by_series.setdefault(row[1], []).append(row)
                grown.add(row[1])
        for series in grown:
            self._by_series[series].sort()

    def _forget(self, folded: int = 0) -> None:
        self._by_series.clear()
        self._folded = self._position = folded
