"""Which alerts each `[[notify]]` has yet to finish with, and when it last told of them."""

from collections.abc import Collection, Iterable

from msgspec import Struct

from gateway.store.database import Database
from gateway.store.states import States


class Notice(Struct, frozen=True):
    noticed: int  # when the daemon first knew of the alert, which an escalation counts from
    told: int | None


class Notices:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._marks = States(db, "gateway_states", "notices", int)

    def follow(self, routes: Collection[str], now: int) -> None:
        """A new route takes on the open alerts, and one that has left the config is forgotten."""
        with self._db.transaction():
            self._db.execute(f"DELETE FROM notices WHERE route NOT IN ({', '.join('?' * len(routes))})", list(routes))
            self._add(routes, now, "closed IS NULL")

    def gather(self, routes: Collection[str], now: int) -> None:
        """Hands each route the alerts that have been raised since the last call, by whichever process."""
        if self._newest() > self.mark():
            with self._db.transaction():
                self._add(routes, now, f"id > {self.mark()}")
                self._marks.put("gathered", self._newest())

    def mark(self) -> int:
        """Rises whenever routes have been handed alerts."""
        return self._marks.get("gathered") or 0

    def of_route(self, route: str) -> dict[int, Notice]:
        rows = self._db.execute("SELECT alert, noticed, told FROM notices WHERE route = ?", [route])
        return {alert: Notice(noticed, told) for alert, noticed, told in rows}

    def record(self, route: str, now: int, told: Iterable[int], finished: Iterable[int]) -> None:
        with self._db.transaction():
            where = "WHERE route = ? AND alert = ?"
            self._db.executemany(f"UPDATE notices SET told = ? {where}", [(now, route, id_) for id_ in told])
            self._db.executemany(f"DELETE FROM notices {where}", [(route, id_) for id_ in finished])

    def move(self, since: int, offset: int) -> None:
        """After a step of the clock."""
        for column in ("noticed", "told"):
            self._db.execute(f"UPDATE notices SET {column} = {column} + ? WHERE {column} >= ?", (offset, since))

    def _newest(self) -> int:
        return self._db.value("SELECT max(id) FROM alerts") or 0

    def _add(self, routes: Collection[str], now: int, where: str) -> None:
        sql = f"INSERT OR IGNORE INTO notices SELECT ?, id, ?, NULL FROM alerts WHERE {where}"
        self._db.executemany(sql, [(route, now) for route in routes])
