"""The dead letters at a glance."""

from gateway.store.database import Database
from gateway.store.dead_letters import DeadLetter


def newest(db: Database, limit: int) -> list[DeadLetter]:
    """Without their messages."""
    sql = "SELECT id, time, deviceid, name, reason, detail, input, '' FROM dead_letters ORDER BY id DESC LIMIT ?"
    return [DeadLetter(*row) for row in db.execute(sql, [limit])]
