"""Triggers fire when a series reaches a level, and release when it is back at another."""

from collections.abc import Iterable

from msgspec import Struct


class Excursion(Struct, array_like=True, tag=2, gc=False):
    """How a trigger stands. The time and value are of the last sample that was out of its limit."""

    since: int | None = None
    fired: bool = False
    time: int = 0
    value: float = 0.0


class ThresholdTimeoutTrigger:
    """Fires on the first sample that finds the series past `level` for longer than `timeout`.

    It is a low alarm if `level` is under `release`; where they are equal, `low` says so. Reaching either counts.
    """

    def __init__(
        self,
        level: float,
        release: float,
        timeout: int | None,
        event: str,
        release_event: str | None = None,
        *,
        low: bool = False,
    ) -> None:
        self.level, self.release, self.timeout = level, release, timeout
        self.event, self.release_event = event, release_event
        self.low = level < release or (low and level == release)

    def __repr__(self) -> str:
        """Its condition, without its words."""
        return f"Threshold({self.level:.15g}, {self.release:.15g}, {self.timeout}, low={self.low})"

    def start(self) -> Excursion:
        return Excursion()

    def is_reached(self, x: float) -> bool:
        return x <= self.level if self.low else x >= self.level

    def releases(self, x: float) -> bool:
        return x != self.level and (x >= self.release if self.low else x <= self.release)

    def step(self, excursion: Excursion, time: int, x: float) -> bool:
        """Whether it has just fired or released; `excursion.fired` tells which."""
        if excursion.since is None:
            if not self.is_reached(x):
                return False
            excursion.since = time
        elif self.releases(x):
            had_fired, excursion.since, excursion.fired = excursion.fired, None, False
            return had_fired
        elif time < excursion.since:  # it began with a date in the future
            excursion.since = time
        excursion.time, excursion.value = time, x
        if excursion.fired or (self.timeout is not None and time - excursion.since <= self.timeout):
            return False
        excursion.fired = True
        return True

    def text(self, fired: bool) -> str | None:
        return self.event if fired else self.release_event

    def run(self, samples: Iterable[tuple[int, float]]) -> list[str | None]:
        """The event, if any, for each (time, value), from a fresh start."""
        excursion = self.start()
        return [self.text(excursion.fired) if self.step(excursion, time, x) else None for time, x in samples]


class ThresholdTrigger(ThresholdTimeoutTrigger):
    """Fires on the first sample that reaches `level`."""

    def __init__(
        self,
        level: float,
        event: str,
        release: float | None = None,
        release_event: str | None = None,
        *,
        low: bool = False,
    ) -> None:
        super().__init__(level, level if release is None else release, None, event, release_event, low=low)
