"""Radio sessions, counters and the downlink queue."""

from gateway.store.database import Database


class Radio:
    def __init__(self, db: Database) -> None:
        self._db = db
