"""One file that holds everything, and the way back from it.

The gateway went on after its backup, so a restore moves past every number that it may have used since.
"""

import shutil
from contextlib import closing, suppress
from pathlib import Path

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
    if target.exists() and not _is_sqlite(target):
        raise UserError(f"{target} exists and is no backup; name another file")
    with files.replacing(target) as draft:
        store.database.execute("VACUUM INTO ?", [str(draft)])
        with Store(draft) as copy:
            copy.database.verify()
            with copy.transaction():
                copy.meta.put("backed_up", now)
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
            try:
                with Store(draft) as store:
                    store.database.verify()
                    _leap(store, _counters_in(database), now)
            except StorageError as error:
                cause = str(error).replace(str(draft), str(backup)).removesuffix(f". {files.WAY_BACK}")
                raise UserError(f"{cause}. Nothing was restored") from None
            with write_lock.held():
                kept = files.set_aside(database, "before-" + utc_text(now).replace(":", ""))
    return kept if kept.exists() else None


def _is_sqlite(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(16) == b"SQLite format 3\0"


def _counters_in(database: Path) -> tuple[int, dict[bytes, int]]:
    """The last seq, and each session's downlink counter, from a database that can still tell them."""
    with suppress(StorageError), Store(database, read_only=True) as store, store.database.errors_in_words():
        sessions = (session for each in store.radio.sessions.all().values() for session in each.all)
        return store.readings.head(), {session.network_key: session.down for session in sessions}
    return 0, {}


def _leap(store: Store, known: tuple[int, dict[bytes, int]], now: int) -> None:
    last_seq, counters = known
    age = max(0, now - (store.meta.get("backed_up") or now))
    leap = min(_LEAST_COUNTER_LEAP + age // _ONE_MORE_EVERY, _MOST_COUNTER_LEAP)
    with store.transaction():
        # By the clock as well, so that a second restore of one backup starts past the first.
        store.readings.leap_to(max(store.readings.head() + _SEQ_LEAP, last_seq + 1, now * 1000))
        for deviceid, sessions in store.radio.sessions.all().items():
            sessions.join_nonce = (sessions.join_nonce + leap) % 2**24
            for session in sessions.all:
                session.down = max(session.down + leap, counters.get(session.network_key, 0))
            store.radio.sessions.put(deviceid, sessions)
        for table, ids in _ID_LEAPS.items():
            store.database.execute("UPDATE sqlite_sequence SET seq = seq + ? WHERE name = ?", (ids, table))
