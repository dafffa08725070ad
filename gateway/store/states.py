"""Small records that must agree with the readings: read on demand, and written in the same commit."""

from collections.abc import Mapping
from typing import Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Struct

from gateway.store.database import Database

T = TypeVar("T")
_encode = msgspec.msgpack.Encoder().encode

Counts = dict[str, int]
Table = Literal["gateway_states", "device_states", "radio_secrets"]
Trouble = Literal["joining", "keeps joining", "nonce reused", "wrong key", "counter restarted"]


class Link(Struct, array_like=True, gc=False):
    """What is known of one box from hearing it."""

    heard: int | None = None  # never later than the message's arrival
    input: str | None = None
    rssi: float | None = None
    snr: float | None = None
    counter: int | None = None
    stamped: int = 0  # the last time that the gateway gave one of its uplinks
    skewed: tuple[int, int] | None = None  # its latest uplink's own time and arrival, if they were far apart
    recent: bytes = b""  # see `repeats`
    status: dict[str, Any] = {}
    trouble: Trouble | None = None  # why its latest radio frame gave no readings
    joins: list[int] = []  # the nonces of its latest join requests since it last sent data


class States(Generic[T]):
    """One kind of record, by key. A change is kept only if the record came from `edit`, or is `put` again."""

    def __init__(self, db: Database, table: Table, kind: str, shape: type[T]) -> None:
        self._db, self._table, self._kind, self._shape = db, table, kind, shape
        self._decode = msgspec.msgpack.Decoder(shape).decode
        self._cache: dict[str, T | None] = {}
        self._changed: dict[str, T] = {}
        db.before_commit.append(self._write)
        db.on_stale.append(self._forget)

    def get(self, key: str) -> T | None:
        if key not in self._cache:
            value = self._db.value(f"SELECT value FROM {self._table} WHERE key = ? AND kind = ?", key, self._kind)
            self._cache[key] = None if value is None else self._decode(value)
        return self._cache[key]

    def of(self, key: str) -> T:
        """A blank one if there is none."""
        return self.get(key) or self._shape()

    def edit(self, key: str) -> T:
        """`of`, for a record that is about to be changed in place."""
        record = self._cache[key] = self._changed[key] = self._cache.get(key) or self.of(key)
        return record

    def all(self) -> dict[str, T]:
        rows = self._db.execute(f"SELECT key, value FROM {self._table} WHERE kind = ?", [self._kind])
        return {key: self._decode(value) for key, value in rows} | self._changed

    def put(self, key: str, value: T) -> None:
        self._cache[key] = self._changed[key] = value

    def delete(self, key: str) -> None:
        self._cache[key] = None
        self._changed.pop(key, None)
        self._db.execute(f"DELETE FROM {self._table} WHERE key = ? AND kind = ?", [key, self._kind])

    def _write(self) -> None:
        if self._changed:
            self._db.executemany(
                f"INSERT INTO {self._table} VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
                [(key, self._kind, _encode(value)) for key, value in self._changed.items()],
            )
            self._changed.clear()

    def _forget(self) -> None:
        self._cache.clear()
        self._changed.clear()


def add_counts(counts: States[Counts], key: str, more: Mapping[str, int]) -> None:
    known = counts.edit(key)
    known |= {what: known.get(what, 0) + count for what, count in more.items()}
