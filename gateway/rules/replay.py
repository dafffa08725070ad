"""Runs a device's rules over past samples, from a fresh start, and gathers what they would have raised."""

from msgspec import Struct

from gateway.model import Measurement
from gateway.rules.monitoring import DeviceMonitoringConfiguration, Event, Memory, Output, Step
from gateway.rules.triggers import Excursion


class Episode(Struct):
    trigger: Step
    since: int  # the first sample past the level
    fired: Event
    peak: float
    last: int  # the last sample that did not release it
    released: Event | None = None


class Replay:
    def __init__(self, rules: DeviceMonitoringConfiguration, longest_gap: int | None = None) -> None:
        """Nothing is carried across a gap longer than `longest_gap`."""
        self._rules, self._longest_gap = rules, longest_gap
        self._memory = Memory()
        self._time: int | None = None
        self._peaks: dict[str, float] = {}
        self._open: dict[str, Episode] = {}
        self.episodes: list[Episode] = []

    def feed(self, time: int, measurement: Measurement) -> None:
        if time != self._time:
            if self._time is not None and self._longest_gap and time - self._time > self._longest_gap:
                self._memory, self._peaks, self._open = Memory(), {}, {}
            elif self._time is not None and self._rules.next_tick(self._time) <= time:
                self.tick(time)
            self._time = time
        self._note(self._rules.feed(self._memory, time, [measurement]))

    def tick(self, now: int) -> None:
        self._note(self._rules.tick(self._memory, now))

    def _note(self, outputs: list[Output]) -> None:
        for event in outputs:
            if not isinstance(event, Event):
                continue
            if event.fired:
                trigger = self._rules.triggers[event.name]
                self._open[event.name] = Episode(trigger, event.since, event, event.value or 0, event.time)
                self.episodes.append(self._open[event.name])
            else:
                self._open.pop(event.name).released = event
        for name, trigger in self._rules.triggers.items():
            excursion = self._memory.states.get(trigger.key)
            if not isinstance(excursion, Excursion):
                self._peaks.pop(name, None)
                continue
            worse = min if trigger.rule.low else max
            self._peaks[name] = worse(self._peaks.get(name, excursion.value), excursion.value)
            if episode := self._open.get(name):
                episode.peak, episode.last = self._peaks[name], excursion.time
