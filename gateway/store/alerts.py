"""Alerts as they stand, and the log of their changes. A rule has one open alert for each device or subject."""

from functools import cached_property
from typing import Any, Literal

import msgspec
import orjson
from msgspec import Struct

from gateway.config.rules import Severity
from gateway.errors import UserError
from gateway.model import Device, Item, Value
from gateway.store.database import Database
from gateway.store.devices import Devices
from gateway.store.notices import Notices
from gateway.store.silences import Silences, checked_note, checked_user
from gateway.times import END_OF_TIME, utc_text

About = Device | str | None
"""What an alert concerns: a device, a named part of the gateway, or the gateway as a whole."""


class Action(Struct, frozen=True):
    """What a person did about an alert."""

    kind: Literal["acknowledged", "closed"]
    time: int
    user: str
    note: str | None


class Breach(Struct):
    """The limit that an alert is about."""

    trigger: str
    sensor: str
    unit: str | None
    level: float
    low: bool
    since: int  # the first reading past the level, which with `for` is before the alert opened
    recovered: bool = False  # the readings went on until one was back within the limit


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
    outcome: str | None  # why it closed; None if it was over before it was raised
    severity: Severity
    breach: Breach | None
    actions: list[Action]  # oldest first

    @property
    def since(self) -> int:
        return self.breach.since if self.breach else self.opened

    @property
    def end_unknown(self) -> bool:
        """A breach that closed without being seen to end: by hand, with its rule, or after its sensor had died."""
        return self.closed is not None and self.breach is not None and not self.breach.recovered

    def action(self, kind: Literal["acknowledged", "closed"]) -> Action | None:
        """The first of its kind."""
        return next((each for each in self.actions if each.kind == kind), None)


_decode_details = msgspec.json.Decoder(tuple[Breach | None, list[Action]]).decode


class Alerts:
    def __init__(self, db: Database, devices: Devices, site: str) -> None:
        self._db, self._devices, self._site = db, devices, site
        self.silences, self.notices = Silences(db), Notices(db)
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

    def open_on(self, device: Device) -> list[Alert]:
        return self._select("device = ? AND closed IS NULL", device.id)

    def get(self, id_: int) -> Alert:
        """Raises UserError if there is none."""
        if not 0 < id_ < 2**63 or not (found := self._select("id = ?", id_)):
            raise UserError(f"there is no alert {id_}; `rimegate alerts list --all` shows them")
        return found[0]

    def latest(self, rule: str, device: Device) -> Alert | None:
        found = self._select("device = ? AND rule = ?", device.id, rule, order="id DESC LIMIT 1")
        return found[0] if found else None

    def of_device(self, device: Device, start: int = -END_OF_TIME, end: int = END_OF_TIME) -> list[Alert]:
        """Those that touch the span from `start` up to `end`, oldest first. A breach counts from its `since`.

        `actions` has who acknowledged or closed each, when, and their notes. See also `Alert.end_unknown`.
        """
        found = self._select("device = ? AND (closed IS NULL OR closed >= ?)", device.id, start, order="opened, id")
        return [alert for alert in found if alert.since < end]

    def page(
        self,
        *,
        state: Literal["open", "closed"] | None = None,
        device: Device | None = None,
        before: int | None = None,
        limit: int = 50,
    ) -> list[Alert]:
        """The newest first. For the next page, pass the last one's id as `before`."""
        wanted = {"open": "closed IS NULL", "closed": "closed IS NOT NULL", None: "true"}[state]
        where = f"{wanted} AND {'device = ?1' if device else '?1 IS NULL'} AND id < ?2"
        return self._select(where, device and device.id, before or END_OF_TIME, limit, order="id DESC LIMIT ?3")

    def noticed_by(self, route: str) -> list[Alert]:
        """Those that a `[[notify]]` has not finished with."""
        return self._select("id IN (SELECT alert FROM notices WHERE route = ?)", route)

    def open(
        self,
        rule: str,
        about: About,
        time: int,
        message: str,
        value: Value | None = None,
        closed: int | None = None,
        *,
        severity: Severity = "critical",
        breach: Breach | None = None,
    ) -> None:
        """Does nothing if it is open already. With `closed` it records something that is over."""
        if closed is None and self.find(rule, about):
            return
        whom = (about.id, None, about.deviceid) if isinstance(about, Device) else (None, about, None)
        row = (rule, *whom, time, closed, value, message, None, severity)
        sql = "INSERT INTO alerts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING *"
        [stored] = self._db.execute(sql, (*row, msgspec.json.encode((breach, [])).decode()))
        self._note(_alert(stored))

    def close(self, alert: Alert, time: int, outcome: str, *, recovered: bool = False) -> None:
        """Does nothing if it is closed already."""
        if (current := self._open.get((alert.rule, alert.device or alert.subject))) and current.id == alert.id:
            current.closed, current.outcome = max(time, current.opened), outcome
            if current.breach:
                current.breach.recovered = recovered
            self.save(current)

    def settle(self, rule: str, about: About, now: int, problem: str | None, outcome: str) -> None:
        """Keeps an alert open for as long as there is a problem. It writes only when that changes."""
        if bool(problem) != bool(alert := self.find(rule, about)):
            with self._db.transaction():
                if problem:
                    self.open(rule, about, now, problem)
                elif alert:
                    self.close(alert, now, outcome)

    def acknowledge(self, id_: int, user: str, now: int, note: str | None = None) -> Alert:
        """Stops its repeats and escalation, and leaves it open. Again, or on a closed one, it adds a note.

        Like `close_by_hand`, it is a transaction of its own unless inside one, and raises UserError.
        """
        with self._db.transaction():
            alert = self.get(id_)
            alert.actions.append(Action("acknowledged", now, checked_user(user), checked_note(note)))
            self.save(alert)
        return alert

    def close_by_hand(self, id_: int, user: str, now: int, note: str) -> Alert:
        """Ends an alert that no reading will end. If readings past the limit do come, a new one opens."""
        with self._db.transaction():
            alert = self.get(id_)
            if alert.closed is not None:
                raise UserError(f"alert {id_} is closed already")
            if not (reason := checked_note(note)):
                raise UserError("closing an alert needs a note that says why")
            alert.actions.append(Action("closed", now, checked_user(user), reason))
            alert.closed, alert.outcome = max(now, alert.opened), f"closed by {user}: {reason}"
            self.save(alert)
        return alert

    def newest(self) -> int:
        return self._db.value("SELECT max(id) FROM alerts") or 0

    def among(self, ids: list[int], *, or_after: int = END_OF_TIME) -> list[Alert]:
        return self._select("id > ? OR id IN (SELECT value FROM json_each(?))", or_after, orjson.dumps(ids).decode())

    def correct(self, alert: Alert) -> None:
        """`save`, without telling anybody again."""
        self._update(alert)
        self._forget()

    def save(self, alert: Alert) -> None:
        self._update(alert)
        self._note(alert)

    def _update(self, alert: Alert) -> None:
        details = msgspec.json.encode((alert.breach, alert.actions)).decode()
        self._db.execute(
            "UPDATE alerts SET (opened, closed, value, message, outcome, details) = (?, ?, ?, ?, ?, ?) WHERE id = ?",
            (alert.opened, alert.closed, alert.value, alert.message, alert.outcome, details, alert.id),
        )

    def items(self, *, closed_too: bool = False) -> list[Item]:
        return [self.item(alert) for alert in self._select("true" if closed_too else "closed IS NULL")]

    def item(self, alert: Alert) -> Item:
        """As users see it."""
        acknowledged, breach = alert.action("acknowledged"), alert.breach
        return {
            "id": alert.id,
            "site": self._site,
            "rule": alert.rule,
            "name": self._devices.by_id(alert.device).name if alert.device else None,
            "deviceid": alert.deviceid,
            "state": "open" if alert.closed is None else "closed",
            "severity": alert.severity,
            "since": utc_text(alert.since),
            "opened": utc_text(alert.opened),
            "closed": None if alert.closed is None else utc_text(alert.closed),
            "sensor": breach and breach.sensor,
            "value": alert.value,
            "unit": breach and breach.unit,
            "message": alert.message,
            "outcome": alert.outcome,
            "end_unknown": alert.end_unknown,
            "acknowledged": acknowledged and _action_item(acknowledged),
            "actions": [{"action": each.kind} | _action_item(each) for each in alert.actions],
        }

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

    def _select(self, where: str, *parameters: object, order: str = "id") -> list[Alert]:
        rows = self._db.execute(f"SELECT * FROM alerts WHERE {where} ORDER BY {order}", parameters)
        return list(map(_alert, rows))

    def _note(self, alert: Alert) -> None:
        key = alert.rule, alert.device or alert.subject
        if alert.closed is None:
            self._open[key] = alert
        elif (current := self._open.get(key)) and current.id == alert.id:
            del self._open[key]
        self._db.execute("INSERT INTO alert_log (alert) VALUES (?)", [orjson.dumps(self.item(alert)).decode()])


def _alert(row: tuple[Any, ...]) -> Alert:
    return Alert(*row[:-1] + _decode_details(row[-1]))


def _action_item(action: Action) -> Item:
    return {"by": action.user, "time": utc_text(action.time), "note": action.note}
