"""The device table, which box was on which device when, and the boxes' secrets."""

import secrets
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import orjson

from gateway.errors import UserError
from gateway.model import Device, Fitting, normal_id
from gateway.store.database import Database
from gateway.store.states import States


class _Index:
    def __init__(self, db: Database) -> None:
        self.by_id: dict[int, Device] = {}
        self.by_name: dict[str, Device] = {}
        self.fittings: dict[int, Fitting] = {}
        self.of_box: dict[str, list[Fitting]] = {}
        self.of_device: dict[int, list[Fitting]] = {}
        for id_, name, deviceid, columns, since, removed, from_file, cells in db.execute("SELECT * FROM devices"):
            columns, cells = orjson.loads(columns), cells and orjson.loads(cells)
            self.add(Device(id_, name, deviceid, columns, since, bool(removed), bool(from_file), cells))
        for id_, device_id, deviceid, since, until, columns in db.execute("SELECT * FROM fittings"):
            device = self.by_id[device_id]
            self.fit(Fitting(id_, device, deviceid, since, until, orjson.loads(columns) if columns else device.columns))

    def add(self, device: Device) -> None:
        self.by_id[device.id] = self.by_name[device.name] = device

    def fit(self, fitting: Fitting) -> None:
        self.fittings[fitting.id] = fitting
        self.of_box.setdefault(fitting.deviceid, []).append(fitting)
        self.of_device.setdefault(fitting.device.id, []).append(fitting)


class Devices:
    """Held in memory, and read again only when its revision has changed."""

    def __init__(self, db: Database, meta: States[Any]) -> None:
        self._db, self._meta = db, meta
        self.default_partnumber: str | None = None
        self._indexed_revision: str | None = None
        db.on_stale.append(self._forget_if_changed)

    @property
    def revision(self) -> str | None:
        return self._meta.get("device_revision")

    @cached_property
    def _index(self) -> _Index:
        with self._db.snapshot():
            self._indexed_revision = self.revision
            return _Index(self._db)

    def _forget_if_changed(self) -> None:
        if self._indexed_revision != self.revision:
            self.__dict__.pop("_index", None)

    def all(self) -> list[Device]:
        return [device for device in self._index.by_id.values() if not device.removed]

    def count(self) -> int:
        """Without reading the table into memory."""
        return int(self._db.value("SELECT count(*) FROM devices WHERE NOT removed"))

    def everything(self) -> list[Device]:
        """The removed ones too."""
        return list(self._index.by_id.values())

    def by_id(self, id_: int) -> Device:
        return self._index.by_id[id_]

    def named(self, name: str) -> Device | None:
        """A removed device keeps its name, since its history has it."""
        return self._index.by_name.get(name)

    def holding(self, deviceid: str) -> Device | None:
        return next((fitting.device for fitting in self.fittings_of_box(deviceid) if fitting.until is None), None)

    def find(self, name_or_id: str) -> Device:
        deviceid = normal_id(name_or_id)
        device = self.named(name_or_id) or self.holding(deviceid)
        if not device and (past := self._index.of_box.get(deviceid)):
            device = past[-1].device
        if not device:
            raise UserError(f"no device has the name or id {name_or_id!r}; `rimegate devices list` shows them")
        return device

    def partnumber(self, box: Device | Fitting) -> str | None:
        return box.columns.get("partnumber") or self.default_partnumber

    def fitting(self, id_: int) -> Fitting:
        return self._index.fittings[id_]

    def fittings_of_box(self, deviceid: str) -> list[Fitting]:
        """Oldest first, without those on removed devices."""
        return [fitting for fitting in self._index.of_box.get(deviceid, ()) if not fitting.device.removed]

    def fittings_of(self, device: Device) -> list[Fitting]:
        return self._index.of_device[device.id]

    def add(self, name: str, deviceid: str, now: int) -> Device:
        device = Device(next(reversed(self._index.by_id), 0) + 1, name, deviceid, {}, now)
        self.save(device)
        self._fit(device, None)
        return device

    def save(self, device: Device) -> None:
        cells = None if device.file_cells is None else orjson.dumps(device.file_cells).decode()
        row = (device.id, device.name, device.deviceid, orjson.dumps(device.columns).decode())
        state = (device.watched_since, device.removed, device.from_file, cells)
        self._index.add(device)
        self._db.execute(
            """INSERT INTO devices VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET
               (name, deviceid, columns, watched_since, removed, from_file, file_cells)
               = (?2, ?3, ?4, ?5, ?6, ?7, ?8)""",
            row + state,
        )
        self._revise()

    def rename(self, device: Device, name: str) -> None:
        if self.named(device.name) is device:
            del self._index.by_name[device.name]
        device.name = name
        self.save(device)

    def swap(self, device: Device, deviceid: str, at: int) -> Fitting:
        """Ends the device's fitting, which keeps the old box's make and model, and returns it."""
        old = self.fittings_of(device)[-1]
        old.until, old.columns = at, dict(device.columns)
        self._db.execute(
            "UPDATE fittings SET until = ?, columns = ? WHERE id = ?",
            (at, orjson.dumps(old.columns).decode(), old.id),
        )
        device.deviceid = deviceid
        self.save(device)
        self._fit(device, at)
        return old

    def move_swap(self, old: Fitting, new: Fitting, at: int) -> None:
        old.until = new.since = at
        self._db.execute("UPDATE fittings SET until = ? WHERE id = ?", (at, old.id))
        self._db.execute("UPDATE fittings SET since = ? WHERE id = ?", (at, new.id))
        self._revise()

    def _fit(self, device: Device, since: int | None) -> None:
        sql = "INSERT INTO fittings (device, deviceid, since) VALUES (?, ?, ?) RETURNING id"
        id_ = self._db.value(sql, device.id, device.deviceid, since)
        self._index.fit(Fitting(id_, device, device.deviceid, since, None, device.columns))

    def secrets(self, deviceid: str) -> dict[str, str]:
        return dict(self._db.execute("SELECT name, value FROM secrets WHERE deviceid = ?", [deviceid]))

    def set_secrets(self, deviceid: str, values: Mapping[str, str]) -> None:
        """An empty value deletes that secret."""
        rows = [(deviceid, name, value) for name, value in values.items()]
        self._db.executemany("INSERT OR REPLACE INTO secrets VALUES (?, ?, ?)", rows)
        self._db.execute("DELETE FROM secrets WHERE deviceid = ? AND value = ''", [deviceid])
        self._revise()

    def _revise(self) -> None:
        """Random, so that a change that was rolled back is never taken for another process's."""
        revision = secrets.token_hex(6)
        self._meta.put("device_revision", revision)
        self._indexed_revision = revision
