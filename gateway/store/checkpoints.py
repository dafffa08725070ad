"""How far each logger file has been read."""

from gateway.store.database import Database


class Checkpoints:
    def __init__(self, db: Database) -> None:
        self._db = db
