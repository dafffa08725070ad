"""Boxes that were heard but are not in the device table."""

from typing import Any

from gateway.model import Item, Message, Uplink
from gateway.store.database import Database
from gateway.store.states import States

KEPT = 10_000


class Unknown:
    def __init__(self, db: Database, meta: States[Any]) -> None:
        self._db, self._meta = db, meta

    @property
    def dropped(self) -> int:
        return self._meta.get("unknown_dropped") or 0

    def count(self, uplink: Uplink, message: Message) -> None:
        count = self._db.value(
            """INSERT INTO unknown_devices VALUES (?1, 1, ?2, ?2, ?3, ?4) ON CONFLICT DO UPDATE
               SET count = count + 1, last_heard = ?2, rssi = ?3, input = ?4 RETURNING count""",
            uplink.deviceid,
            message.received,
            uplink.rssi,
            message.input,
        )
        if count == 1 and self._db.value("SELECT count(*) FROM unknown_devices") > KEPT:
            self._db.execute(
                """DELETE FROM unknown_devices
                   WHERE deviceid IN (SELECT deviceid FROM unknown_devices ORDER BY last_heard LIMIT ?)""",
                [KEPT // 10],
            )
            self._meta.put("unknown_dropped", self.dropped + KEPT // 10)

    def all(self) -> list[Item]:
        rows = self._db.execute("SELECT * FROM unknown_devices ORDER BY last_heard DESC")
        keys = [column[0] for column in rows.description]
        return [dict(zip(keys, row, strict=True)) for row in rows]
