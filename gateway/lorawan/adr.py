"""Adaptive data rate: spends a link's spare margin on a faster rate first, and then on less power."""

from msgspec import Struct

from gateway.lorawan.regions import Region

_HISTORY, _SAFETY_DB, _STEP_DB = 20, 10, 3
_LEAST_POWER = 7  # an index: each is 2 dB below the last
_TRIES = 8


class Tuning(Struct, omit_defaults=True):
    """What is known of one session's radio settings."""

    data_rate: int | None = None
    power: int = 0
    snrs: list[float] = []  # at this rate and power
    has_channels: bool = False  # it was told which channels the concentrator hears
    asked_power: int = 0
    tries: int = 0

    def observe(self, data_rate: int, snr: float | None) -> None:
        if data_rate != self.data_rate:
            if self.data_rate is not None and data_rate < self.data_rate:
                self.power = 0  # a sensor that backs off has first gone to full power
            self.data_rate, self.snrs = data_rate, []
        if snr is not None:
            self.snrs = [*self.snrs[1 - _HISTORY :], snr]

    def wish(self, region: Region, *, adaptive: bool) -> tuple[int, int] | None:
        """The data rate and power index to ask for, if a request is due."""
        if self.data_rate is None or self.tries >= _TRIES:
            return None
        data_rate, power = self.data_rate, self.power
        if adaptive and len(self.snrs) == _HISTORY:
            steps = int((max(self.snrs) - region.up_rates[data_rate].snr_floor - _SAFETY_DB) / _STEP_DB)
            faster = max(0, min(steps, region.fastest_rate - data_rate))
            data_rate, power = data_rate + faster, max(0, min(power + steps - faster, _LEAST_POWER))
        needs_mask = region.grid is not None and not self.has_channels
        return (data_rate, power) if needs_mask or (data_rate, power) != (self.data_rate, self.power) else None

    def asked(self, power: int) -> None:
        self.asked_power, self.tries = power, self.tries + 1

    def answered(self, region: Region, *, accepted: bool) -> None:
        self.snrs = []
        if accepted:
            self.power, self.tries = self.asked_power, 0
            self.has_channels |= region.grid is not None
