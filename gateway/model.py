"""The values that pass between the layers. Times are milliseconds since the epoch.

A *device* is a row of the device table: the freezer, with its lasting name. A *deviceid* is the box that is
fitted to it for a time. A *sensor* is one quantity that the box measures, such as `temperature`.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal

from msgspec import Raw, Struct

from gateway.errors import Rejection
from gateway.times import MINUTE

Value = float | int | str
Item = dict[str, Any]
"""A reading, alert or dead letter in the form that users see."""

Log = Literal["alerts", "readings", "dead-letters"]
LOGS: tuple[Log, ...] = ("alerts", "readings", "dead-letters")  # the most urgent first

BACKFILL, SUSPECT, CORRECTED, CLOCK = 1, 2, 4, 8
_FLAG_NAMES = {BACKFILL: "backfill", SUSPECT: "suspect", CORRECTED: "corrected", CLOCK: "clock"}
SPAN_SHIFT = 8
"""Above these bits, flags hold the number of the unsynchronised span of our clock that stamped the reading."""
SHOWN_FLAGS = (1 << SPAN_SHIFT) - 1

CLOCK_TOLERANCE = 5 * MINUTE
"""A time further than this ahead of its arrival is doubtful."""

BOX_SENSORS = ("battery", "battery_status", "rssi", "snr", "f_counter")
"""They tell of the hardware, and not of what that watches."""

OFFLINE = "offline"
"""The rule of the alert for a device that is silent."""

MAX_MESSAGE_BYTES = 256 * 1024

_SEPARATORS = re.compile(r"^0[xX]|[\s:-]")
_EUI = re.compile(r"[0-9A-F]{16}")
_SECRET_COLUMN = re.compile(
    r"^devaddr$|(app|nwk|net|api|root|session|network|application)s?key|(^|_)key(s|hex|\d+)?(_|$)"
    r"|(^|_|at|ota)pin(s|code|\d+)?(_|$)|(^|_)(pwd|pw|psk)\d*(_|$)|pass_?(w|code|phrase)|token|secret"
    r"|schl(ü|ue|u)ssel|kennwort|(^|_)(clé|cle|clave)(_|$)"
)


def flag_names(flags: int) -> list[str]:
    return [name for bit, name in _FLAG_NAMES.items() if flags & bit]


def bare_hex(text: str) -> str:
    return _SEPARATORS.sub("", text.strip()).upper()


def is_eui(text: str) -> bool:
    return _EUI.fullmatch(text) is not None


def normal_id(text: str) -> str:
    """An EUI in upper case without separators; any other id as it is."""
    if is_eui(text):
        return text
    eui = bare_hex(text)
    return eui if is_eui(eui) else text.strip()


@lru_cache(maxsize=1024)
def is_secret(column: str) -> bool:
    return _SECRET_COLUMN.search(column) is not None


class Message(Struct, frozen=True, gc=False):
    """What an input heard, before anything is known about it."""

    input: str
    body: bytes
    received: int
    retained: bool = False  # a broker kept it, for an unknown time
    replayed: bool = False  # a dead letter, whose `received` is already its own time
    answerable: bool = False  # the input can transmit, and the sensor is about to listen


class RawFrame(Struct, frozen=True, gc=False):
    """A LoRaWAN frame as it was on the air."""

    phy: bytes
    rssi: float | None = None
    snr: float | None = None

    def line(self) -> bytes:
        signal = ",".join("" if each is None else str(each) for each in (self.rssi, self.snr))
        return f"{self.phy.hex()},{signal}".rstrip(",").encode()


class Measurement(Struct, frozen=True, gc=False):
    sensor: str
    value: Value
    unit: str | None = None
    flags: int = 0


class Sample(Struct, frozen=True, gc=False):
    """What was measured at one moment: at `time` if the box recorded one, else `age` before the uplink."""

    measurements: list[Measurement]
    time: int | None = None
    age: int = 0
    flags: int = 0


class Decoded(Struct, frozen=True, gc=False):
    samples: list[Sample]
    status: dict[str, Any] = {}
    log_is_empty: bool = False  # the box's log has nothing for the span that was asked


class Uplink(Struct, frozen=True, gc=False):
    deviceid: str
    port: int | None
    payload: bytes | None
    counter: int | None = None
    time: int | None = None
    rssi: float | None = None
    snr: float | None = None
    carried: Raw | None = None  # the JSON of values that the sender decoded, unread until they are needed
    doubt: Rejection | None = None  # why it must wait as a dead letter, though it is authentic


class Device(Struct):
    id: int
    name: str
    deviceid: str
    columns: dict[str, str]  # every other cell that is filled, but for the secrets
    watched_since: int  # silence before this does not count
    removed: bool = False
    from_file: bool = False  # the device file made this row, so it may retire it
    file_cells: dict[str, str] | None = None  # the row as that file last had it, secrets hashed

    @property
    def active(self) -> bool:
        return self.columns.get("active") != "0"


class Fitting(Struct):
    """A box on a device from one time until another. None is open-ended."""

    id: int
    device: Device
    deviceid: str
    since: int | None
    until: int | None
    columns: dict[str, str]  # the device's own, or a copy made when the box was taken off

    def covers(self, time: int) -> bool:
        return (self.since is None or self.since <= time) and (self.until is None or time < self.until)


def fitted_at(fittings: Iterable[Fitting], time: int) -> Fitting | None:
    for fitting in fittings:
        if fitting.covers(time):
            return fitting
    return None


class Health(Struct, frozen=True):
    up: bool
    detail: str = ""


STARTING = Health(False, "starting")
