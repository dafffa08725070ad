"""The one source of time. It is passed in, so that tests can run days in seconds."""

import ctypes
import os
import time
from functools import cached_property
from pathlib import Path
from typing import Literal

Standing = Literal["synchronised", "doubtful", "unknown"]

_TIMESYNCD = "/run/systemd/timesync"
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_adjtimex = ctypes.CDLL(None).adjtimex
_Timex = ctypes.c_char * 256  # all zeros, which asks and sets nothing
_TIME_ERROR = 5


class Clock:
    is_the_only_one = False
    """The site has never had a synchronised clock, and has stopped waiting for one."""

    def now(self) -> int:
        """Milliseconds since the epoch. This can step either way."""
        return time.time_ns() // 1_000_000

    def monotonic(self) -> int:
        """Milliseconds from an arbitrary start. This never steps, and stands still during a suspend."""
        return time.monotonic_ns() // 1_000_000

    def slept(self) -> int:
        """How long the machine has been suspended since it booted."""
        return (time.clock_gettime_ns(time.CLOCK_BOOTTIME) - time.monotonic_ns()) // 1_000_000

    def booted(self) -> int:
        """When the machine booted, by the clock as it stands. Within one boot, only a step changes this."""
        return self.now() - self.monotonic() - self.slept()

    @cached_property
    def boot_id(self) -> str:
        return _BOOT_ID.read_text().strip()

    def standing(self) -> Standing:
        """Doubtful while systemd-timesyncd has yet to reach a server: a Pi boots behind by the outage."""
        if os.access(f"{_TIMESYNCD}/synchronized", os.F_OK) or 0 <= _adjtimex(_Timex()) < _TIME_ERROR:
            return "synchronised"
        return "doubtful" if os.access(_TIMESYNCD, os.F_OK) else "unknown"

    def trusted(self) -> bool:
        """Whether sensors may be told this time, and asked for their logs by it."""
        return self.is_the_only_one or self.standing() != "doubtful"
