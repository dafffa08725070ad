"""The spans in which nobody is told of a device's alerts. The alerts themselves are recorded as ever."""

from functools import cached_property

from msgspec import Struct

from gateway.errors import UserError
from gateway.model import Device
from gateway.store.database import Database
from gateway.times import DAY

MAX_NOTE = 2000
_LONGEST_NAME = 200
LONGEST_SILENCE = 366 * DAY


class Silence(Struct, frozen=True):
    device: int
    since: int
    until: int
    user: str
    note: str | None


def checked_note(note: str | None) -> str | None:
    if note and len(note) > MAX_NOTE:
        raise UserError(f"a note may have {MAX_NOTE} characters")
    return (note or "").strip().encode(errors="replace").decode() or None


def checked_user(name: str) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME):
        raise UserError(f"a person's name must be one line of at most {_LONGEST_NAME} characters")
    return name


class Silences:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.on_stale.append(self._forget)

    @cached_property
    def latest(self) -> dict[int, Silence]:
        """Each device's last, by its id."""
        return {row[0]: Silence(*row) for row in self._db.execute("SELECT * FROM silences ORDER BY rowid")}

    def _forget(self) -> None:
        self.__dict__.pop("latest", None)

    def current(self, device: Device, now: int) -> Silence | None:
        silence = self.latest.get(device.id)
        return silence if silence and now < silence.until else None

    def of_device(self, device: Device, start: int, end: int) -> list[Silence]:
        sql = "SELECT * FROM silences WHERE device = ? AND until > ? AND since < ? ORDER BY rowid"
        return [Silence(*row) for row in self._db.execute(sql, (device.id, start, end))]

    def move(self, since: int, offset: int, ending_after: int) -> None:
        """After a step of the clock, so that each lasts as long as was asked."""
        sql = "UPDATE silences SET since = since + ?1, until = until + ?1 WHERE since >= ?2 AND until > ?3"
        self._db.execute(sql, (offset, since, ending_after))
        self._forget()

    def set(self, device: Device, user: str, now: int, length: int, note: str | None = None) -> None:
        """Silences a device from now, in place of any silence that it has. A length of zero only ends that one.

        It is a transaction of its own unless inside one, and raises UserError.
        """
        if length > LONGEST_SILENCE:
            raise UserError("a silence may last a year; for longer, make the device inactive")
        with self._db.transaction():
            self._db.execute("UPDATE silences SET until = ?1 WHERE device = ?2 AND until > ?1", (now, device.id))
            if length > 0:
                row = device.id, now, now + length, checked_user(user), checked_note(note)
                self._db.execute("INSERT INTO silences VALUES (?, ?, ?, ?, ?)", row)
            self._forget()
