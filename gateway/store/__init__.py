"""Everything that is kept, in one SQLite file. No other package knows a table."""

import secrets
import socket
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, Self

from gateway.errors import StorageError
from gateway.model import Device, Health, Item, Log
from gateway.store.accounts import Accounts
from gateway.store.alerts import Alerts
from gateway.store.checkpoints import Checkpoints
from gateway.store.cursors import Cursors
from gateway.store.database import Database
from gateway.store.dead_letters import DeadLetters
from gateway.store.devices import Devices
from gateway.store.history import History
from gateway.store.radio import Radio
from gateway.store.readings import Readings
from gateway.store.rule_states import RuleStates
from gateway.store.series import Series
from gateway.store.states import Counts, Link, States
from gateway.store.tail import Tail
from gateway.store.unknown import Unknown


class AppendOnlyLog(Protocol):
    """Positions only rise, and none is used twice."""

    def head(self) -> int: ...

    def count_after(self, position: int) -> int: ...

    def after(self, position: int, limit: int) -> tuple[list[Item], int]:
        """About `limit` items, and the position of the last."""


class Store:
    def __init__(self, path: Path, site: str | None = None, *, read_only: bool = False, installation: str = "") -> None:
        self.database = db = Database(path, read_only=read_only)
        self.meta: States[Any] = States(db, "gateway_states", "meta", object)
        self.counts = States(db, "gateway_states", "counts", Counts)
        self.health = States(db, "gateway_states", "health", Health)
        """Of each part, by its heading in the config and its name."""
        self.links = States(db, "device_states", "link", Link)
        try:
            with db.errors_in_words():
                host = self._own("host", socket.gethostname())
                self.site = site or host
                self.id = self._own("id", secrets.token_hex(6))
                self.installation = self._own("installation", installation or self.id)
                """Unlike `id`, it outlasts the loss of the database: brokers keep its queue."""
        except StorageError:
            db.close()
            raise
        self.devices = Devices(db, self.meta)
        self.unknown = Unknown(db, self.meta)
        self.series, self.tail = Series(db, self.devices, self.site), Tail(db, self.meta)
        self.readings = Readings(db, self.meta, self.series, self.tail)
        self.history = History(db, self.series, self.tail)
        self.accounts = Accounts(db)
        self.alerts = Alerts(db, self.devices, self.site)
        self.dead_letters = DeadLetters(db, self.meta, self.site)
        self.cursors = Cursors(db)
        self.radio = Radio(db)
        self.checkpoints = Checkpoints(db)
        self.rule_states = RuleStates(db)
        self.logs: dict[Log, AppendOnlyLog] = {
            "alerts": self.alerts,
            "readings": self.readings,
            "dead-letters": self.dead_letters,
        }

    def _own(self, key: str, if_new: str) -> str:
        if self.meta.get(key) is None:
            if self.database.is_read_only:
                return if_new
            with self.transaction():
                self.meta.put(key, self.meta.get(key) or if_new)
        return str(self.meta.get(key))

    def source_of(self, device: Device) -> str:
        """The group that access to a device is granted by."""
        return device.columns.get("source") or self.site

    def transaction(self, *, dry_run: bool = False) -> AbstractContextManager[None]:
        return self.database.transaction(dry_run=dry_run)

    def trim(self) -> None:
        """Drops some of what every upstream has had. History, alerts and dead letters stay."""
        self.readings.trim(self.cursors.slowest("readings"))
        self.alerts.trim(self.cursors.slowest("alerts"))

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
