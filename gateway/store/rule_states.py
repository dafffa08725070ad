"""What rules and notifiers remember."""

from gateway.store.database import Database


class RuleStates:
    def __init__(self, db: Database) -> None:
        self._db = db
