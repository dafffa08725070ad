"""Looks after the disk: warns before it is full, applies the retention, and has the database checked once."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import suppress

import structlog

from gateway.clock import Clock
from gateway.config.storage import Storage
from gateway.errors import StorageError
from gateway.store import Store, retention
from gateway.times import DAY

DISK_ALERT, LOG_ALERT, DAMAGE_ALERT = "disk", "write-ahead-log", "database-damaged"
_MB = 10**6
_USUAL_WARNING, _LARGEST_LOG = 1000 * _MB, 256 * _MB
_STEPS_IN_A_ROUND = 5


class Upkeep:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock
        self._dropping: Iterator[None] = iter(())
        self._next_pass = clock.monotonic()
        self._verdict: list[str | None] = []
        self._has_told_of_damage = False  # that was met while running, which the check may have come too early for

    def start_check(self) -> None:
        """In the background, since reading years of history off a card takes a while and alarms cannot wait."""
        threading.Thread(target=self._check, daemon=True).start()

    def round(self, settings: Storage) -> None:
        if self._store.database.damage and not self._has_told_of_damage:
            self._settle(DAMAGE_ALERT, self._store.database.damage, "")
            self._has_told_of_damage = True
        elif self._verdict and not self._has_told_of_damage:
            self._settle(DAMAGE_ALERT, self._verdict[0], "the database is sound")
            self._verdict = []
        self._watch_room(settings)
        if settings.retention:
            self._drop_old(settings.retention)
        else:
            self._dropping = iter(())

    def _check(self) -> None:
        try:
            with Store(self._store.database.path, read_only=True) as store:
                store.database.verify()
        except StorageError as error:
            structlog.get_logger().error(str(error))  # the alert may be beyond storing
            self._verdict = [str(error)]
        else:
            self._verdict = [None]

    def _watch_room(self, settings: Storage) -> None:
        database = self._store.database
        with database.errors_in_words():
            disk, log_bytes = shutil.disk_usage(database.path.parent), database.log_size()
        least = settings.warn_below_mb * _MB if settings.warn_below_mb else min(_USUAL_WARNING, disk.total // 5)
        is_low = disk.free < (1.1 * least if self._store.alerts.find(DISK_ALERT) else least)
        low = f"the disk has {disk.free // _MB} MB left; make room, or set [storage] retention"
        self._settle(DISK_ALERT, low if is_low else None, "there is room again")
        held = f"the database's log has grown to {log_bytes // _MB} MB; close whatever else has {database.path} open"
        self._settle(LOG_ALERT, held if log_bytes > _LARGEST_LOG else None, "it has shrunk again")

    def _drop_old(self, kept: int) -> None:
        if (monotonic := self._clock.monotonic()) >= self._next_pass and self._clock.trusted():
            self._dropping = retention.drop_before(self._store, self._believable(self._clock.now()) - kept)
            self._next_pass = monotonic + min(DAY, kept // 10)
        with suppress(StopIteration):
            for _ in range(_STEPS_IN_A_ROUND):
                next(self._dropping)

    def _believable(self, now: int) -> int:
        """A clock that leaps years ahead must not take the history with it, so a leap counts as a day."""
        with self._store.transaction():
            believed, shown = self._store.meta.get("retention") or (now, now)
            time = min(now, believed + 2 * min(max(0, now - shown), DAY))
            may_be_slow = time < believed and self._clock.standing() != "synchronised"
            self._store.meta.put("retention", (believed if may_be_slow else time, now))
        return int(time)

    def _settle(self, rule: str, problem: str | None, outcome: str) -> None:
        self._store.alerts.settle(rule, None, self._clock.now(), problem, outcome)
