"""Many sensors, and the air between them and the gateway, which loses and repeats frames."""

import csv
import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Self

from firmware_sim.cabinet import FREEZER, FRIDGE, Cabinet
from firmware_sim.lht65 import Frame, Sensor
from firmware_sim.lorawan import Label

_PLACES = ("Kitchen", "Bakery", "Pharmacy", "Biology lab", "Cafe")


@dataclass
class Fleet:
    sensors: list[Sensor]
    seed: int = 0
    interval_s: float = 1200
    loss: float = 0.02
    repeats: float = 0.02

    @classmethod
    def campus(cls, size: int, seed: int = 0, dev_euis: tuple[str, ...] = (), **air: float) -> Self:
        """Freezers and fridges by turns. A sensor's id does not depend on the seed, so one table serves all."""
        sensors = []
        for number, dev_eui in enumerate(dev_euis or [f"A84041F1{each:08X}" for each in range(1, size + 1)]):
            kind = FRIDGE if number % 2 else FREEZER
            cabinet = Cabinet(kind, Random(f"{seed} cabinet {number}"))
            sensors.append(Sensor(dev_eui, f"{kind.name}-{number // 2 + 1}", cabinet, Random(f"{seed} box {number}")))
        return cls(sensors, seed, **air)

    def frames(self) -> Iterator[Frame]:
        """What the gateway hears, in order."""
        return heapq.merge(*map(self._heard, self.sensors), key=lambda frame: frame.elapsed_s)

    def _heard(self, sensor: Sensor) -> Iterator[Frame]:
        air = Random(f"{self.seed} air {sensor.dev_eui}")
        for frame in sensor.frames(self.interval_s):
            if air.random() >= self.loss:
                yield frame
                if air.random() < self.repeats:
                    later_s = frame.elapsed_s + min(air.uniform(1, 48), self.interval_s / 2)
                    yield replace(frame, elapsed_s=later_s)

    def write_table(self, path: Path, *, keys: bool = False) -> None:
        rows = [
            {
                "deviceid": sensor.dev_eui,
                "name": sensor.name,
                "displayname": sensor.name.replace("-", " ").capitalize(),
                "address": _PLACES[number // 2 % len(_PLACES)],
                "manufacturer": "dragino",
                "partnumber": "lht65n",
                "profile": sensor.cabinet.kind.name,
                "active": int(sensor.active),
                **(Label(sensor.dev_eui).columns() if keys else {}),
            }
            for number, sensor in enumerate(self.sensors)
        ]
        with path.open("w", newline="") as file:
            table = csv.DictWriter(file, list(rows[0]))
            table.writeheader()
            table.writerows(rows)
