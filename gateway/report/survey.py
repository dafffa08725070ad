"""One pass over a sensor's readings, which finds its days' figures, excursions and gaps, and thins it for a chart.

It holds one block of readings at a time. A reading flagged `suspect` is counted, and otherwise left out.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import Any, Literal

from msgspec import Struct

from gateway.config import Config
from gateway.model import BACKFILL, CLOCK, SUSPECT
from gateway.report.subjects import Band, Subject, bands, blocks, longest_silence_since
from gateway.ruling import limits_of
from gateway.ruling.plans import Plans
from gateway.store import Store
from gateway.store.alerts import Alert
from gateway.store.limits import Limit

Reading = tuple[int, int, Any, int, int]
"""A stored row whose value is a number."""
Ending = Literal["recovered", "unknown", "continues", "limit changed"]
_value = itemgetter(2)


class Span(Struct):
    start: int
    end: int
    alerts: list[Alert] = []

    @property
    def length(self) -> int:
        return self.end - self.start


class Excursion(Span, kw_only=True):
    """It ends at the first reading back within the limit. Where none was seen, `end` is the last one outside."""

    limit: Limit
    peak: Reading
    flags: int  # of any of its readings
    is_start_known: bool
    ending: Ending = "continues"

    @property
    def is_low(self) -> bool:
        return self.limit.below is not None

    @property
    def is_whole(self) -> bool:
        """Otherwise its length is only the least that it can be."""
        return self.is_start_known and self.ending == "recovered"


class Figures(Span, kw_only=True):
    lowest: Reading | None = None
    highest: Reading | None = None
    total: float = 0
    count: int = 0
    backfilled: int = 0
    doubtful: int = 0  # flagged `clock`
    suspect: int = 0
    in_gaps: int = 0
    outside: int = 0
    is_outside_longer: bool = False  # it may be: an excursion's end was not seen
    bands: list[Band] = []

    @property
    def mean(self) -> float | None:
        return self.total / self.count if self.count else None

    @property
    def coverage(self) -> float:
        """In percent, and never rounded up to 100."""
        return (self.length - self.in_gaps) * 1000 // self.length / 10 if self.count else 0

    def add(self, rows: Sequence[Reading]) -> None:
        if flagged := [row[3] for row in rows if row[3]]:
            self.backfilled += sum(flags & (BACKFILL | SUSPECT) == BACKFILL for flags in flagged)
            self.doubtful += sum(flags & (CLOCK | SUSPECT) == CLOCK for flags in flagged)
            self.suspect += sum(bool(flags & SUSPECT) for flags in flagged)
            rows = [row for row in rows if not row[3] & SUSPECT]
        if rows:
            self.total, self.count = self.total + sum(map(_value, rows)), self.count + len(rows)
            self.lowest = min([self.lowest or rows[0], *rows], key=_value)
            self.highest = max([self.highest or rows[0], *rows], key=_value)


class Survey:
    def __init__(
        self, store: Store, config: Config, subject: Subject, edges: Sequence[int], buckets: int, now: int
    ) -> None:
        """`edges` are where the days begin, and where the last one ends."""
        self.subject, self.start, self.end = subject, edges[0], edges[-1]
        device, start, end = subject.device, self.start, self.end
        self.longest_silence = longest_silence_since(store, Plans(config, store.site).of(device), subject, start, end)
        self.bands = bands(limits_of(store, config, device, start, end), subject.sensor, start, end)
        self.has_limits = any(band.low or band.high for band in self.bands)
        self.swaps = [each for each in store.devices.fittings_of(device) if start <= (each.since or end) < end]
        self.whole, self.days = Figures(start, end), [Figures(*each) for each in pairwise(edges)]
        self.excursions: list[Excursion] = []
        self.gaps: list[Span] = []
        self.backfills: list[Span] = []
        self.other_alerts: list[Span] = []  # with no excursion or gap to show, as once a gap is back-filled
        self.thinning = Thinning(start, end, buckets)
        self._last: Reading | None = None
        self._open: Excursion | None = None
        earlier = store.history.latest(subject.series, start - self.longest_silence) if subject.series else []
        self._silent_since = earlier[0][0] if earlier else start
        self._read(store, edges, now)
        self._tally(edges)
        self._attach(store.alerts.of_device(device, start, end))

    def _read(self, store: Store, edges: Sequence[int], now: int) -> None:
        """The readings just outside the span tell whether it begins or ends in a gap or an excursion."""
        subject, reach = self.subject, self.longest_silence
        for rows in blocks(store, subject, self.start - reach, self.start):
            self._last = next(reversed(_sound(rows)), self._last)
        if (last := self._last) and (limit := self.bands[0].broken_by(last[2])) and (limit.since or 0) <= last[0]:
            self._begin(self.start, last, limit, is_start_known=False)
        band_edges = [self.start, *(band.until for band in self.bands)]
        for rows in blocks(store, subject, self.start, self.end):
            self.whole.add(rows)
            for at, piece in _pieces(rows, edges):
                self.days[at].add(piece)
            self.thinning.add(sound := _sound(rows))
            for at, piece in _pieces(sound, band_edges):
                self._follow(piece, self.bands[at])
        after = (row for rows in blocks(store, subject, self.end, self.end + reach) for row in _sound(rows))
        self._finish(next(after, None), now)
        self.excursions = [each for each in self.excursions if each.length or each.peak[0] >= self.start]

    def _follow(self, rows: Sequence[Reading], band: Band) -> None:
        reach, last, broken_by = self.longest_silence, self._last, band.broken_by
        for row in rows:
            time, _, value, flags, _ = row
            if is_after_gap := time - (last[0] if last else self._silent_since) > reach:
                self._note_gap(last, time)
            if flags & BACKFILL:
                if is_after_gap or not (self.backfills and last and last[3] & BACKFILL):
                    self.backfills.append(Span(time, time))
                self.backfills[-1].end = time
            if (limit := broken_by(value)) or self._open:
                self._step(row, limit, None if is_after_gap else last, band)
            last = row
        self._last = last

    def _step(self, row: Reading, limit: Limit | None, before: Reading | None, band: Band) -> None:
        """`before` is the previous reading, unless a gap lies between."""
        if (excursion := self._open) and limit and _is_same_level(excursion.limit, limit):
            if excursion.peak[0] < self.start:  # it only stood in, for want of a reading in the period
                excursion.peak, excursion.flags = row, 0
            excursion.end, excursion.flags = row[0], excursion.flags | row[3]
            excursion.peak = (min if excursion.is_low else max)(excursion.peak, row, key=_value)
            return
        if excursion and before:
            if not band.has_level_of(excursion.limit):
                excursion.end, excursion.ending = band.since, "limit changed"
            elif before[4] == row[4]:
                excursion.end, excursion.ending = row[0], "recovered"
            else:  # another box took over, so nothing saw it come back
                excursion.ending = "unknown"
        self._open = None
        if limit:
            is_known = before is not None and band.broken_by(before[2]) != limit
            start = max(band.since, before[0]) if before and not is_known else row[0]  # a new limit found it outside
            self._begin(start, row, limit, is_start_known=is_known)

    def _begin(self, start: int, row: Reading, limit: Limit, *, is_start_known: bool) -> None:
        end = max(start, row[0])
        self._open = Excursion(start, end, limit=limit, peak=row, flags=row[3], is_start_known=is_start_known)
        self.excursions.append(self._open)

    def _note_gap(self, last: Reading | None, until: int) -> None:
        gap = Span(max(last[0], self.start) if last else self.start, min(until, self.end))
        if gap.length:
            self.gaps.append(gap)
        if self._open:
            self._open.ending, self._open = "unknown", None

    def _finish(self, following: Reading | None, now: int) -> None:
        last, until = self._last, following[0] if following else now
        if not last or until - last[0] > self.longest_silence:
            self._note_gap(last, until)
        elif self._open and following and following[4] == last[4] and self.bands[-1].has_level_of(self._open.limit):
            self._open.end = self.end

    def _tally(self, edges: Sequence[int]) -> None:
        self.whole.in_gaps = sum(each.length for each in self.gaps)
        self.whole.outside = sum(each.length for each in self.excursions)
        self.whole.is_outside_longer = any(each.ending == "unknown" for each in self.excursions)
        self.whole.bands = self.bands
        for gap in self.gaps:
            for at, length in _shares(gap.start, gap.end, edges):
                self.days[at].in_gaps += length
        for excursion in self.excursions:
            for at, length in _shares(excursion.start, excursion.end, edges):
                self.days[at].outside += length
            if excursion.ending == "unknown":
                self.days[bisect_right(edges, excursion.end) - 1].is_outside_longer = True
        for band in self.bands:
            for at, _ in _shares(band.since, band.until, edges):
                if not (held := self.days[at].bands) or held[-1].levels != band.levels:
                    held.append(band)

    def _attach(self, alerts: list[Alert]) -> None:
        """An alert belongs to the excursions of its own sensor and side, and one without a limit to the gaps."""
        for alert in alerts:
            breach, until = alert.breach, self.end if alert.closed is None else alert.closed
            if breach and breach.sensor != self.subject.sensor:
                continue
            spans: Sequence[Span] = self.excursions if breach else self.gaps
            first = bisect_left(spans, alert.since, key=lambda span: span.end)
            touched = [
                span
                for span in spans[first : bisect_right(spans, until, key=lambda span: span.start)]
                if not breach or (isinstance(span, Excursion) and span.is_low == breach.low)
            ]
            for span in touched:
                span.alerts.append(alert)
            if not touched and until > self.start:
                self.other_alerts.append(Span(max(alert.since, self.start), min(until, self.end), [alert]))


class Thinning:
    """Keeps the lowest and the highest reading of each bucket, so that no peak is lost."""

    def __init__(self, start: int, end: int, buckets: int) -> None:
        self.width = max(1, -((start - end) // buckets))
        self._edges = range(start, end + self.width, self.width)
        self._extremes: dict[int, tuple[Reading, Reading]] = {}

    def add(self, rows: Sequence[Reading]) -> None:
        for at, piece in _pieces(rows, self._edges):
            piece = [*self._extremes.get(at, ()), *piece]
            self._extremes[at] = min(piece, key=_value), max(piece, key=_value)

    def points(self) -> list[Reading]:
        return [row for pair in self._extremes.values() for row in sorted(set(pair))]


def _is_same_level(one: Limit, other: Limit) -> bool:
    return (one.above, one.below) == (other.above, other.below)


def _sound(rows: Sequence[Reading]) -> list[Reading]:
    return [row for row in rows if not row[3] & SUSPECT]


def _pieces(rows: Sequence[Reading], edges: Sequence[int]) -> Iterator[tuple[int, Sequence[Reading]]]:
    """Cuts the rows at the edges, and gives each piece with the index of the edge before it."""
    first = 0
    while first < len(rows):
        at = bisect_right(edges, rows[first][0])
        stop = bisect_left(rows, (edges[at],), first)
        yield at - 1, rows[first:stop]
        first = stop


def _shares(start: int, end: int, edges: Sequence[int]) -> Iterator[tuple[int, int]]:
    """How much of a span falls on each day."""
    for at in range(bisect_right(edges, start) - 1, bisect_left(edges, end)):
        yield at, min(end, edges[at + 1]) - max(start, edges[at])
