"""Statistics of a stream of values, in constant memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

from msgspec import Struct


class Summary(Struct, gc=False):
    """A field for each operation. Variance is the sample's, and 0 for one value."""

    count: int = 0
    sum: float = 0
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    variance: float | None = None
    stdd: float | None = None


def summarise(values: Iterable[Any]) -> Summary:
    """Passes over all but numbers. Welford's method, on distances from the first, keeps large close values apart."""
    count, total, centre, squares = 0, 0.0, 0.0, 0.0
    for value in values:
        if type(value) is not float and type(value) is not int:
            continue
        if not count:
            first = low = high = value
        elif value < low:
            low = value
        elif value > high:
            high = value
        count += 1
        total += value
        step = value - first - centre
        centre += step / count
        squares += step * (value - first - centre)
    if not count:
        return Summary()
    variance = abs(squares) / (count - 1) if count > 1 else 0.0
    return Summary(count, total, low, high, total / count, variance, math.sqrt(variance))


def summaries(points: Iterable[tuple[int, Any]], bucket_of: Callable[[int], int]) -> Iterator[tuple[int, Summary]]:
    """Of the buckets that hold a number. The points must ascend."""
    for bucket, members in groupby(points, lambda point: bucket_of(point[0])):
        if (summary := summarise(value for _, value in members)).count:
            yield bucket, summary
