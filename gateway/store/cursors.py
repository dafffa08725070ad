"""How far each upstream has got in each log."""

from msgspec import Struct

from gateway.model import Log
from gateway.store.database import Database
from gateway.store.states import States


class Cursor(Struct):
    positions: dict[Log, int]
    left: int | None = None  # when its upstream was found missing from the config


class Owed(Struct, frozen=True):
    """History that an upstream is still to get again."""

    start: int
    end: int
    asked: int = 0  # tells a new request from the same one


class Cursors(States[Cursor]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "gateway_states", "cursor", Cursor)
        self.resends = States(db, "gateway_states", "resend", Owed)

    def slowest(self, log: Log) -> int | None:
        return min((cursor.positions[log] for cursor in self.all().values()), default=None)
