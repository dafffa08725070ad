"""A run: the readings in one row of the log, as bytes. Each comes with its length."""

from collections.abc import Iterator, Sequence
from itertools import product

import msgspec

from gateway.model import Value
from gateway.store.series import Row
from gateway.tables.logger.table import Column

LENGTH = 100  # at most, so that a window of delivery decodes little more than it sends
_encode = msgspec.msgpack.Encoder().encode
EMPTY = _encode([])

Key = tuple[int, int, int]
"""A column's series, flags and channel."""


class _Grid(msgspec.Struct, gc=False):
    """A run that came from a table, in half the bytes of its rows."""

    keys: list[Key]
    times: Sequence[int]
    values: list[Value | None]  # row by row


_decode_run = msgspec.msgpack.Decoder(list[Row] | _Grid).decode


def of_rows(rows: list[Row]) -> Iterator[tuple[int, bytes]]:
    for at in range(0, len(rows), LENGTH):
        yield min(LENGTH, len(rows) - at), _encode(rows[at : at + LENGTH])


def of_columns(times: Sequence[int], columns: list[tuple[Key, Column]]) -> Iterator[tuple[int, bytes]]:
    keys, width, height = [key for key, _ in columns], len(columns), LENGTH // len(columns)
    values: list[Value | None] = [None] * (width * len(times))
    for at, (_, column) in enumerate(columns):
        values[at::width] = column.values
    full = all(column.full for _, column in columns)
    for at in range(0, len(times), height):
        part = values[at * width : (at + height) * width]
        yield len(part) - (0 if full else part.count(None)), _encode(_Grid(keys, times[at : at + height], part))


def decode(data: bytes) -> list[Row]:
    if isinstance(run := _decode_run(data), list):
        return run
    cells = zip(product(run.times, run.keys), run.values, strict=True)
    return [(time, key[0], value, key[1], key[2]) for (time, key), value in cells if value is not None]
