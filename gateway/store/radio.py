"""Radio sessions, counters, the downlink queue, and what is missing from each box's history."""

from typing import Literal

from msgspec import Struct, field

from gateway.lorawan.adr import Tuning
from gateway.store.database import Database
from gateway.store.states import States


class Session(Struct, omit_defaults=True):
    stage: Literal["abp", "offered", "joined", "ended"]
    origin: bytes  # the key in the device table that it stems from, without which it is void
    address: int
    network_key: bytes
    application_key: bytes
    up: int | None = None  # the last counter accepted
    down: int = 0  # the next counter to send
    heard: int = 0  # when `up` first arrived
    mics: list[bytes] = []  # of the latest frames, which tells a replay from a restart
    answers: int = 0  # how often `up` came up for an answer
    answered: int = 0  # and when it last did
    restart: tuple[int, int] | None = None  # since when frames are held back, and the last one's counter
    retired: int = 0  # the highest counter from before a restart
    sensible: int = 1  # payloads in a row that made sense, until they prove the AppSKey
    tuning: Tuning = field(default_factory=Tuning)

    def __repr__(self) -> str:
        return f"Session({self.stage})"


class Sessions(Struct, omit_defaults=True):
    all: list[Session] = []
    join_nonce: int = 0
    joined: int = 0  # when a request was last accepted


class Downlink(Struct, omit_defaults=True):
    payload: bytes
    port: int = 1
    confirmed: bool = False
    queued: int | None = None  # None is rimegate's own, which is never queued
    tries: int = 0


class Gap(Struct, omit_defaults=True):
    """The time between two live readings with others missing in between."""

    start: int
    end: int
    step: int  # between the missing ones
    step_is_guess: bool = False
    from_join: bool = False  # no reading is at its start, which lies one step before the join
    records: list[int] = []  # what has come since, by the sensor's clock
    tries: int = 0  # since one last came


class Ledger(Struct, omit_defaults=True):
    """What back-fill knows of one box."""

    counter: int | None = None
    skipped: int | None = 0  # frames since the last live reading. None is unknown.
    live: int | None = None  # that reading's time
    joined: int | None = None  # until there is one
    interval: int | None = None
    offset: int = 0  # how far the sensor's clock is ahead
    offset_found: int | None = None
    clock: Literal["off", "unset"] | None = None  # why it should be set
    clock_is_new: bool = False  # it has joined, and may have missed the answer to its one request for the time
    has_answered: bool = False
    gaps: list[Gap] = []
    asked: tuple[int, int] | None = None  # the last request, by the sensor's clock
    may_ask: bool = False
    requests: list[int] = []  # their times in the last day


class ReturnPath(Struct):
    """The way to a box through a network server."""

    topic: str  # on which its uplinks arrive
    asked_after: int = 0  # the time of the reading after which back-fill last asked


class Radio:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.sessions = States(db, "radio_secrets", "sessions", Sessions)
        self.downlinks = States(db, "device_states", "downlinks", list[Downlink])
        self.return_paths = States(db, "device_states", "return path", ReturnPath)
        self.ledgers = States(db, "device_states", "ledger", Ledger)

    def boxes_at(self, address: int) -> list[str]:
        """By ABP or by joining. An address is not unique."""
        sql = """SELECT deviceid FROM secrets WHERE name = 'devaddr' AND value = ?
                 UNION SELECT deviceid FROM radio_addresses WHERE address = ?"""
        return [deviceid for (deviceid,) in self._db.execute(sql, (f"{address:08X}", address))]

    def has_used(self, deviceid: str, nonce: int) -> bool:
        return bool(self._db.value("SELECT 1 FROM radio_nonces WHERE deviceid = ? AND nonce = ?", deviceid, nonce))

    def note_join(self, deviceid: str, nonce: int, address: int) -> None:
        self._db.execute("INSERT OR IGNORE INTO radio_nonces VALUES (?, ?)", (deviceid, nonce))
        self._db.execute("INSERT OR IGNORE INTO radio_addresses VALUES (?, ?)", (address, deviceid))
