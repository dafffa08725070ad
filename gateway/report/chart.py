"""Where a chart's marks go. `templates/parts.html` draws them.

Places are percentages of the plot, so one SVG fits a phone, a wall and a sheet of paper, and its text never shrinks.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from datetime import date, timedelta, tzinfo
from itertools import pairwise

from gateway.model import CLOCK
from gateway.report import words
from gateway.report.calendar import local, midnight
from gateway.report.subjects import Band
from gateway.report.survey import Reading, Span, Survey
from gateway.times import DAY, HOUR, MINUTE

_MOST_TICKS = 8
_NARROWEST = 0.15  # so that a minute still shows among years


class Plot:
    """A line and its limits, which is all that a sparkline has."""

    def __init__(
        self, start: int, end: int, points: Sequence[Reading], gaps: Sequence[Span], bands: Sequence[Band]
    ) -> None:
        self._start, self._end = start, end
        levels = [(band, each) for band in bands for each in (band.low, band.high) if each]
        values = [row[2] for row in points] + [each.above or each.below or 0 for _, each in levels] or [0]
        low, high = min(values), max(values)
        margin = (high / 12 - low / 12) or abs(high) / 20 or 1
        self.bottom, self.top = float(low - margin), float(high + margin)
        self.limits = [
            (self.x(band.since), self.x(band.until), self.y(each.above or each.below or 0), each)
            for band, each in levels
        ]
        self.line = "".join(self._path(points, [gap.start for gap in gaps]))

    def x(self, time: int) -> float:
        return round(100 * (time - self._start) / (self._end - self._start), 2)

    def y(self, value: float) -> float:
        return round(100 * (self.top - value) / (self.top - self.bottom), 1)

    def _path(self, points: Sequence[Reading], breaks: list[int]) -> Iterable[str]:
        """A stretch begins with a line of no length, which draws a lone reading as a dot."""
        stretch = None
        for time, _, value, *_ in points:
            is_new, stretch = stretch != (now := bisect_left(breaks, time)), now
            yield f"M{self.x(time):g} {self.y(value):g}h0" if is_new else f"L{self.x(time):g} {self.y(value):g}"


class Chart(Plot):
    def __init__(self, survey: Survey, zone: tzinfo | None) -> None:
        self._survey, self._zone, self._points = survey, zone, survey.thinning.points()
        wide_gaps = [gap for gap in survey.gaps if gap.length >= survey.thinning.width]
        super().__init__(survey.start, survey.end, self._points, wide_gaps, survey.bands)
        self.gaps = [(left, round(right - left, 2)) for left, right in self._merged(survey.gaps)]
        self.excursions, self.backfills = self._boxes(survey.excursions), self._boxes(survey.backfills)
        self.doubtful = self._boxes(Span(row[0], row[0]) for row in self._points if row[3] & CLOCK)
        self.swaps = [self.x(each.since or 0) for each in survey.swaps]
        self.y_ticks = [(self.y(each), words.quantity(each, places=6)) for each in _round_values(self.bottom, self.top)]
        self.x_ticks = [(self.x(time), text) for time, text in _round_times(survey.start, survey.end, zone)]

    def readouts(self) -> list[tuple[float, float, str]]:
        """What the pointer shows at each point."""
        unit, zone = self._survey.subject.unit, self._zone
        return [
            (
                self.x(time),
                self.y(value),
                " · ".join([words.quantity(value, unit, 3), words.moment(time, zone), *words.marks(flags)]),
            )
            for time, _, value, flags, _ in self._points
        ]

    def _boxes(self, spans: Iterable[Span]) -> str:
        return "".join(f"M{left:g} 0H{right:g}V100H{left:g}z" for left, right in self._merged(spans))

    def _merged(self, spans: Iterable[Span]) -> list[list[float]]:
        """Spans that touch are drawn as one, so that a chart's size has a bound."""
        merged: list[list[float]] = []
        for span in spans:
            left, right = self.x(span.start), self.x(span.end)
            if not merged or left > merged[-1][1]:
                merged.append([left, left + _NARROWEST])
            merged[-1][1] = max(merged[-1][1], right)
        return merged


def _round_values(low: float, high: float) -> list[float]:
    if not 0 < (rough := (high - low) / 6) < math.inf:
        return []
    power = 10 ** math.floor(math.log10(rough))
    step = next((each * power for each in (1, 2, 5) if each * power >= rough), 10 * power)
    return [each * step for each in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _round_times(start: int, end: int, zone: tzinfo | None) -> list[tuple[int, str]]:
    rough, first = (end - start) / _MOST_TICKS, local(start, zone).date()
    if rough <= 12 * HOUR:
        step = next(each * MINUTE for each in (1, 5, 10, 15, 30, 60, 120, 180, 360, 720) if each * MINUTE >= rough)
        candidates = range(midnight(first, zone), end, min(step, 30 * MINUTE))
        clock = ((time, local(time, zone)) for time in candidates if time >= start)
        return [
            (time, at.strftime("%H:%M" if at.hour or at.minute else "%-d %b"))
            for time, at in clock
            if (at.hour * HOUR + at.minute * MINUTE) % step == 0
        ]
    if rough <= 14 * DAY:
        stride = next(each for each in (1, 2, 4, 7, 14) if each * DAY >= rough)
        days, pattern = [first + timedelta(stride * each) for each in range(_MOST_TICKS + 2)], "%-d %b"
    else:
        stride = next(each for each in (1, 2, 3, 6, 12, 24, 60, 240) if each * 31 * DAY >= rough)
        months = (((first.year * 12 + first.month - 1) // stride + each) * stride for each in range(_MOST_TICKS + 2))
        days, pattern = [date(month // 12, month % 12 + 1, 1) for month in months], "%b %Y"
    return [(time, day.strftime(pattern)) for day in days if start <= (time := midnight(day, zone)) < end]


def gaps_between(points: Sequence[Reading], longest_silence: int) -> list[Span]:
    return [Span(one[0], other[0]) for one, other in pairwise(points) if other[0] - one[0] > longest_silence]
