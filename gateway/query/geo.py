"""Stages that work on positions."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from gateway.errors import needs_extra
from gateway.query.item import MOST_ROWS, Asker, Dimension, Item, Position, QueryError, check_size, find_dimension
from gateway.query.stage import Data, Stage

GeoOperation = Literal["extractcoord", "clusterkmeans", "clusterdbscan"]
_NEEDS = {"clusterkmeans": ("clusters",), "clusterdbscan": ("epsilon", "minpoints")}
_LOOK_EVERY_S = 0.1
_one_child = threading.Lock()


class Geo(Stage):
    """Works on the first Geo dimension, or on `dimension`."""

    operation: GeoOperation
    dimension: int | str | None = None
    clusters: Annotated[int, Meta(ge=1, le=1000)] | None = None
    epsilon: Annotated[float, Meta(gt=0, le=20_000_000)] | None = None
    minpoints: Annotated[int, Meta(ge=1, le=MOST_ROWS)] | None = None

    def transform(self, data: Data, asker: Asker) -> Data:
        for name in _NEEDS.get(self.operation, ()):
            if getattr(self, name) is None:
                raise QueryError(name, "missing")
        item = data.only(self._index(data.dimensions)).load()
        rows = [(date, shape) for date, shape in zip(item.dates, item.columns[0], strict=True) if shape]
        if self.operation == "extractcoord" and self.dimension is not None:
            coordinates = [
                shape.coordinates if isinstance(shape, Position) else list(_vertices(shape)) for _, shape in rows
            ]
            return Item(item.label, [Dimension("Object", "LonLat")], [date for date, _ in rows], [coordinates])
        points = list(islice(((date, *each) for date, shape in rows for each in _vertices(shape)), MOST_ROWS + 1))
        check_size(len(points))
        dates, longitudes, latitudes = ([point[at] for point in points] for at in range(3))
        if self.operation == "extractcoord":
            dimensions = [Dimension("Number", "Longitude", "°"), Dimension("Number", "Latitude", "°")]
            return Item(item.label, dimensions, dates, [longitudes, latitudes])
        job = msgspec.structs.asdict(self) | {"longitudes": longitudes, "latitudes": latitudes}
        hulls = [_cluster(job, asker.store.database.check_deadline)] if points else []
        label = replace(item.label, id=f"{item.label.id}.clustered", name=f"Clusters: {item.label.name}")
        return Item(label, [Dimension("Geo", "cluster")], dates[:1], [hulls])

    def _index(self, dimensions: list[Dimension]) -> int:
        places = [index for index, each in enumerate(dimensions) if each.type == "Geo"]
        if not places:
            raise QueryError("operation", "it needs a Geo dimension: latitude and longitude readings, or positions")
        index = places[0] if self.dimension is None else find_dimension(dimensions, self.dimension)
        if index not in places:
            raise QueryError("dimension", f"{dimensions[index].name} is not of type Geo, as dimension {places[0]} is")
        return index


def _vertices(shape: Any) -> Iterator[Any]:
    match shape:
        case Position(coordinates) | ([int() | float(), _] as coordinates):
            yield coordinates
        case {"features": inner} | {"geometry": inner} | {"coordinates": inner}:
            yield from _vertices(inner)
        case _:
            for part in shape:
                yield from _vertices(part)


def _cluster(job: dict[str, Any], check_deadline: Callable[[], None]) -> dict[str, Any]:
    """In a child, which takes scikit-learn's memory with it when it ends."""
    if not (find_spec("sklearn") and find_spec("scipy")):
        raise QueryError("operation", needs_extra("geo"))
    while not _one_child.acquire(timeout=_LOOK_EVERY_S):
        check_deadline()
    try:
        answer: dict[str, Any] = msgspec.json.decode(_ask_child(msgspec.json.encode(job), check_deadline))
    finally:
        _one_child.release()
    if "refused" in answer:
        raise QueryError(*answer["refused"])
    return answer


def _ask_child(job: bytes, check_deadline: Callable[[], None]) -> bytes:
    command = [sys.executable, "-P", str(Path(__file__).with_name("clusters.py"))]
    one_core = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with TemporaryFile() as stdin:
        stdin.write(job)
        stdin.seek(0)
        with subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, env=one_core) as child:
            try:
                while True:
                    check_deadline()
                    with suppress(subprocess.TimeoutExpired):
                        answer, _ = child.communicate(timeout=_LOOK_EVERY_S)
                        break
            finally:
                child.kill()
    if child.returncode:
        raise QueryError("operation", "clustering failed, perhaps for lack of memory; see the gateway's log", 503)
    return answer
