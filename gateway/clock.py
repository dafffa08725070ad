"""The one source of time. It is passed in, so that tests can run days in seconds."""

import time
from pathlib import Path

_TIMESYNCD = Path("/run/systemd/timesync")


class Clock:
    def now(self) -> int:
        """Milliseconds since the epoch. This can step either way."""
        return time.time_ns() // 1_000_000

    def monotonic(self) -> int:
        """Milliseconds from an arbitrary start. This never steps."""
        return time.monotonic_ns() // 1_000_000

    def trusted(self) -> bool:
        """False while systemd-timesyncd has yet to reach a server: a Pi boots behind by the outage."""
        return not _TIMESYNCD.exists() or (_TIMESYNCD / "synchronized").exists()
