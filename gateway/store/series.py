"""Gives numbers to series and channels, and turns stored rows back into tall readings."""

from collections.abc import Iterable, Iterator

from gateway.model import SHOWN_FLAGS, Device, Item, Measurement, Value, flag_names
from gateway.store.database import Database
from gateway.store.devices import Devices
from gateway.times import utc_text

Row = tuple[int, int, Value, int, int]
"""A stored reading: time, series, value, flags, channel."""


class _Ids(dict[tuple[int, str, str | None], tuple[int, int]]):
    def __init__(self, db: Database, devices: Devices) -> None:
        self._db, self._devices = db, devices

    def __missing__(self, key: tuple[int, str, str | None]) -> tuple[int, int]:
        fitting, sensor, unit = key
        value, device = self._db.value, self._devices.fitting(fitting).device.id
        series = value("SELECT id FROM series WHERE device = ? AND sensor = ?", device, sensor) or value(
            "INSERT INTO series (device, sensor) VALUES (?, ?) RETURNING id", device, sensor
        )
        row = series, fitting, unit
        channel = value("SELECT id FROM channels WHERE series = ? AND fitting = ? AND unit IS ?", *row) or value(
            "INSERT INTO channels (series, fitting, unit) VALUES (?, ?, ?) RETURNING id", *row
        )
        self[key] = series, channel
        return series, channel


class Series:
    def __init__(self, db: Database, devices: Devices, site: str) -> None:
        self._db, self._devices, self._site = db, devices, site
        self.ids = _Ids(db, devices)
        """The series and the channel, by a fitting's id, a sensor and a unit. They are made if they are new."""
        self._templates: dict[int, Item] = {}
        self._templates_revision: str | None = None
        db.on_stale += [self.ids.clear, self._templates.clear]

    def count(self) -> int:
        return self._db.value("SELECT max(id) FROM series") or 0

    def matching(self, device: Device | None = None, sensor: str | None = None) -> list[int]:
        """In the order in which they were first seen."""
        where = f"{'device = ?1' if device else '?1 IS NULL'} AND (?2 IS NULL OR sensor = ?2)"
        rows = self._db.execute(f"SELECT id FROM series WHERE {where} ORDER BY id", (device and device.id, sensor))
        return [id_ for (id_,) in rows]

    def tall(self, rows: Iterable[Row], first_seq: int | None = None) -> list[Item]:
        if self._templates_revision != self._devices.revision:
            self._templates_revision = self._devices.revision
            self._templates.clear()
        readings, last_time, text = [], None, ""
        for seq, (time, _, value, flags, channel) in enumerate(rows, first_seq or 0):
            if time != last_time:
                last_time, text = time, utc_text(time)
            reading = (self._templates.get(channel) or self._template(channel)).copy()
            reading["seq"], reading["time"], reading["value"] = seq, text, value
            if first_seq is None:
                del reading["seq"]
            if flags & SHOWN_FLAGS:
                reading["flags"] = flag_names(flags)
            readings.append(reading)
        return readings

    def measurements(self, rows: Iterable[Row]) -> Iterator[tuple[int, str, Measurement]]:
        """Each with its time and its box."""
        for time, _, value, flags, channel in rows:
            template = self._templates.get(channel) or self._template(channel)
            yield time, template["deviceid"], Measurement(template["sensor"], value, template["unit"], flags)

    def _template(self, channel: int) -> Item:
        sql = "SELECT fitting, sensor, unit FROM channels JOIN series ON series.id = series WHERE channels.id = ?"
        if not (found := self._db.execute(sql, [channel]).fetchall()):
            raise self._db.damaged("a reading belongs to no series")
        [(fitting_id, sensor, unit)] = found
        fitting = self._devices.fitting(fitting_id)
        self._templates[channel] = template = {
            "seq": None,
            "site": self._site,
            "time": None,
            "deviceid": fitting.deviceid,
            "name": fitting.device.name,
            "displayname": fitting.device.columns.get("displayname"),
            "address": fitting.device.columns.get("address"),
            "manufacturer": fitting.columns.get("manufacturer"),
            "partnumber": self._devices.partnumber(fitting),
            "sensor": sensor,
            "value": None,
            "unit": unit,
        }
        return template
