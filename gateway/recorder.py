"""Where every measurement becomes a reading, whatever its source. The first value for a time wins."""

from gateway.config import Config
from gateway.errors import Rejection
from gateway.model import CLOCK, Fitting, Measurement
from gateway.ruling import Ruling
from gateway.store import Store
from gateway.times import MINUTE, utc_text

CLOCK_TOLERANCE = 5 * MINUTE
"""A time further than this ahead of its arrival is doubtful."""


class Recorder:
    def __init__(self, store: Store, config: Config) -> None:
        self._store, self.ruling = store, Ruling(store, config)

    def record(
        self, fitting: Fitting, time: int, measurements: list[Measurement], flags: int, received: int
    ) -> tuple[list[Measurement], Rejection | None]:
        """Inside a transaction. Returns what was new, and the first clash with a stored value."""
        if time > received + CLOCK_TOLERANCE:
            flags |= CLOCK
        add, new, conflict = self._store.readings.add, [], None
        for measurement in measurements:
            if (first := add(fitting, time, measurement, flags)) is None:
                new.append(measurement)
            elif first != measurement.value and not conflict:
                clash = f"{measurement.sensor} at {utc_text(time)} is stored as {first}, not {measurement.value}"
                conflict = Rejection("conflict", clash)
        if new:
            self.ruling.feed(fitting, time, new, flags, received)
        return new, conflict
