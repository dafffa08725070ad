"""The database as a file: made whole or not at all, and recognised before it is trusted."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from gateway import disk
from gateway.errors import StorageError
from gateway.store.locks import open_private
from gateway.store.schema import VERSION, migrate

WAY_BACK = (
    "It is kept as it is. `rimegate restore FILE` brings back a backup;"
    " or move it away, and rimegate starts afresh from the device file"
)


def beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a private, empty file, which takes the path's place once it is complete and on the disk."""
    draft = beside(path, f"-draft{os.getpid()}")
    os.close(open_private(draft, path.parent))
    try:
        yield draft
        disk.sync(draft)
        draft.replace(path)
        disk.sync(path.parent)
    finally:
        for suffix in ("", "-wal", "-shm", "-journal", "-lock", "-daemon"):
            beside(draft, suffix).unlink(missing_ok=True)


def create(path: Path) -> None:
    """Whole, so that an empty file is always a damaged one."""
    with replacing(path) as draft, closing(sqlite3.connect(draft, isolation_level=None)) as connection:
        # An uplink touches three pages, so small ones spare the card. None of this can be set after the first table.
        connection.executescript("PRAGMA page_size = 2048; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA synchronous = OFF")
        migrate(connection)
        connection.execute(f"PRAGMA user_version = {VERSION}")
        set_aside(path, "orphaned")  # SQLite would take an old log for this file's


def set_aside(path: Path, label: str) -> Path:
    kept = beside(path, f".{label}")
    for suffix in ("", "-wal", "-shm"):
        if (file := beside(path, suffix)).exists():
            file.replace(beside(kept, suffix))
    return kept


def recognise(connection: sqlite3.Connection, path: Path) -> None:
    """Raises StorageError unless this release can use it."""
    [(version,)] = connection.execute("PRAGMA user_version")
    if not version:
        what = "is not rimegate's database" if path.stat().st_size else "is damaged: it is empty"
        raise StorageError(f"{path} {what}. {WAY_BACK}")
    [(applied,)] = connection.execute("SELECT count(*) FROM _sqlite_migrations")
    if max(version, applied) > VERSION:
        raise StorageError(f"{path} was written by a newer rimegate; upgrade this one, or restore an older backup")
