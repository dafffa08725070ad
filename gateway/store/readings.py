"""Stores readings, in a log for upstreams and in history for readers.

A commit only appends to the log, which costs one page. History is clustered by series, so adding to it costs a
page for each: the log's tail is therefore folded into it in bulk. A table of many rows goes into both at once.
A series has one reading at any one time.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, compress
from operator import itemgetter
from typing import Any

import msgspec

from gateway.model import CORRECTED, Fitting, Item, Measurement, Value
from gateway.store import runs
from gateway.store.database import Database
from gateway.store.series import Row, Series
from gateway.store.states import States
from gateway.store.tail import Tail
from gateway.tables.logger.table import Column, Table
from gateway.times import END_OF_TIME

FOLD_AT = 20_000  # readings in the tail, which every process holds in memory
_WORTH_A_PAGE = 16  # a fold writes a page for each series, so a large site waits a while for this many in each
_TRIM_ROWS = 2000
_INSERT = "INSERT OR FAIL INTO history (series, flags, channel, time, value) VALUES (?1, ?2, ?3, ?4, ?5)"
_INSERTS = {count: _INSERT + ", (?1, ?2, ?3, ?, ?)" * (count - 1) for count in (512, 64, 8, 1)}
"""By the readings that they take. Many in one statement halve the cost of each."""
_FOLD = "INSERT OR IGNORE INTO history (time, series, value, flags, channel) VALUES (?, ?, ?, ?, ?)"
_FOLD_BLOCK = 100


class Readings:
    def __init__(self, db: Database, meta: States[Any], series: Series, tail: Tail) -> None:
        self._db, self._meta, self._series, self._tail = db, meta, series, tail
        self._unwritten: list[Row] = []
        self._newest: dict[int, int] = {}  # by series: none of its readings is later
        self.is_awaited = True
        """A writer that knows that there is no upstream may say so: its tables are then only counted in the log."""
        db.before_commit.insert(0, self._write)  # first, since a fold changes `meta`
        db.on_stale.append(self._forget)

    def add(self, fitting: Fitting, time: int, measurements: Iterable[Measurement], flags: int = 0) -> dict[int, Value]:
        """Stores each, unless its series has a reading at that time. Returns those values, by the place in the list."""
        ids, newest, tail, found = self._series.ids, self._newest, self._tail.rows, {}
        for at, each in enumerate(measurements):
            series, channel = ids[fitting.id, each.sensor, each.unit]
            if time > (newest.get(series) or self._find_newest(series)):
                newest[series] = time
            elif (value := self._value_at(series, time)) is not None:
                found[at] = value
                continue
            tail.append(row := (time, series, each.value, each.flags | flags, channel))
            self._unwritten.append(row)
        return found

    def _find_newest(self, series: int) -> int:
        folded = self._ask_history("SELECT max(time) FROM history WHERE series = ?", series)
        unfolded = [row[0] for row in self._tail.of(series, -END_OF_TIME, END_OF_TIME)[-1:]]
        self._newest[series] = newest = max([-END_OF_TIME if folded is None else int(folded), *unfolded])
        return newest

    def _value_at(self, series: int, time: int) -> Value | None:
        for row in self._tail.of(series, time, time + 1):
            return row[2]
        return self._ask_history("SELECT value FROM history WHERE series = ? AND time = ?", series, time)

    def _ask_history(self, sql: str, *parameters: int) -> Value | None:
        with self._db.using_history():
            return None if self._db.avoids_history else self._db.value(sql, *parameters)

    def add_table(self, fitting: Fitting, table: Table, flags: int, *, replace: bool) -> list[dict[int, Value]]:
        """`add` for rows whose times rise. Returns, for each column, the values that were there, by their time.

        With `replace`, one that differs is overwritten, and logged again as corrected.
        """
        self.fold()
        found, logged = [], []
        for column in table.columns:
            stored: dict[int, Value] = {}
            if column.count():
                series, channel = self._series.ids[fitting.id, column.sensor, column.unit]
                with self._db.using_history():
                    stored, new = self._add_column((series, flags, channel), table.times, column, replace)
                logged.append(((series, flags, channel), new))
            found.append(stored)
        if self.is_awaited:
            for at in range(0, len(logged), runs.LENGTH):
                self._append(runs.of_columns(table.times, logged[at : at + runs.LENGTH]))
        else:
            self._append([(sum(column.count() for _, column in logged), runs.EMPTY)])
        self._tail.start_at(self.head())
        return found

    def _add_column(
        self, key: runs.Key, times: Sequence[int], column: Column, replace: bool
    ) -> tuple[dict[int, Value], Column]:
        """Returns what was stored before, and the column without that."""
        series, flags, channel = key
        if stored := self._stored(series, _filled(times, column)[0]):
            pairs = list(zip(times, column.values, strict=True))
            if replace:
                changed = ((t, v) for t, v in pairs if v is not None and stored.get(t, v) != v)
                rows = [(time, series, value, flags | CORRECTED, channel) for time, value in changed]
                sql = "UPDATE history SET (value, flags, channel) = (?3, ?4, ?5) WHERE time = ?1 AND series = ?2"
                self._db.executemany(sql, rows)
                self._append(runs.of_rows(rows))
            column = Column(column.sensor, column.unit, [None if time in stored else value for time, value in pairs])
        self._insert(list(key), *_filled(times, column))
        return stored, column

    def _stored(self, series: int, times: Sequence[int]) -> dict[int, Value]:
        sql = "SELECT time, value FROM history WHERE series = ? AND time"
        if self._db.value(f"{sql} BETWEEN ? AND ? LIMIT 1", series, times[0], times[-1]) is None:
            return {}
        wanted = msgspec.json.encode(times).decode()
        return dict(self._db.execute(f"{sql} IN (SELECT value FROM json_each(?))", (series, wanted)))

    def _insert(self, shared: list[int], times: Sequence[int], values: Sequence[Value]) -> None:
        done = 0
        for count, sql in _INSERTS.items():
            while (end := done + count) <= len(times):
                parameters: list[Any] = shared + [None] * (2 * count)
                parameters[3::2], parameters[4::2] = times[done:end], values[done:end]
                self._db.execute(sql, parameters)
                done = end

    def take_back(self, fitting: Fitting, since: int, until: int = END_OF_TIME) -> list[Item]:
        """Removes from history what a box measured after it had come off its device, and returns it."""
        self.fold()
        rows = self._db.execute(
            """DELETE FROM history WHERE (series, channel) IN (SELECT series, id FROM channels WHERE fitting = ?)
               AND time >= ? AND time < ? RETURNING time, series, value, flags, channel""",
            (fitting.id, since, until),
        )
        return self._series.tall(sorted(rows))

    def head(self) -> int:
        return self._db.value("SELECT max(position) FROM reading_log") or 0

    def count_after(self, position: int) -> int:
        return self.head() - position - sum(end - start for start, end in self._leaps() if end > position)

    def after(self, position: int, limit: int) -> tuple[list[Item], int]:
        sql = "SELECT position, readings FROM reading_log WHERE position > ? AND position <= ?"
        readings: list[Item] = []
        with self._db.snapshot():
            for start, end in self._leaps():
                position = end if position == start else position
            for last, run in self._db.execute(sql, (position, position + max(limit, runs.LENGTH))).fetchall():
                rows = runs.decode(run)
                readings += self._series.tall(rows, first_seq=last - len(rows) + 1)
                position = last
        return readings, position

    def fold(self) -> None:
        """Afterwards history holds every reading, and may be changed directly."""
        self._write()
        self._fold()
        self._newest.clear()

    def leap_to(self, position: int) -> None:
        """The positions in between are never used."""
        self.fold()
        self._meta.put("leaps", [*self._leaps(), (self.head(), position)])
        self._tail.start_at(self._append([(position - self.head(), runs.EMPTY)]))

    def _leaps(self) -> list[tuple[int, int]]:
        return self._meta.get("leaps") or []

    def trim(self, delivered: int | None) -> None:
        """The newest row always stays, so that positions go on from it."""
        limit = min(self._tail.start, self.head() - 1, self.head() if delivered is None else delivered)
        sql = f"SELECT position FROM reading_log WHERE position <= ? LIMIT {_TRIM_ROWS}"
        if self._db.value(f"SELECT EXISTS ({sql})", limit):
            with self._db.transaction():
                self._db.execute(f"DELETE FROM reading_log WHERE position IN ({sql})", [limit])

    def _write(self) -> None:
        rows, self._unwritten = self._unwritten, []
        if rows:
            length = self._append(runs.of_rows(rows)) - self._tail.start
            is_due = length >= FOLD_AT and length >= min(_WORTH_A_PAGE * self._series.count(), 3 * FOLD_AT)
            if is_due and not self._db.avoids_history:
                self._fold()

    def _append(self, encoded: Iterable[tuple[int, bytes]]) -> int:
        """Takes each run with its length, and returns the log's new head."""
        head = self.head()
        self._db.executemany(
            "INSERT INTO reading_log VALUES (?, ?)", [(head := head + n, run) for n, run in encoded if n]
        )
        return head

    def _fold(self) -> None:
        rows = sorted(self._tail.rows, key=itemgetter(1))
        whole = len(rows) - len(rows) % _FOLD_BLOCK
        blocks = (list(chain(*rows[at : at + _FOLD_BLOCK])) for at in range(0, whole, _FOLD_BLOCK))
        with self._db.using_history():
            self._db.executemany(_FOLD + ", (?, ?, ?, ?, ?)" * (_FOLD_BLOCK - 1), blocks)
            self._db.executemany(_FOLD, rows[whole:])
        self._tail.start_at(self.head())

    def _forget(self) -> None:
        self._unwritten.clear()
        self._newest.clear()


def _filled(times: Sequence[int], column: Column) -> tuple[Sequence[int], Sequence[Any]]:
    if column.full:
        return times, column.values
    wanted = [value is not None for value in column.values]
    return list(compress(times, wanted)), list(compress(column.values, wanted))
