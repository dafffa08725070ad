"""An LHT65 on the outside of a cabinet, with its DS18B20 probe inside."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from firmware_sim.cabinet import ROOM_C, Cabinet

_EXT_DS18B20 = 1


@dataclass(frozen=True)
class Frame:
    """One transmission, with what was truly measured."""

    elapsed_s: float
    dev_eui: str
    f_cnt: int
    payload: bytes
    rssi: int
    snr: float
    measured: dict[str, float]
    f_port: int = 2


class Sensor:
    def __init__(self, dev_eui: str, name: str, cabinet: Cabinet, random: Random) -> None:
        self.dev_eui, self.name, self.cabinet, self._random = dev_eui, name, cabinet, random
        self.active = True
        self.dies_after_s = math.inf
        self._full_mv = random.uniform(2950, 3100)
        self._drain_mv_per_day = random.uniform(0.3, 0.7)
        self._usual_rssi = random.uniform(-112, -70)

    def frames(self, interval_s: float) -> Iterator[Frame]:
        """Until it dies or its battery is flat."""
        elapsed_s, f_cnt = self._random.uniform(0, interval_s), 0
        while self.is_alive(elapsed_s):
            yield self.measure(elapsed_s, f_cnt)
            elapsed_s, f_cnt = elapsed_s + interval_s, f_cnt + 1

    def is_alive(self, elapsed_s: float) -> bool:
        return elapsed_s < self.dies_after_s and self._battery_mv(elapsed_s) >= 2450

    def signal(self, gain_db: float = 0) -> tuple[int, float]:
        """RSSI and SNR at the gateway."""
        rssi = round(self._usual_rssi + gain_db + self._random.gauss(0, 2))
        return rssi, round(min(10, rssi / 2 + 52), 1)

    def _battery_mv(self, elapsed_s: float) -> int:
        return round(self._full_mv - self._drain_mv_per_day * elapsed_s / 86400)

    def measure(self, elapsed_s: float, f_cnt: int) -> Frame:
        noise = self._random.gauss
        battery = self._battery_mv(elapsed_s)
        room = round(100 * (ROOM_C + math.sin(elapsed_s / 86400 * math.tau) + noise(0, 0.1)))
        humidity = round(10 * (45 + noise(0, 1.5)))
        probe = round(100 * (self.cabinet.temperature_c(elapsed_s) + noise(0, 0.05)))
        level = (battery >= 2500) + (battery >= 2550) + (battery >= 2650)
        payload = (
            (level << 14 | battery).to_bytes(2)
            + room.to_bytes(2, signed=True)
            + humidity.to_bytes(2)
            + bytes([_EXT_DS18B20])
            + probe.to_bytes(2, signed=True)
            + b"\x7f\xff"
        )
        measured = {
            "battery": battery / 1000,
            "temperature": room / 100,
            "humidity": humidity / 10,
            "probe_temperature": probe / 100,
        }
        return Frame(elapsed_s, self.dev_eui, f_cnt, payload, *self.signal(), measured)
