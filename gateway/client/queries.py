"""Queries for device rows and for their series."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from operator import itemgetter
from typing import Any
from urllib.parse import quote

from gateway.client.vectors import DataPoint, Vector, absolute
from gateway.client.wire import TIMEOUT_S, Endpoint

Device = Mapping[str, Any]
Report = Callable[[int, int], object]
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_AGGREGATIONS: dict[str, Callable[[Mapping[str, float]], float]] = {
    **{name: itemgetter(name) for name in ("sum", "cnt", "min", "max", "stddev")},
    **dict.fromkeys(("avg", "val"), lambda statistics: statistics["sum"] / statistics["cnt"]),
}


class Template:
    """Text in which each `{name}` stands for that entry of a device's row."""

    def __init__(self, text: str) -> None:
        if "{" in _PLACEHOLDER.sub("", text):
            raise ValueError(f"a {{ is not closed in {text!r}")
        self.text = text

    def __call__(self, values: Device) -> str:
        return _PLACEHOLDER.sub(lambda match: str(values[match[1]]), self.text)


class Progress:
    """Prints every tenth step, and the last."""

    def __init__(self, label: str = "") -> None:
        self.label = label

    def __call__(self, done: int, total: int) -> None:
        if done % 10 == 0 or done == total:
            sys.stdout.write(f"{self.label} {done}/{total}\n".lstrip())


class MetadataQuery:
    """The device table's row for each name or id in `input_data`."""

    def __init__(
        self,
        jets_url: str,
        input_data: Iterable[object] = (),
        progress: Report | None = None,
        *,
        timeout: float = TIMEOUT_S,
    ) -> None:
        self._endpoint, self._ids, self._progress = Endpoint(jets_url, timeout), list(input_data), progress

    def __len__(self) -> int:
        return len(self._ids)

    def get(self) -> Iterator[dict[str, Any]]:
        rows = (row for each in self._ids for row in self._endpoint.get("", {"deviceId": each}))
        for done, row in enumerate(rows, 1):
            if self._progress:
                self._progress(done, len(self))
            yield row


class DataQuery:
    """A Vector for each device and each whole `interval`, counted back from `_to`."""

    def __init__(
        self,
        qapi_url: str,
        templates: Mapping[str, Callable[[Device], str]],
        period: str,
        interval: int,
        _from: float,
        _to: float,
        key: Callable[[Device], object],
        input_data: Iterable[Device] | MetadataQuery = (),
        input_data_len: int = 0,
        split: Callable[[list[DataPoint]], Iterable[list[DataPoint]]] | None = None,
        progress: Report | None = None,
        aggregation: str = "avg",
        *,
        timeout: float = TIMEOUT_S,
    ) -> None:
        if aggregation not in _AGGREGATIONS:
            raise ValueError(f"aggregation: {aggregation!r} is unknown; use one of: {', '.join(_AGGREGATIONS)}")
        if interval < 1 or interval != int(interval):
            raise ValueError("interval must be a whole number of seconds, and at least one")
        absolute(_from, _to)
        self._endpoint, self._templates, self._period = Endpoint(qapi_url, timeout), templates, period
        self._interval, self._span, self._key, self._devices = int(interval), (_from, _to), key, input_data
        self._device_count = input_data_len or (len(input_data) if isinstance(input_data, Sized) else 0)
        self._split, self._progress, self._value_of = split, progress, _AGGREGATIONS[aggregation]

    def get(self) -> Iterator[Vector]:
        """Newest first for each device. It asks once for each device and template."""
        start, end = absolute(*self._span)
        if not (starts := range(end - self._interval, start - 1, -self._interval)):
            return
        done, total = 0, self._device_count * len(starts) * len(self._templates)
        for device in self._devices.get() if hasattr(self._devices, "get") else self._devices:
            series = {
                name: self._fetch(template(device), starts[-1], end) for name, template in self._templates.items()
            }
            for first in starts:
                for _ in series:
                    done += 1
                    if self._progress:
                        self._progress(done, total)
                coordinates = {name: points.pop(first, []) for name, points in series.items()}
                yield from self._vectors(f"{self._key(device)}:{first}", coordinates)

    def _fetch(self, query: str, start: int, end: int) -> dict[int, list[DataPoint]]:
        """By subinterval. The gateway cuts a period that lies across two, so that each gets its own readings."""
        parameters = {"from": start, "to": end, "period": self._period, "interval": self._interval}
        points = defaultdict(list)
        for bucket in self._endpoint.get(f"/timeseries/{quote(query, safe='')}", parameters):
            if bucket["value"]["cnt"]:
                ts = int(bucket["name"])
                since = bucket.get("since", ts)
                points[since - (since - start) % self._interval].append(
                    DataPoint(ts, float(self._value_of(bucket["value"])))
                )
        return points

    def _vectors(self, key: str, coordinates: dict[str, list[DataPoint]]) -> list[Vector]:
        if not self._split:
            return [Vector(key, coordinates)]
        return [
            Vector(f"{key}:{name}", {name: piece})
            for name, points in coordinates.items()
            for piece in self._split(points)
        ]
