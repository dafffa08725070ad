"""Alerts as they stand, and the log of their changes. A rule has one open alert for each device or subject."""

from functools import cached_property

import orjson
from msgspec import Struct

from gateway.model import Device, Item, Value
from gateway.store.database import Database
from gateway.store.devices import Devices
from gateway.times import utc_text

About = Device | str | None
"""What an alert concerns: a device, a named part of the gateway, or the gateway as a whole."""


class Alert(Struct):
    id: int
    rule: str
    device: int | None
    subject: str | None
    deviceid: str | None
    opened: int
    closed: int | None
    value: Value | None
    message: str
    outcome: str | None  # why it closed


class Alerts:
    def __init__(self, db: Database, devices: Devices, site: str) -> None:
        self._db, self._devices, self._site = db, devices, site
        db.on_stale.append(self._forget)

    @cached_property
    def _open(self) -> dict[tuple[str, int | str | None], Alert]:
        return {(alert.rule, alert.device or alert.subject): alert for alert in self._select("closed IS NULL")}

    def _forget(self) -> None:
        self.__dict__.pop("_open", None)

    def find(self, rule: str, about: About = None) -> Alert | None:
        return self._open.get((rule, about.id if isinstance(about, Device) else about))

    def all_open(self) -> list[Alert]:
        return list(self._open.values())

    def open(
        self,
        rule: str,
        about: About,
        time: int,
        message: str,
        value: Value | None = None,
        closed: int | None = None,
    ) -> None:
        """Does nothing if it is open already. With `closed` it records something that is over."""
        if closed is None and self.find(rule, about):
            return
        whom = (about.id, None, about.deviceid) if isinstance(about, Device) else (None, about, None)
        sql = "INSERT INTO alerts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL) RETURNING *"
        [row] = self._db.execute(sql, (rule, *whom, time, closed, value, message))
        alert = Alert(*row)
        if closed is None:
            self._open[rule, alert.device or alert.subject] = alert
        self._log(alert)

    def close(self, alert: Alert, time: int, outcome: str) -> None:
        """Does nothing if it is closed already."""
        key = alert.rule, alert.device or alert.subject
        if (current := self._open.get(key)) and current.id == alert.id:
            del self._open[key]
            current.closed, current.outcome = max(time, current.opened), outcome
            self._db.execute(
                "UPDATE alerts SET closed = ?, outcome = ? WHERE id = ?", (current.closed, outcome, alert.id)
            )
            self._log(current)

    def items(self, *, closed_too: bool = False) -> list[Item]:
        return [self._item(alert) for alert in self._select("true" if closed_too else "closed IS NULL")]

    def head(self) -> int:
        return self._db.value("SELECT seq FROM sqlite_sequence WHERE name = 'alert_log'") or 0

    def count_after(self, position: int) -> int:
        return self.head() - position

    def after(self, position: int, limit: int) -> tuple[list[Item], int]:
        rows = self._db.execute("SELECT * FROM alert_log WHERE position > ? LIMIT ?", (position, limit)).fetchall()
        return [orjson.loads(alert) for _, alert in rows], rows[-1][0] if rows else position

    def trim(self, delivered: int | None) -> None:
        limit = self.head() if delivered is None else delivered
        if self._db.value("SELECT count(*) FROM alert_log WHERE position <= ?", limit) >= 100:
            with self._db.transaction():
                self._db.execute("DELETE FROM alert_log WHERE position <= ?", [limit])

    def _select(self, where: str) -> list[Alert]:
        return [Alert(*row) for row in self._db.execute(f"SELECT * FROM alerts WHERE {where} ORDER BY id")]

    def _log(self, alert: Alert) -> None:
        self._db.execute("INSERT INTO alert_log (alert) VALUES (?)", [orjson.dumps(self._item(alert)).decode()])

    def _item(self, alert: Alert) -> Item:
        return {
            "id": alert.id,
            "site": self._site,
            "rule": alert.rule,
            "name": self._devices.by_id(alert.device).name if alert.device else None,
            "deviceid": alert.deviceid,
            "state": "open" if alert.closed is None else "closed",
            "opened": utc_text(alert.opened),
            "closed": None if alert.closed is None else utc_text(alert.closed),
            "value": alert.value,
            "message": alert.message,
            "outcome": alert.outcome,
            "acknowledged": None,
        }
