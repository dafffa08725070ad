"""What rules remember: one record for each device, written in the same commit as its readings."""

from collections.abc import Callable

from msgspec import Struct, field

from gateway.rules import Memory, Pauses
from gateway.store.database import Database
from gateway.store.limits import Limits
from gateway.store.states import States


class RuleState(Struct, array_like=True, gc=False):
    rules: int = 0  # a digest of the rules that this is the state of
    fitting: int = 0
    memory: Memory = field(default_factory=Memory)
    newest: int = 0  # when the device last reported anything
    lacking: dict[str, int] = {}  # watched sensors, and the first of the reports that have come without them
    missing: list[str] = []  # those of them that an alert was raised for
    firing: list[str] = []
    periodic: list[str] = []  # the states that follow a metric, and so go by the gateway's clock


class RuleStates(States[RuleState]):
    def __init__(self, db: Database) -> None:
        self.before_commit: dict[int, Callable[[], None]] = {}
        """Work on a device that needs all of a commit's readings. It is done once, or dropped with the commit."""
        db.before_commit.append(self._finish)
        db.on_stale.append(self.before_commit.clear)
        super().__init__(db, "device_states", "rules", RuleState)
        self.limits = Limits(db)
        self.pauses = States(db, "device_states", "pauses", Pauses)

    def _finish(self) -> None:
        while self.before_commit:
            self.before_commit.popitem()[1]()
