"""The connection and its transactions. A transaction that has ended is on the disk.

The daemon and commands all write. Each holds one file lock across its transaction and any checkpoint, since
SQLite before 3.51.3 can corrupt a file when one connection's write overlaps another's checkpoint.
"""

import math
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import orjson

from gateway.errors import StorageError, UserError
from gateway.store import files
from gateway.store.locks import FileLock

_PRAGMAS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA journal_size_limit = 8388608;
    PRAGMA wal_autocheckpoint = 3000;
    PRAGMA cache_size = -6000;
    PRAGMA foreign_keys = ON;
"""
_SPARE_PAGES, _NO_ROOM = 1000, 64 * 1024
_STEPS_BETWEEN_LOOKS = 200_000  # a few milliseconds: each look at the deadline has to win the interpreter's lock


class OutOfTime(UserError):
    def __init__(self) -> None:
        super().__init__("this ran past its time limit; ask for a shorter span, or raise [web] query_timeout")


class Database:
    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path, self.is_read_only = path.resolve(), read_only
        self.damage: str | None = None
        self.history_is_damaged = False
        self.deadline = math.inf
        """When a read-only connection gives up, by `time.monotonic`."""
        self.before_commit: list[Callable[[], None]] = []
        self.on_stale: list[Callable[[], None]] = []
        """Called when what was read may no longer hold: after a rollback, or another process's commit."""
        self.after_commit: list[Callable[[], None]] = []
        with self.errors_in_words(), ExitStack() as opened:
            self._lock = None if read_only else opened.enter_context(closing(self._create()))
            self.daemon_lock = opened.enter_context(closing(FileLock(self.path, "daemon")))
            self._connection = sqlite3.connect(
                f"{self.path.as_uri()}?mode={'ro' if read_only else 'rw'}",
                uri=True,
                isolation_level=None,
                check_same_thread=not read_only,  # a reader serves one thread after another
            )
            opened.callback(self._connection.close)
            files.recognise(self._connection, self.path)
            if self._lock:
                with self._lock.held():
                    self._connection.executescript(_PRAGMAS)
            else:
                self._connection.set_progress_handler(self._is_overdue, _STEPS_BETWEEN_LOOKS)
            self._version = self.value("PRAGMA data_version")
            opened.pop_all()
        self.execute = self._connection.execute
        self.executemany = self._connection.executemany

    def _create(self) -> FileLock:
        """Makes the file if it is new, and keeps it private. Returns the writers' lock."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path, "lock")
        with lock.held():
            if not self.path.exists():
                files.create(self.path)
        if self.path.stat().st_mode & 0o077:
            self.path.chmod(0o600)
        return lock

    def _is_overdue(self) -> bool:
        return time.monotonic() > self.deadline

    def check_deadline(self) -> None:
        """For long work between statements. A statement watches the deadline itself."""
        if self._is_overdue():
            raise OutOfTime

    def verify(self) -> None:
        """Reads every page. Raises StorageError if one is damaged."""
        with self.errors_in_words():
            if (verdict := self.value("PRAGMA quick_check(1)")) != "ok":
                raise self.damaged(verdict.splitlines()[-1])

    @property
    def avoids_history(self) -> bool:
        """Writers keep to the log once history has failed them, so that one bad page stops no alarm or delivery."""
        return self.history_is_damaged and not self.is_read_only and self._connection.in_transaction

    @contextmanager
    def using_history(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            self.history_is_damaged |= type(error) is sqlite3.DatabaseError
            raise

    def damaged(self, cause: object) -> StorageError:
        self.damage = f"{self.path} is damaged: {cause}. {files.WAY_BACK}"
        return StorageError(self.damage)

    def give_back_pages(self) -> bool:
        """Returns some unused pages to the file system, if there are more than new readings will soon fill."""
        assert self._lock
        if is_worth_it := self.value("PRAGMA freelist_count") > _SPARE_PAGES:
            with self.errors_in_words(), self._lock.held():
                self._connection.executescript("PRAGMA incremental_vacuum(256)")  # `execute` frees only one
        return bool(is_worth_it)

    def value(self, sql: str, *parameters: object) -> Any:
        rows = self._connection.execute(sql, parameters).fetchall()
        return rows[0][0] if rows else None

    def refresh(self) -> bool:
        """Whether another process has committed since the last look."""
        with self.errors_in_words():
            version = self.value("PRAGMA data_version")
        if version == self._version:
            return False
        self._version = version
        _call(self.on_stale)
        return True

    @contextmanager
    def transaction(self, *, dry_run: bool = False) -> Iterator[None]:
        """All or nothing. Inside another transaction, it is part of that one."""
        assert self._lock, "a read-only store cannot write"
        if self._connection.in_transaction:
            yield
            return
        with self.errors_in_words(), self._lock.held():
            self.execute("BEGIN IMMEDIATE")
            committed = False
            try:
                self.refresh()
                yield
                if not dry_run:
                    _call(self.before_commit)
                    self.execute("COMMIT")
                    committed = True
            finally:
                if not committed:
                    self._connection.rollback()
                    _call(self.on_stale)
        _call(self.after_commit)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Several reads that see the same moment. Keep it short: it holds back checkpoints."""
        outermost = not self._connection.in_transaction
        if outermost:
            self.execute("BEGIN")
        try:
            self.refresh()
            yield
        finally:
            if outermost:
                self._connection.rollback()

    @contextmanager
    def errors_in_words(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            self.check_deadline()
            if not isinstance(error, sqlite3.OperationalError):
                raise self.damaged(error) from None
            is_full = "disk is full" in str(error) or shutil.disk_usage(self.path.parent).free < _NO_ROOM
            raise StorageError(f"{self.path}: {'the disk is full' if is_full else error}", disk_full=is_full) from None
        except (msgspec.DecodeError, orjson.JSONDecodeError, UnicodeDecodeError):
            raise self.damaged("a stored record cannot be read") from None
        except OSError as error:
            if error.filename is None:
                raise
            raise StorageError(f"{error.filename}: {error.strerror}") from None

    def size(self) -> int:
        return self.path.stat().st_size + self.log_size()

    def log_size(self) -> int:
        log = files.beside(self.path, "-wal")
        return log.stat().st_size if log.exists() else 0

    def close(self) -> None:
        if self._lock:
            with self._lock.held():  # the last connection to close runs a checkpoint
                self._connection.close()
            self._lock.close()
        else:
            self._connection.close()
        self.daemon_lock.close()


def _call(listeners: list[Callable[[], None]]) -> None:
    for listener in listeners:
        listener()
