"""How long a device has been silent, counting only the time in which somebody was listening."""

from msgspec import Struct

_MAX_PAUSES = 100


class Pauses(Struct):
    """The spans in which one input could not hear, oldest first."""

    spans: list[tuple[int, int]] = []
    since: int | None = None  # the start of a pause that has not ended

    def begin(self, time: int) -> None:
        if self.since is None:
            self.since = time

    def end(self, time: int) -> None:
        if self.since is not None and self.since < time:
            self.spans.append((self.since, time))
        self.since = None
        if len(self.spans) > _MAX_PAUSES:  # the two oldest become one of their joint length
            (first_start, first_end), (start, end) = self.spans[:2]
            self.spans[:2] = [(start - (first_end - first_start), end)]

    def cut_at(self, time: int) -> None:
        """Forgets what lies in the future, after the clock has stepped back."""
        self.spans = [(start, min(end, time)) for start, end in self.spans if start < time]
        if self.since is not None:
            self.since = min(self.since, time)

    def listened(self, start: int, now: int) -> int:
        end = now if self.since is None else min(now, self.since)
        paused = sum(min(until, end) - max(since, start) for since, until in self.spans if until > start)
        return max(0, end - start - paused)


class Heard(Struct, array_like=True, tag=3, gc=False):
    time: int | None = None
    is_offline: bool = False


class DeviceTimeoutTrigger(Struct, frozen=True):
    """Fires once a device has been silent for `timeout` milliseconds; reaching it counts."""

    timeout: int
    offline_event: str | None = None
    online_event: str | None = None

    def start(self) -> Heard:
        return Heard()

    def step(self, heard: Heard, now: int, spoke: int | None = None) -> bool:
        """Whether the device has just gone offline or come back. One that never spoke is timed from the first step."""
        if spoke is not None:
            heard.time = min(spoke, now) if heard.time is None else max(heard.time, min(spoke, now))
        elif heard.time is None:
            heard.time = now
        was_offline, heard.is_offline = heard.is_offline, not self.remaining(heard.time, now)
        return heard.is_offline != was_offline

    def remaining(self, last_heard: int, now: int, pauses: Pauses | None = None) -> int:
        """The listening time left before it fires, which is zero once it has."""
        return max(0, self.timeout - (pauses or Pauses()).listened(last_heard, now))
