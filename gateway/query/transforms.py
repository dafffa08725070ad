"""Stages that reshape rows one by one."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from gateway.query.item import Asker, compact, find_dimension, is_number
from gateway.query.stage import Data, Stage


class DimensionReduce(Stage):
    """Keeps one dimension."""

    dimension: int | str

    def transform(self, data: Data, asker: Asker) -> Data:
        return data.only(find_dimension(data.dimensions, self.dimension))


class Difference(Stage):
    """Each number less the one before it."""

    initial_value: float | None = None
    later_values_first: bool = False

    def transform(self, data: Data, asker: Asker) -> Data:
        item = data.load().ascending()
        order = slice(None, None, -1 if self.later_values_first else 1)
        first = 1 if self.initial_value is None else 0
        columns = [
            compact(list(self._steps(column[order]))[first:]) if dimension.type == "Number" else column[order][first:]
            for dimension, column in zip(item.dimensions, item.columns, strict=True)
        ]
        return replace(item, dates=item.dates[order][first:], columns=columns)

    def _steps(self, values: Iterable[Any]) -> Iterator[float | None]:
        before = self.initial_value
        for value in values:
            if is_number(value):
                yield None if before is None else value - before
                before = value
            else:
                yield None
