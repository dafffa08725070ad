"""What queries and extractors give."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


class DataPoint(NamedTuple):
    ts: int
    value: float

    def __repr__(self) -> str:
        return f"({self.ts}, {self.value:.2f})"


@dataclass
class Vector:
    """One device's named series over one subinterval."""

    key: str
    coordinates: dict[str, list[DataPoint]]

    def timeseries(self, name: str) -> list[DataPoint]:
        return self.coordinates[name]


class Row(dict[str, Any]):
    """The features of one window. Its attributes tell which vector and window."""

    def __init__(self, features: Mapping[str, Any], key: str = "", start: int = 0, end: int = 0) -> None:
        super().__init__(features)
        self.key, self.start, self.end = key, start, end


class VectorList(list[Any]):
    """A list of rows, in which a name picks a column."""

    def __getitem__(self, which: Any) -> Any:
        return [row[which] for row in self] if isinstance(which, str) else super().__getitem__(which)


def absolute(_from: float, _to: float) -> tuple[int, int]:
    """Zero and below count back from now."""
    now = int(time.time())
    start, end = (int(each) if each > 0 else now + int(each) for each in (_from, _to))
    if end <= start:
        raise ValueError("_to must come after _from")
    return start, end
