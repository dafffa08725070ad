"""Boxes that were heard but are not in the device table."""

from gateway.model import Item, Message, Uplink
from gateway.store.database import Database

KEPT = 10_000


class Unknown:
    def __init__(self, db: Database) -> None:
        self._db = db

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

    def all(self) -> list[Item]:
        return list(self._db.tables.query("SELECT * FROM unknown_devices ORDER BY last_heard DESC"))
