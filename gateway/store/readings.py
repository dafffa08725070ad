"""Readings, in a log for upstreams and in history for readers, who see both as one.

A commit only appends to the log, which costs one page. History is clustered by series, so adding to it costs a
page for each: the log's tail is therefore folded into it in bulk. A series has one reading at any one time.
"""

import heapq
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

import msgspec

from gateway.model import Device, Fitting, Item, Measurement, Value
from gateway.store.database import Database
from gateway.store.devices import Devices
from gateway.store.series import Row, Series
from gateway.store.states import States
from gateway.times import END_OF_TIME

FOLD_AT = 20_000  # readings in the tail, which every writer holds in memory
_RUN = 100  # readings in a row of the log, so that it fits a page
_TRIM_ROWS = 2000
_READ_AHEAD = 20_000
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Row]).decode


class Readings:
    def __init__(self, db: Database, meta: States[Any], devices: Devices, site: str) -> None:
        self._db, self._meta = db, meta
        self.series = Series(db, devices, site)
        self._unwritten: list[Row] = []
        self._tail: dict[tuple[int, int], Row] | None = None
        self._newest_folded: dict[int, int] = {}
        db.before_commit.insert(0, self._write)  # first, since a fold changes `meta`
        db.on_stale.append(self._forget)

    def add(self, fitting: Fitting, time: int, measurement: Measurement, flags: int = 0) -> Value | None:
        """Stores a reading, unless its series has one at that time: then that one's value is returned."""
        series, channel = self.series.ids(fitting, measurement.sensor, measurement.unit)
        tail = self._tail if self._tail is not None else self._load_tail()
        if row := tail.get((time, series)):
            return row[2]
        if time <= (self._newest_folded.get(series) or self._load_newest(series)):
            value: Value | None = self._db.value(
                "SELECT value FROM history WHERE series = ? AND time = ?", series, time
            )
            if value is not None:
                return value
        tail[time, series] = row = (time, series, measurement.value, measurement.flags | flags, channel)
        self._unwritten.append(row)
        return None

    def between(
        self,
        start: int | None = None,
        end: int | None = None,
        device: Device | None = None,
        sensor: str | None = None,
    ) -> Iterator[Item]:
        """Tall readings from `start` up to but not at `end`, oldest first. No read stays open meanwhile."""
        start, end = -END_OF_TIME if start is None else start, END_OF_TIME if end is None else end
        with self._db.snapshot():
            series = self.series.matching(device, sensor)
            wanted = set(series)
            tail = sorted(row for row in self.unfolded() if row[1] in wanted and start <= row[0] < end)
        page = max(8, _READ_AHEAD // max(1, len(series)))
        merged = heapq.merge(tail, *(self._history(each, start, end, page) for each in series))
        rows = (row for row, _ in groupby(merged))  # what is folded meanwhile comes twice
        while block := list(islice(rows, 1000)):
            self._db.refresh()
            yield from self.series.tall(block)

    def take_back(self, fitting: Fitting, since: int) -> list[Item]:
        """Removes from history what a box measured after it had come off its device, and returns it."""
        self._write()
        self._fold()
        rows = self._db.execute(
            """DELETE FROM history WHERE (series, channel) IN (SELECT series, id FROM channels WHERE fitting = ?)
               AND time >= ? RETURNING time, series, value, flags, channel""",
            (fitting.id, since),
        )
        return self.series.tall(sorted(rows))

    def head(self) -> int:
        return self._db.value("SELECT max(position) FROM reading_log") or 0

    def count_after(self, position: int) -> int:
        return self.head() - position

    def after(self, position: int, limit: int) -> tuple[list[Item], int]:
        sql = "SELECT position, readings FROM reading_log WHERE position > ? AND position <= ?"
        readings: list[Item] = []
        with self._db.snapshot():
            for last, run in self._db.execute(sql, (position, position + max(limit, _RUN))).fetchall():
                rows = _decode(run)
                readings += self.series.tall(rows, first_seq=last - len(rows) + 1)
                position = last
        return readings, position

    def trim(self, delivered: int | None) -> None:
        """The newest row always stays, so that positions go on from it."""
        limit = min(self._folded(), self.head() - 1, END_OF_TIME if delivered is None else delivered)
        sql = f"SELECT position FROM reading_log WHERE position <= ? LIMIT {_TRIM_ROWS}"
        if self._db.value(f"SELECT EXISTS ({sql})", limit):
            with self._db.transaction():
                self._db.execute(f"DELETE FROM reading_log WHERE position IN ({sql})", [limit])

    def _history(self, series: int, start: int, end: int, page: int) -> Iterator[Row]:
        sql = """SELECT time, series, value, flags, channel FROM history
                 WHERE series = ? AND time >= ? AND time < ? ORDER BY time LIMIT ?"""
        while rows := self._db.execute(sql, (series, start, end, page)).fetchall():
            yield from rows
            start = rows[-1][0] + 1 if len(rows) == page else end

    def _folded(self) -> int:
        return self._meta.get("folded") or 0

    def unfolded(self) -> list[Row]:
        """What readers must add to history, in the same snapshot."""
        runs = self._db.execute("SELECT readings FROM reading_log WHERE position > ?", [self._folded()])
        return [row for (run,) in runs for row in _decode(run)]

    def _load_tail(self) -> dict[tuple[int, int], Row]:
        self._tail = {row[:2]: row for row in self.unfolded()}
        return self._tail

    def _load_newest(self, series: int) -> int:
        newest = self._db.value("SELECT max(time) FROM history WHERE series = ?", series)
        self._newest_folded[series] = -END_OF_TIME if newest is None else newest
        return self._newest_folded[series]

    def _write(self) -> None:
        if not (rows := self._unwritten):
            return
        head, self._unwritten = self.head(), []
        runs = [(head + min(at + _RUN, len(rows)), _encode(rows[at : at + _RUN])) for at in range(0, len(rows), _RUN)]
        self._db.executemany("INSERT INTO reading_log VALUES (?, ?)", runs)
        if head + len(rows) - self._folded() >= FOLD_AT:
            self._fold()

    def _fold(self) -> None:
        rows = sorted((self._tail or self._load_tail()).values(), key=lambda row: row[1])
        self._db.executemany("INSERT INTO history (time, series, value, flags, channel) VALUES (?, ?, ?, ?, ?)", rows)
        self._meta.put("folded", self.head())
        self._tail = {}
        self._newest_folded.clear()

    def _forget(self) -> None:
        self._unwritten, self._tail = [], None
        self._newest_folded.clear()
