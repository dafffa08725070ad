"""One file that holds everything, and the way back from it.

The gateway went on after its backup, so a restore moves past every number that it may have used since.
"""

import shutil
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from msgspec import msgpack

from gateway.errors import StorageError, UserError
from gateway.store import Store, files
from gateway.store.locks import FileLock
from gateway.times import MINUTE, utc_text

_SEQ_LEAP = 10**9
_ID_LEAPS = {"alerts": 10**4, "dead_letters": 10**7}
# A sensor ignores a downlink counter that is 16,384 or more ahead of the last that it saw.
_LEAST_COUNTER_LEAP, _MOST_COUNTER_LEAP, _ONE_MORE_EVERY = 8192, 16_000, 10 * MINUTE


def back_up(store: Store, target: Path, now: int) -> None:
    """Beside a running daemon too: it reads one moment, and takes no lock."""
    source = store.database.path
    if target.resolve().parent == source.parent and target.resolve().name.partition("-")[0] == source.name:
        raise UserError(f"{target} is the database itself; name another file")
    if target.exists() and _source_of(target) != store.id:
        raise UserError(f"{target} exists and is no backup of this database; name another file, or move it away")
    with files.replacing(target) as draft:
        store.database.execute("VACUUM INTO ?", [str(draft)])
        with Store(draft) as copy:
            copy.database.verify()
            with copy.transaction():
                copy.meta.put("backed_up", now)
                copy.meta.put("backup_of", store.id)
            copy.database.execute("PRAGMA journal_mode = DELETE")  # so that it opens on a read-only medium


def restore(backup: Path, database: Path, now: int) -> Path | None:
    """Returns where the database that was there has been kept."""
    if not _is_sqlite(backup):
        raise UserError(f"{backup} is not a backup; `rimegate backup FILE` makes one")
    database.parent.mkdir(parents=True, exist_ok=True)
    with closing(FileLock(database, "daemon")) as daemon_lock, closing(FileLock(database, "lock")) as write_lock:
        if not daemon_lock.claim():
            raise UserError("the daemon is running; stop it first: `sudo systemctl stop rimegate`")
        with files.replacing(database) as draft:
            shutil.copyfile(backup, draft)
            with suppress(FileNotFoundError):  # an old card's own database has its newest readings there
                shutil.copyfile(files.beside(backup.resolve(), "-wal"), files.beside(draft, "-wal"))
            try:
                with Store(draft) as store, store.transaction():
                    store.database.verify()
                    leap(store, now, *_counters_in(database))
                    store.meta.delete("backup_of")
            except StorageError as error:
                cause = str(error).replace(str(draft), str(backup)).removesuffix(f". {files.WAY_BACK}")
                raise UserError(f"{cause}. Nothing was restored") from None
            with write_lock.held():
                kept = files.set_aside(database, "before-" + utc_text(now).replace(":", ""))
    return kept if kept.exists() else None


def _is_sqlite(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(16) == b"SQLite format 3\0"


def _source_of(backup: Path) -> object:
    """It is read in a way that leaves no trace, since it may be another program's."""
    sql = "SELECT value FROM gateway_states WHERE key = 'backup_of'"
    address = f"{backup.absolute().as_uri()}?immutable=1"
    with suppress(sqlite3.Error, ValueError), closing(sqlite3.connect(address, uri=True)) as file:
        return next((msgpack.decode(value) for (value,) in file.execute(sql)), None)
    return None


def _counters_in(database: Path) -> tuple[int, dict[bytes, int]]:
    """The last seq, and each session's downlink counter, from a database that can still tell them."""
    with suppress(StorageError), Store(database, read_only=True) as store, store.database.errors_in_words():
        sessions = (session for each in store.radio.sessions.all().values() for session in each.all)
        return store.readings.head(), {session.network_key: session.down for session in sessions}
    return 0, {}


def leap(store: Store, now: int, last_seq: int = 0, counters: Mapping[bytes, int] = {}) -> None:
    """In a transaction. Moves past every number that the database's forerunner may have used."""
    age = max(0, now - (store.meta.get("backed_up") or now))
    frames = min(_LEAST_COUNTER_LEAP + age // _ONE_MORE_EVERY, _MOST_COUNTER_LEAP)
    # By the clock as well, so that a second restore of one backup starts past the first.
    store.readings.leap_to(max(store.readings.head() + _SEQ_LEAP, last_seq + 1, now * 1000))
    for deviceid, sessions in store.radio.sessions.all().items():
        sessions.join_nonce = (sessions.join_nonce + frames) % 2**24
        for session in sessions.all:
            session.down = max(session.down + frames, counters.get(session.network_key, 0))
        store.radio.sessions.put(deviceid, sessions)
    for table, ids in _ID_LEAPS.items():
        if not store.database.execute("UPDATE sqlite_sequence SET seq = seq + ? WHERE name = ?", (ids, table)).rowcount:
            store.database.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, ids))
