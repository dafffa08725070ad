"""Cuts vectors into windows, and makes a row of features of each. A window holds its start but not its end."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any

from gateway.client.vectors import DataPoint, Row, Vector, absolute

Features = Mapping[str, Callable[[list[DataPoint]], Any]]
_ts = attrgetter("ts")


class Extract:
    """Applies a window extractor to each vector, and gives all their rows."""

    def __init__(self, extractor: Callable[[Vector], Iterable[Row]]) -> None:
        self._extractor = extractor

    def __call__(self, vectors: Iterable[Vector]) -> Iterator[Row]:
        for vector in vectors:
            yield from self._extractor(vector)


class _Windows:
    def __init__(self, window: int, step: int, features: Mapping[str, Features]) -> None:
        if window < 1 or step < 1:
            raise ValueError("window and step must be at least one second")
        names = [name for each in features.values() for name in each]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"coordExtractor gives more than one feature the name {min(repeated)!r}")
        self._window, self._step, self._features = int(window), int(step), features

    def _rows(self, vector: Vector, starts: range) -> Iterator[Row]:
        series = [(sorted(vector.timeseries(name), key=_ts), features) for name, features in self._features.items()]
        for start in starts:
            row = Row({}, vector.key, start, start + self._window)
            for points, features in series:
                inside = points[bisect_left(points, start, key=_ts) : bisect_left(points, row.end, key=_ts)]
                row.update({name: feature(inside) for name, feature in features.items()})
            yield row


class TimeseriesCollectionFeatureCoordinateExtractor(_Windows):
    """Whole windows from `_from` to `_to`, oldest first, over several series: {series: {feature: extractor}}."""

    def __init__(
        self, _from: float, _to: float, window: int, step: int, coordExtractor: Mapping[str, Features]
    ) -> None:
        super().__init__(window, step, coordExtractor)
        self._start, self._end = absolute(_from, _to)

    def __call__(self, vector: Vector) -> Iterator[Row]:
        return self._rows(vector, range(self._start, self._end - self._window + 1, self._step))


class TimeseriesFeatureCoordinateExtractor(_Windows):
    """Whole windows back from the last point of one series, newest first: {feature: extractor}."""

    def __init__(self, window: int, step: int, coord: str, coordExtractor: Features) -> None:
        super().__init__(window, step, {coord: coordExtractor})
        self._coord = coord

    def __call__(self, vector: Vector) -> Iterator[Row]:
        if times := [point.ts for point in vector.timeseries(self._coord)]:
            yield from self._rows(vector, range(max(times) + 1 - self._window, min(times) - 1, -self._step))
