"""The limits that each device has had, with their dates."""

from msgspec import Struct
from msgspec.structs import astuple, replace

from gateway.model import Device
from gateway.store.database import Database


class Limit(Struct, frozen=True):
    """A trigger's condition on one device, from one time up to another. None is open-ended."""

    trigger: str
    sensor: str
    above: float | None  # one of these two is set, and reaching it counts
    below: float | None
    release: float
    timeout: int | None  # the trigger's `for`
    since: int | None = None
    until: int | None = None


class Limits:
    def __init__(self, db: Database) -> None:
        self._db = db

    def of_device(self, device: Device) -> list[Limit]:
        rows = self._db.execute("SELECT * FROM limits WHERE device = ? ORDER BY rowid", [device.id])
        return [Limit(*row[1:]) for row in rows]

    def set(self, device: Device, limits: list[Limit], now: int) -> None:
        """These apply from now on. The first that a sensor ever has reach back over its history."""
        stored = self.of_device(device)
        current = [replace(each, since=None) for each in stored if each.until is None]
        had_limits = {each.sensor for each in stored}
        now = max([now, *(each.until or each.since or now for each in stored)])  # the dates never run backwards
        self._db.executemany(
            "UPDATE limits SET until = ? WHERE device = ? AND trigger = ? AND until IS NULL",
            [(now, device.id, each.trigger) for each in current if each not in limits],
        )
        new = [
            replace(each, since=now) if each.sensor in had_limits else each for each in limits if each not in current
        ]
        sql = "INSERT INTO limits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        self._db.executemany(sql, [(device.id, *astuple(each)) for each in new])
