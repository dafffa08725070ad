"""The air in a fridge or freezer: a thermostat's cycles, defrosts, open doors, and perhaps a dead compressor."""

import math
from dataclasses import dataclass
from random import Random

ROOM_C = 21.0
_STEP_S = 60
_DEFROST_EVERY_S, _DEFROST_FOR_S = 6 * 3600, 20 * 60
_DOOR_OPENINGS_PER_STEP = 6 / (24 * 60)


@dataclass(frozen=True)
class Kind:
    name: str
    set_point_c: float
    coil_c: float
    defrosts: bool


FRIDGE = Kind("fridge", 4.0, -3.0, defrosts=False)
FREEZER = Kind("freezer", -20.0, -32.0, defrosts=True)


class Cabinet:
    def __init__(self, kind: Kind, random: Random) -> None:
        self.kind, self._random = kind, random
        self.fails_after_s = math.inf
        self._air_c = kind.set_point_c + random.uniform(-1, 1)
        self._cooling = random.random() < 0.5
        self._defrost_phase_s = random.uniform(0, _DEFROST_EVERY_S)
        self._door_shuts_at_s = self._elapsed_s = 0.0

    def temperature_c(self, elapsed_s: float) -> float:
        """Time only goes forward."""
        while self._elapsed_s + _STEP_S <= elapsed_s:
            self._elapsed_s += _STEP_S
            self._step()
        return self._air_c

    def _step(self) -> None:
        kind, now = self.kind, self._elapsed_s
        if abs(self._air_c - kind.set_point_c) > 1:
            self._cooling = self._air_c > kind.set_point_c
        if self._random.random() < _DOOR_OPENINGS_PER_STEP:
            self._door_shuts_at_s = now + self._random.uniform(60, 200)
        self._approach(ROOM_C, minutes=20 if now < self._door_shuts_at_s else 300)
        if now >= self.fails_after_s:
            return
        if kind.defrosts and (now + self._defrost_phase_s) % _DEFROST_EVERY_S < _DEFROST_FOR_S:
            self._approach(0, minutes=35)
        elif self._cooling:
            self._approach(kind.coil_c, minutes=20)

    def _approach(self, target_c: float, minutes: float) -> None:
        self._air_c += (target_c - self._air_c) * _STEP_S / 60 / minutes
