"""Filters make a series from a series, a value for each sample."""

import math
from collections.abc import Iterable

from msgspec import Struct

from gateway.times import DAY, HOUR, MINUTE, SECOND

MAX_CATCH_UP = 1000  # ticks made up at once, so that a gap of years costs little
_PERIOD_NAMES = {1: "ms", SECOND: "s", MINUTE: "min", HOUR: "h", DAY: "d"}


class Previous(Struct, array_like=True, tag=0, gc=False):
    """A filter's last sample and output."""

    time: int | None = None
    x: float = 0.0
    y: float = 0.0


def per_unit(unit: str | None, per: int) -> str:
    return f"{unit or '1'}/{_PERIOD_NAMES.get(per) or f'{per / SECOND:g}s'}"


class Filter(Struct, frozen=True):
    def start(self) -> Previous:
        return Previous()

    def step(self, previous: Previous, time: int, x: float) -> float | None:
        last = previous.time
        y = self.first(x) if last is None else self.next(previous, time - last if time > last else 0, x)
        previous.time, previous.x = time, x
        if y is None or not math.isfinite(y):
            return None
        previous.y = y
        return y

    def run(self, samples: Iterable[tuple[int, float]]) -> list[float | None]:
        """The output for each (time, value), from a fresh start."""
        previous = self.start()
        return [self.step(previous, time, x) for time, x in samples]

    def first(self, x: float) -> float:
        return x

    def next(self, previous: Previous, elapsed: int, x: float) -> float | None:
        raise NotImplementedError

    def unit(self, of_input: str | None) -> str | None:
        return of_input


class Ewma(Filter, frozen=True):
    """A moving average in which each sample has the weight `alpha`."""

    alpha: float

    def __post_init__(self) -> None:
        if not 0 <= self.alpha <= 1:
            raise ValueError("alpha must be from 0 to 1")

    def next(self, previous: Previous, elapsed: int, x: float) -> float:
        return (1 - self.alpha) * previous.y + self.alpha * x


class EwmaIrregular(Filter, frozen=True):
    """A moving average with the time constant `tau`, which takes the series to be straight between its samples."""

    tau: int

    def __post_init__(self) -> None:
        if self.tau <= 0:
            raise ValueError("tau must be above zero")

    def next(self, previous: Previous, elapsed: int, x: float) -> float:
        if not elapsed:
            return previous.y
        a = elapsed / self.tau
        u, v = math.exp(-a), -math.expm1(-a) / a
        return u * previous.y + (v - u) * previous.x + (1 - v) * x


class DerivativeFilter(Filter, frozen=True):
    """The change in each `per`."""

    per: int = SECOND

    def first(self, x: float) -> float:
        return 0.0

    def next(self, previous: Previous, elapsed: int, x: float) -> float | None:
        return (x - previous.x) * self.per / elapsed if elapsed else None

    def unit(self, of_input: str | None) -> str:
        return per_unit(of_input, self.per)


class LeakyBucket(Filter, frozen=True):
    """Each sample adds one, whatever its value, and `leak` drains in each `per`. So it fills when they come faster."""

    leak: float
    per: int = SECOND

    def __post_init__(self) -> None:
        if not (self.leak > 0 and self.per > 0):
            raise ValueError("leak and per must be above zero")

    @property
    def every(self) -> int:
        """How often it gives its level between samples: the time in which one drains."""
        return max(SECOND, math.ceil(self.per / self.leak))

    def step(self, previous: Previous, time: int, x: float) -> float:
        self._drain(previous, time)
        previous.y += self.per
        return previous.y / self.per

    def tick(self, previous: Previous, now: int) -> list[tuple[int, float]]:
        """Its level as it drains, so that a trigger can release with no sample. An empty bucket gives nothing."""
        levels: list[tuple[int, float]] = []
        while previous.time is not None and previous.y and len(levels) < MAX_CATCH_UP:
            if (time := previous.time - previous.time % self.every + self.every) > now:
                break
            self._drain(previous, time)
            levels.append((time, previous.y / self.per))
        return levels

    def unit(self, of_input: str | None) -> None:
        return None

    def _drain(self, previous: Previous, time: int) -> None:
        """The level is kept times `per`, so that it is exact in however many steps it drains."""
        if previous.time is not None and time > previous.time:
            previous.y = max(0.0, previous.y - self.leak * (time - previous.time))
        previous.time = time
