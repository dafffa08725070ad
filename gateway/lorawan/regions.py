"""Regional parameters as tables, and the receive windows that follow from them. Frequencies are in Hz."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gateway.lorawan.frames import OVERHEAD

KHZ = 1000
JOIN_DELAY_S = 5
_DWELL_MS = 400
_LOWEST_RATE_IN_DWELL = 2


class Rate(NamedTuple):
    sf: int
    bandwidth_khz: int

    @property
    def snr_floor(self) -> float:
        return 10 - 2.5 * self.sf

    def airtime_ms(self, length: int, *, uplink: bool = False) -> float:
        """Of a whole frame. Only uplinks carry a radio CRC."""
        symbol_ms = 2.0**self.sf / self.bandwidth_khz
        bits_per_block = 4 * (self.sf - 2 * (symbol_ms > 16))
        blocks = math.ceil((8 * length - 4 * self.sf + 28 + 16 * uplink) / bits_per_block)
        return (20.25 + 5 * max(0, blocks)) * symbol_ms


class Band(NamedTuple):
    low: int
    high: int
    duty_cycle: float


class Window(Struct, frozen=True):
    """When and how a sensor listens after an uplink."""

    delay_s: int
    frequency: int
    rate: Rate
    power_dbm: int
    room: int  # for MAC commands and payload together


class Region(Struct, frozen=True):
    up_rates: Sequence[Rate]  # by data rate
    down_rates: Mapping[int, tuple[Rate, int]]  # with the room in each
    rx1_rates: Sequence[int]  # by the uplink's data rate
    rx2: tuple[int, int]  # frequency and data rate
    power_dbm: tuple[int, int]  # in RX1 and RX2
    span: tuple[int, int]
    grid: tuple[int, int] | None = None  # of 72 fixed channels: the first at 125 kHz, and the first at 500 kHz
    default_channels: int = 0  # otherwise, how many every sensor knows
    channels: Sequence[int] = ()  # and those that a join adds
    bands: Sequence[Band] = ()
    dwell_limit: bool = False

    @property
    def fastest_rate(self) -> int:
        """That every channel takes."""
        return self.up_rates.index(Rate(7, 125))

    def holds(self, frequency: int) -> bool:
        return self.span[0] <= frequency <= self.span[1]

    def windows(self, frequency: int, rate: Rate | None, delay_s: int) -> list[Window]:
        """RX1 and RX2, or none for an uplink that does not belong in this region."""
        if rate is None or rate not in self.up_rates or not self.holds(frequency):
            return []
        if self.grid:
            if (channel := self._channel(frequency, rate)) is None:
                return []
            frequency = (923_300 + 600 * (channel % 8)) * KHZ
        rx1_rate = max(self.rx1_rates[self.up_rates.index(rate)], _LOWEST_RATE_IN_DWELL * self.dwell_limit)
        return [
            self._window(delay_s, frequency, rx1_rate, self.power_dbm[0]),
            self._window(delay_s + 1, *self.rx2, self.power_dbm[1]),
        ]

    def sub_band_of(self, frequency: int, rate: Rate | None) -> int | None:
        channel = self._channel(frequency, rate) if rate else None
        return None if channel is None else channel // 8 + 1 if channel < 64 else channel - 63

    def channel_list(self, sub_band: int | None) -> bytes:
        """A join accept's CFList."""
        if sub_band:
            return (0xFF << 8 * (sub_band - 1) | 1 << 63 + sub_band).to_bytes(15, "little") + b"\1"
        listed = b"".join((frequency // 100).to_bytes(3, "little") for frequency in self.channels)
        return listed and listed.ljust(16, b"\0")

    def _channel(self, frequency: int, rate: Rate) -> int | None:
        if not self.grid:
            return None
        if rate.bandwidth_khz == 500:
            number = round((frequency - self.grid[1]) / (1600 * KHZ))
            return 64 + number if 0 <= number < 8 else None
        number = round((frequency - self.grid[0]) / (200 * KHZ))
        return number if 0 <= number < 64 else None

    def _window(self, delay_s: int, frequency: int, data_rate: int, power_dbm: int) -> Window:
        rate, room = self.down_rates[data_rate]
        while self.dwell_limit and rate.airtime_ms(OVERHEAD + room) > _DWELL_MS:
            room -= 1
        return Window(delay_s, frequency, rate, power_dbm, room)


def _rates(bandwidth_khz: int, slowest: int = 12) -> list[Rate]:
    return [Rate(sf, bandwidth_khz) for sf in range(slowest, 6, -1)]


_NARROW = [*_rates(125), Rate(7, 250)]
_NARROW_DOWN = dict(enumerate(zip(_NARROW, (51, 51, 51, 115, 222, 222, 222), strict=True)))
_WIDE_DOWN = dict(enumerate(zip(_rates(500), (53, 129, 222, 222, 222, 222), strict=True), 8))

_EU868 = Region(
    up_rates=_NARROW,
    down_rates=_NARROW_DOWN,
    rx1_rates=range(7),
    rx2=(869_525 * KHZ, 0),
    power_dbm=(14, 27),
    span=(863_000 * KHZ, 870_000 * KHZ),
    default_channels=3,
    channels=range(867_100 * KHZ, 868_000 * KHZ, 200 * KHZ),
    bands=[
        Band(865_000 * KHZ, 868_000 * KHZ, 0.01),
        Band(868_000 * KHZ, 868_600 * KHZ, 0.01),
        Band(869_400 * KHZ, 869_650 * KHZ, 0.1),
        Band(869_700 * KHZ, 870_000 * KHZ, 0.01),
        Band(863_000 * KHZ, 870_000 * KHZ, 0.001),  # whatever is in none of those
    ],
)
_US915 = Region(
    up_rates=[*_rates(125, 10), Rate(8, 500)],
    down_rates=_WIDE_DOWN,
    rx1_rates=(10, 11, 12, 13, 13),
    rx2=(923_300 * KHZ, 8),
    power_dbm=(20, 20),
    span=(902_000 * KHZ, 915_000 * KHZ),
    grid=(902_300 * KHZ, 903_000 * KHZ),
)
_AU915 = replace(
    _US915,
    up_rates=[*_rates(125), Rate(8, 500)],
    rx1_rates=(8, 9, 10, 11, 12, 13, 13),
    span=(915_000 * KHZ, 928_000 * KHZ),
    grid=(915_200 * KHZ, 915_900 * KHZ),
)


def _as923(shift_khz: int) -> Region:
    return Region(
        up_rates=_NARROW,
        down_rates=_NARROW_DOWN,
        rx1_rates=range(7),
        rx2=((923_200 + shift_khz) * KHZ, 2),
        power_dbm=(14, 14),
        span=(915_000 * KHZ, 928_000 * KHZ),
        default_channels=2,
        dwell_limit=True,
    )


REGIONS = {
    "EU868": _EU868,
    "US915": _US915,
    "AU915": _AU915,
    "AS923": _as923(0),
    "AS923-2": _as923(-1800),
    "AS923-3": _as923(-6600),
    "AS923-4": _as923(-5900),
}
