"""Each makes one number of a window's points. Any function from a list of points will do as well."""

import math
import statistics
from collections.abc import Callable, Sequence
from itertools import pairwise

from gateway.client.vectors import DataPoint

Points = Sequence[DataPoint]


class Sum:
    def __call__(self, points: Points) -> float:
        return math.fsum(point.value for point in points)


class Count:
    def __call__(self, points: Points) -> int:
        return len(points)


class Mean:
    def __call__(self, points: Points) -> float | None:
        return Sum()(points) / len(points) if points else None


class Min:
    def __call__(self, points: Points) -> float | None:
        return min((point.value for point in points), default=None)


class Max:
    def __call__(self, points: Points) -> float | None:
        return max((point.value for point in points), default=None)


class StdDev:
    """The sample's, and 0 for one point."""

    def __call__(self, points: Points) -> float | None:
        if len(points) > 1:
            return statistics.stdev(point.value for point in points)
        return 0.0 if points else None


class Scale:
    def __init__(self, factor: float, inner: Callable[[Points], float | None]) -> None:
        self._factor, self._inner = factor, inner

    def __call__(self, points: Points) -> float | None:
        value = self._inner(points)
        return None if value is None else self._factor * value


class StopsExtractor:
    """How often the value goes from above zero to zero or below."""

    def __call__(self, points: Points) -> int:
        return sum(before.value > 0 >= after.value for before, after in pairwise(points))


class OnTimeExtractor:
    """Seconds for which the value was above zero. A step with one end above zero counts half."""

    def __call__(self, points: Points) -> float:
        return sum((b.ts - a.ts) * ((a.value > 0) + (b.value > 0)) / 2 for a, b in pairwise(points))
