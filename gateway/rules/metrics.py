"""Metrics make a periodic series from a series, whether or not samples come."""

import math
from typing import Literal

from msgspec import Struct

from gateway.rules.filters import MAX_CATCH_UP, per_unit
from gateway.times import SECOND

Kind = Literal["count", "rate", "mean", "min", "max", "last", "age"]
_OWN_UNITS = {"count": None, "age": "s"}


class Period(Struct, array_like=True, tag=1, gc=False):
    """The period that is being gathered, and the newest sample."""

    end: int | None = None
    is_whole: bool = True
    count: int = 0
    gathered: float = 0.0  # the sum, the least or the greatest
    time: int = 0
    last: float | None = None
    unit: str | None = None


class Metric(Struct, frozen=True):
    """Periods are counted from the epoch. Each value is dated at the end of its period, which is not part of it."""

    kind: Kind
    every: int
    per: int = SECOND  # of a rate

    def __post_init__(self) -> None:
        if self.every <= 0:
            raise ValueError("every must be above zero")

    def start(self) -> Period:
        return Period()

    def end_of_period(self, time: int) -> int:
        return time - time % self.every + self.every

    def add(self, period: Period, time: int, x: float, unit: str | None = None) -> None:
        """After `tick` up to its time. A sample of a period that has been given out counts in none."""
        if period.end is None:
            period.end = self.end_of_period(time)
        period.time, period.last, period.unit = time, x, unit
        if time < period.end - self.every:
            return
        if not period.count:
            period.gathered = x
        elif self.kind == "mean":
            period.gathered += x
        elif self.kind in ("min", "max"):
            period.gathered = min(period.gathered, x) if self.kind == "min" else max(period.gathered, x)
        period.count += 1

    def begin(self, period: Period, now: int) -> None:
        """Starts without a sample. Part of that first period went unseen, so it has no count."""
        if period.end is None or period.end > now + 2 * self.every:  # or the clock has stepped back
            period.end, period.is_whole = self.end_of_period(now), now % self.every == 0 and not period.count
            period.time = min(period.time or now, now)

    def tick(self, period: Period, now: int) -> list[tuple[int, float]]:
        """The values of the periods that have ended."""
        values = []
        while period.end is not None and period.end <= now:
            if (value := self._value(period, period.end)) is not None and math.isfinite(value):
                values.append((period.end, value))
            period.end = max(period.end + self.every, self.end_of_period(now) - MAX_CATCH_UP * self.every)
            period.count, period.is_whole = 0, True
        return values

    def unit(self, of_input: str | None) -> str | None:
        return per_unit(None, self.per) if self.kind == "rate" else _OWN_UNITS.get(self.kind, of_input)

    def _value(self, period: Period, end: int) -> float | None:
        match self.kind:
            case "count":
                return period.count if period.is_whole else None
            case "rate":
                return period.count * self.per / self.every if period.is_whole else None
            case "age":
                return (end - period.time) / SECOND
            case "last":
                return period.last
            case "mean":
                return period.gathered / period.count if period.count else None
        return period.gathered if period.count else None
