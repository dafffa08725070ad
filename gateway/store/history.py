"""Questions about stored readings, with history and the log's unfolded tail seen as one.

Ask them inside one `database.snapshot()`. A span runs from `start` up to but not at `end`.
"""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, Literal

from msgspec import Struct

from gateway.model import Device, Item, Value
from gateway.store.database import Database
from gateway.store.series import Row, Series
from gateway.store.tail import Tail
from gateway.times import END_OF_TIME

Point = tuple[int, Value]
Statistic = Literal["mean", "sum", "min", "max"]
Bucket = tuple[Any, ...]
"""Its start, how many numbers it holds, then each statistic that was asked for."""

_FUNCTIONS = {"count": "count", "mean": "avg", "sum": "total", "min": "min", "max": "max"}
_BLOCK, _READ_AHEAD = 2000, 20_000
_IN_SPAN = "FROM history WHERE series = ?1 AND time >= ?2 AND time < ?3"


class Sensor(Struct, frozen=True):
    series: int
    name: str
    is_text: bool  # going by its newest reading


class History:
    def __init__(self, db: Database, series: Series, tail: Tail) -> None:
        self._db, self._series, self._tail = db, series, tail

    def readings(
        self, start: int | None = None, end: int | None = None, device: Device | None = None, sensor: str | None = None
    ) -> Iterator[Item]:
        """`rows`, as tall readings."""
        rows = self.rows(self._series.matching(device, sensor), start, end)
        while block := list(islice(rows, 1000)):
            self._db.refresh()
            yield from self._series.tall(block)

    def rows(self, series: Sequence[int], start: int | None = None, end: int | None = None) -> Iterator[Row]:
        """Oldest first. It needs no snapshot, and no read stays open while they are taken."""
        start, end = -END_OF_TIME if start is None else start, END_OF_TIME if end is None else end
        with self._db.snapshot():
            tail = sorted(row for each in series for row in self._tail.of(each, start, end))
        if self._db.avoids_history:
            return iter(tail)
        size, columns = max(8, _READ_AHEAD // max(1, len(series))), "time, series, value, flags, channel"
        folded = (chain.from_iterable(self._blocks(columns, each, start, end, size, size)) for each in series)
        rows = iter(heapq.merge(tail, *folded))
        # What is folded meanwhile comes twice.
        return (next(same) for _, same in groupby(rows, itemgetter(0, 1))) if tail else rows

    def sensors(self, device: Device) -> list[Sensor]:
        """In the order in which they were first seen."""
        rows = self._db.execute("SELECT id, sensor FROM series WHERE device = ? ORDER BY id", [device.id]).fetchall()
        return [
            Sensor(series, name, any(isinstance(value, str) for _, value in self.latest(series)))
            for series, name in rows
        ]

    def units(self, series: int, start: int, end: int) -> list[str]:
        """More than one only if the unit changed within the span."""
        unit_of = dict(self._db.execute("SELECT id, unit FROM channels WHERE series = ? AND unit NOT NULL", [series]))
        if len(set(unit_of.values())) > 1:
            used = {id_ for (id_,) in self._db.execute(f"SELECT DISTINCT channel {_IN_SPAN}", (series, start, end))}
            used |= {row[4] for row in self._tail.of(series, start, end)}
            unit_of = {channel: unit for channel, unit in unit_of.items() if channel in used}
        return list(dict.fromkeys(unit_of.values()))

    def points(self, series: int, start: int, end: int) -> Iterator[Point]:
        """Oldest first, read as they are taken."""
        blocks = self._blocks("time, value", series, start, end, 1, _BLOCK)  # one may be all that is wanted
        folded = chain.from_iterable(blocks)
        tail = [(row[0], row[2]) for row in self._tail.of(series, start, end)]
        return iter(heapq.merge(folded, tail)) if tail else folded

    def latest(
        self, series: int, end: int = END_OF_TIME, amount: int = 1, equal_to: Value | None = None
    ) -> list[Point]:
        """The last few before `end`, oldest first."""
        sql = f"SELECT time, value {_IN_SPAN} AND (?4 IS NULL OR value = ?4) ORDER BY time DESC LIMIT ?5"
        folded = self._db.execute(sql, (series, -END_OF_TIME, end, equal_to, amount)).fetchall()
        tail = (
            (row[0], row[2]) for row in reversed(self._tail.of(series, -END_OF_TIME, end)) if equal_to in (None, row[2])
        )
        return sorted([*folded, *islice(tail, amount)])[-amount:]

    def buckets(
        self, series: int, start: int, end: int, width: int, statistics: Sequence[Statistic], origin: int = 0
    ) -> list[Bucket]:
        """Those that hold a number, oldest first. Each starts a whole number of widths from `origin`."""
        buckets = self._grouped(series, start, end, width, ("count", *statistics), origin)
        tail = (row for row in self._tail.of(series, start, end) if not isinstance(row[2], str))
        for time, rows in groupby(tail, lambda row: row[0] - (row[0] - origin) % width):
            at = bisect_left(buckets, (time,))
            is_there = at < len(buckets) and buckets[at][0] == time
            folded = buckets[at] if is_there else (time, 0, *[None] * len(statistics))
            buckets[at : at + is_there] = [_with_values(folded, statistics, [row[2] for row in rows])]
        return buckets

    def figures(
        self, series: int, start: int, end: int, width: int, statistic: Statistic | Literal["count"], origin: int = 0
    ) -> list[tuple[Any, ...]]:
        """`buckets` for one statistic, which comes last. It is quicker, as it counts only where the tail needs it."""
        tail = self._tail.of(series, start, end)
        cut = max(start, tail[0][0] - (tail[0][0] - origin) % width) if tail else end
        recent = self.buckets(series, cut, end, width, () if statistic == "count" else (statistic,), origin)
        return self._grouped(series, start, cut, width, (statistic,), origin) + recent

    def page(self, series: Iterable[int], start: int, end: int, limit: int, after_series: int = 0) -> list[Row]:
        """The first rows in order of time, then series. At `start` itself, it skips series up to `after_series`."""
        sql = f"SELECT time, series, value, flags, channel {_IN_SPAN} ORDER BY time LIMIT ?4"
        rows: list[Row] = []
        for each in series:
            span = each, start + (each <= after_series), end
            rows += [*self._db.execute(sql, (*span, limit)), *self._tail.of(*span)[:limit]]
            if len(rows) >= 2 * limit:
                rows = sorted(rows)[:limit]
                end = rows[-1][0] + 1
        return sorted(rows)[:limit]

    def _grouped(
        self, series: int, start: int, end: int, width: int, statistics: Sequence[str], origin: int
    ) -> list[tuple[Any, ...]]:
        origin = start - (start - origin) % width  # SQLite's division rounds towards zero
        columns = "".join(f", {_FUNCTIONS[each]}(value)" for each in statistics)
        numbers = f"{_IN_SPAN} AND value < ''"  # they sort before all text
        sql = f"SELECT time - (time - ?4) % ?5 {columns} {numbers} GROUP BY 1 ORDER BY 1"
        return self._db.execute(sql, (series, start, end, origin, width)).fetchall()

    def _blocks(self, columns: str, series: int, start: int, end: int, first: int, later: int) -> Iterator[list[Any]]:
        """A cursor that was left half read would keep the connection in the past."""
        sql, size = f"SELECT {columns} {_IN_SPAN} ORDER BY time LIMIT ?4", first
        while start < end:
            with self._db.using_history():
                block = self._db.execute(sql, (series, start, end, size)).fetchall()
            self._db.check_deadline()
            yield block
            start, size = block[-1][0] + 1 if len(block) == size else end, later


def _with_values(bucket: Bucket, statistics: Sequence[Statistic], values: list[Any]) -> Bucket:
    time, count, *figures = bucket
    total = count + len(values)

    def joined(statistic: Statistic, figure: Any) -> Any:
        if statistic == "mean":
            return sum(values, count and figure * count) / total
        return {"sum": sum, "min": min, "max": max}[statistic]([figure, *values] if count else values)  # type: ignore[operator]

    return time, total, *map(joined, statistics, figures)
