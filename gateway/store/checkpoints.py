"""How far each logger file has been read. A checkpoint is written in the commit of the rows before it."""

import os
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from gateway.store.database import Database
from gateway.tables.logger.layout import Layout
from gateway.tables.logger.zones import Paces

Stamp = tuple[int, int, int, int]
"""A file's inode, size, and two times of change."""


class Checkpoint(Struct, frozen=True, kw_only=True):
    layout: Layout
    settings: int  # a hash of those that gave the layout
    offset: int = 0
    crc: int = 0  # of the bytes before the offset
    line: int = 0
    paces: Paces = {}
    first_row: int = 0  # a hash, which tells an edited file from a new one
    first_paces: Paces = {}
    inode: int = 0
    stamp: Stamp | None = None  # once the file has been read to its end
    unfinished: bool = False  # its last line has no end yet
    rotated_from: bytes | None = None
    copied: bool = False  # so its writer never had it open


_decode = msgspec.msgpack.Decoder(Checkpoint).decode


class Checkpoints:
    def __init__(self, db: Database) -> None:
        self._db = db

    def of(self, input_: str) -> dict[str, Checkpoint]:
        rows = self._db.execute("SELECT path, value FROM checkpoints WHERE input = ?", [input_])
        return {os.fsdecode(path): _decode(value) for path, value in rows}

    def count(self, input_: str) -> int:
        return int(self._db.value("SELECT count(*) FROM checkpoints WHERE input = ?", input_))

    def update(self, input_: str, changes: Mapping[str, Checkpoint | None]) -> None:
        for path, checkpoint in changes.items():
            key = input_, os.fsencode(path)
            if checkpoint:
                row = *key, msgspec.msgpack.encode(checkpoint)
                self._db.execute("INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?)", row)
            else:
                self._db.execute("DELETE FROM checkpoints WHERE input = ? AND path = ?", key)

    def forget(self, input_: str) -> int:
        return self._db.execute("DELETE FROM checkpoints WHERE input = ?", [input_]).rowcount
