"""transform_aggregation: by splits, by interval, or by change of the first dimension."""

from itertools import islice, pairwise
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from gateway.query.item import MOST_ROWS, Asker, Dimension, Item, QueryError, find_dimension
from gateway.query.stage import Data, Stage, Time, check_span
from gateway.query.stored import Stored
from gateway.query.summary import Summary, summaries, summarise
from gateway.times import END_OF_TIME

Operation = Literal["mean", "min", "max", "sum", "stdd", "variance", "count"]
MOST_BUCKETS = MOST_ROWS
Figures = list[tuple[Any, ...]]
"""The buckets that hold something, oldest first. Each begins with its start and ends with its figure."""


class Aggregation(Stage):
    """`operations` makes a bucket of each run in the first dimension; else `splits` or `interval` cuts by time."""

    operation: Operation | None = None
    dimension: int | str | None = None
    operations: list[Operation] | None = None
    splits: Annotated[int, Meta(le=MOST_BUCKETS)] | None = None
    interval: Annotated[int, Meta(ge=1, le=END_OF_TIME)] | None = None
    start: Time | None = None
    end: Time | None = None
    omit_empty: bool = False

    def transform(self, data: Data, asker: Asker) -> Data:
        if self.operations is not None:
            return _by_change(data.load().ascending(), self.operations)
        if self.splits is None and self.interval is None:
            raise QueryError("interval", "missing; give this, splits or operations")
        for name in ("operation", "dimension", *(() if self.splits is None else ("start", "end"))):
            if getattr(self, name) is None:
                raise QueryError(name, "missing")
        assert self.operation and self.dimension is not None
        start, end = -END_OF_TIME if self.start is None else self.start, END_OF_TIME if self.end is None else self.end
        check_span(start, end)
        column = _Column(data.only(find_dimension(data.dimensions, self.dimension)), self.operation, start, end)
        figures, starts = self._by_interval(column) if self.splits is None else _by_splits(column, self.splits)
        if self.omit_empty or len(figures) == len(starts):
            return Item(data.label, [column.result], [each[0] for each in figures], [[each[-1] for each in figures]])
        filled = [getattr(Summary(), self.operation)] * len(starts)
        for each in figures:
            filled[starts.index(each[0])] = each[-1]
        return Item(data.label, [column.result], starts, [filled])

    def _by_interval(self, column: "_Column") -> tuple[Figures, range]:
        """Buckets are aligned to the epoch, and run from the first that holds something to the last."""
        assert self.interval
        width, (first, last) = self.interval, column.extent()
        fits = last // width - first // width < MOST_BUCKETS
        figures = column.figures(first, last + 1, width, 0, is_bounded=fits) if fits or self.omit_empty else None
        if figures is None or len(figures) > MOST_BUCKETS:
            raise QueryError("interval", f"that makes over {MOST_BUCKETS:,} buckets, the limit; choose a longer one")
        return figures, range(figures[0][0], figures[-1][0] + 1, width) if figures else range(0)


class _Column:
    """One dimension over a span, stored or in memory, and what is to be worked out of it."""

    def __init__(self, data: Data, operation: Operation, start: int, end: int) -> None:
        self.start, self.end, self._operation = start, end, operation
        if isinstance(data, Stored) and data.dimensions[0].type != "Geo":
            data = replace(data, start=max(start, data.start), end=min(end, data.end))
            [dimension] = data.with_units()
        else:
            data = data.load().ascending()
            [dimension] = data.dimensions
        self._data, self._is_numeric = data, dimension.type == "Number"
        self.result = _result_of(dimension, operation, "dimension")

    def extent(self) -> tuple[int, int]:
        """The times of its first and last values."""
        data, points = self._data, self._data.points(self.start, self.end)
        if not (first := next(points, None)):
            return 0, -1
        if isinstance(data, Stored):
            return first[0], data.history.latest(data.series[0][0], data.end)[0][0]
        return first[0], max((time for time, _ in points), default=first[0])

    def figures(self, start: int, end: int, width: int, origin: int, *, is_bounded: bool = True) -> Figures:
        """Unless the span bounds their number, it stops one past the limit."""
        data, operation = self._data, self._operation
        if isinstance(data, Stored) and self._is_numeric and is_bounded and operation not in ("stdd", "variance"):
            span = data.series[0][0], max(start, data.start), min(end, data.end)
            return data.history.figures(*span, width, operation, origin)
        points = data.points(start, end) if self._is_numeric else ((time, 1) for time, _ in data.points(start, end))
        found = summaries(points, lambda time: time - (time - origin) % width)
        return [(time, getattr(summary, operation)) for time, summary in islice(found, MOST_BUCKETS + 1)]


def _by_splits(column: _Column, splits: int) -> tuple[Figures, range]:
    """The last bucket takes the division's remainder."""
    start, end, splits = column.start, column.end, max(1, splits)
    if not (width := (end - start) // splits):
        raise QueryError("splits", "there are more of them than milliseconds from start to end")
    last = start + (splits - 1) * width
    figures = column.figures(start, last, width, start) + column.figures(last, end, end - last, last)
    return figures, range(start, last + 1, width)


def _by_change(item: Item, operations: list[Operation]) -> Item:
    """A row that has no value in the first dimension changes nothing."""
    if len(operations) != len(item.dimensions) - 1:
        others = ", ".join(each.name for each in item.dimensions[1:]) or "the item has none"
        raise QueryError("operations", f"give one for each dimension after the first: {others}")
    states, firsts = item.columns[0], list[int]()
    for at, state in enumerate(states):
        if not firsts or state not in (None, states[firsts[-1]]):
            firsts.append(at)
    result = replace(item, dimensions=item.dimensions[:1], columns=[states]).rows_at(firsts)
    for dimension, column, operation in zip(item.dimensions[1:], item.columns[1:], operations, strict=True):
        result.dimensions.append(_result_of(dimension, operation, "operations"))
        numbers = column if dimension.type == "Number" else [None if each is None else 1 for each in column]
        runs = pairwise([*firsts, len(states)])
        result.columns.append([getattr(summarise(numbers[first:end]), operation) for first, end in runs])
    return result


def _result_of(dimension: Dimension, operation: Operation, parameter: str) -> Dimension:
    if operation == "count":
        return Dimension("Number", dimension.name)
    if dimension.type != "Number":
        raise QueryError(
            parameter, f"{dimension.name} is of type {dimension.type}, which has a count but no {operation}"
        )
    return replace(dimension, unit=f"({dimension.unit})²") if operation == "variance" and dimension.unit else dimension
