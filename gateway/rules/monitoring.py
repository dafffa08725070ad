"""Rules joined into one device's monitoring. A sample passes down a whole chain before the next is taken."""

from collections.abc import Iterable
from graphlib import TopologicalSorter
from typing import Any, Self
from zlib import crc32

from msgspec import Struct

from gateway.model import CLOCK_TOLERANCE, SUSPECT, Measurement
from gateway.rules.filters import Filter, LeakyBucket, Previous
from gateway.rules.metrics import Metric, Period
from gateway.rules.silence import DeviceTimeoutTrigger, Heard
from gateway.rules.triggers import Excursion, ThresholdTimeoutTrigger
from gateway.times import END_OF_TIME

UPLINKS = ""
"""The series that has a sample whenever the device reports anything."""
_UPLINK = Measurement(UPLINKS, 1)
_NEVER = -END_OF_TIME

Rule = Filter | Metric | ThresholdTimeoutTrigger | DeviceTimeoutTrigger


class Memory(Struct, array_like=True, gc=False):
    """All that the rules remember of one device."""

    states: dict[str, Previous | Period | Excursion | Heard] = {}
    last: dict[str, int] = {}  # the newest sample of each series, never later than its arrival


class Step(Struct, frozen=True):
    """A rule on its series. The name is a trigger's own, or the series that a filter or metric makes."""

    series: str
    name: str
    rule: Any
    key: str  # of its state, which a change of its condition therefore leaves behind

    def state(self, memory: Memory) -> Any:
        return memory.states.get(self.key) or memory.states.setdefault(self.key, self.rule.start())


class Derived(Struct, frozen=True, gc=False):
    series: str
    time: int
    value: float
    unit: str | None


class Event(Struct, frozen=True, gc=False):
    """A trigger has fired or released."""

    name: str
    fired: bool
    text: str | None
    time: int
    since: int  # on firing, the first sample past the level; on release, the last
    value: float | None = None
    unit: str | None = None


Output = Derived | Event


class _Readers(Struct):
    """The rules on one series."""

    triggers: list[Step] = []
    filters: list[Step] = []
    metrics: list[Step] = []


class DeviceMonitoringConfiguration:
    """Holds no state, so one serves many devices, each with a `Memory`."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps
        self.makers = {step.name: step for step in steps if isinstance(step.rule, Filter | Metric)}
        self.triggers = {step.name: step for step in steps if isinstance(step.rule, ThresholdTimeoutTrigger)}
        self._timeouts = [step for step in steps if isinstance(step.rule, DeviceTimeoutTrigger)]
        order = TopologicalSorter({name: [step.series] for name, step in self.makers.items()}).static_order()
        makers = [self.makers[name] for name in order if name in self.makers]
        self._periodic = [step for step in makers if isinstance(step.rule, Metric | LeakyBucket)]
        self._metrics = [step for step in makers if isinstance(step.rule, Metric)]
        self._readers: dict[str, _Readers] = {}
        for step in (*self.triggers.values(), *makers):
            readers = self._readers.setdefault(step.series, _Readers())
            kind = readers.filters if isinstance(step.rule, Filter) else readers.triggers
            (readers.metrics if isinstance(step.rule, Metric) else kind).append(step)
        self.inputs = self._readers.keys() - self.makers.keys()
        """The measured series that some rule reads."""

    def feed(
        self, memory: Memory, time: int, measurements: Iterable[Measurement], received: int = END_OF_TIME
    ) -> list[Output]:
        """Takes what was measured at one time. Late, suspect and textual values move nothing."""
        outputs: list[Output] = []
        samples: list[Derived] = []
        inputs, last = self.inputs, memory.last
        for step in self._metrics:
            period: Any = memory.states.get(step.key)
            if period and period.end is not None and period.end <= time:
                self._tick(step, memory, min(time, received), received, outputs)
        for step in self._timeouts:
            self._time_out(step, memory, time if received == END_OF_TIME else received, time, outputs)
        for each in (_UPLINK, *measurements) if UPLINKS in inputs else measurements:
            series = each.sensor
            if series in inputs and time > last.get(series, _NEVER):
                value = each.value
                if isinstance(value, str) or each.flags & SUSPECT or value != value:
                    continue
                if time <= received:
                    last[series] = time
                elif time <= received + CLOCK_TOLERANCE:  # a date further ahead must not make the next ones late
                    last[series] = received
                samples.append(Derived(series, time, value, each.unit))
        self._pass(memory, samples, received, outputs)
        return outputs

    def tick(self, memory: Memory, now: int) -> list[Output]:
        """What the passing of time gives, with no sample."""
        outputs: list[Output] = []
        for step in self._periodic:
            if isinstance(step.rule, Metric):
                step.rule.begin(step.state(memory), now)
            self._tick(step, memory, now, now, outputs)
        for step in self._timeouts:
            self._time_out(step, memory, now, None, outputs)
        return outputs

    def next_tick(self, now: int) -> int:
        """When a metric or a leaky bucket may next have something to give."""
        periods = (step.rule.every for step in self._periodic)
        return min((now - now % every + every for every in periods), default=END_OF_TIME)

    def source(self, series: str) -> str | None:
        """The measured series whose values this one follows. None if it only tells how often samples come."""
        while step := self.makers.get(series):
            if isinstance(step.rule, LeakyBucket) or getattr(step.rule, "kind", None) in ("count", "rate", "age"):
                return None
            series = step.series
        return series or None

    def is_periodic(self, series: str) -> bool:
        """Whether it comes through a metric, and so has a pace of its own."""
        while (step := self.makers.get(series)) and not isinstance(step.rule, Metric):
            series = step.series
        return step is not None

    def _tick(self, step: Step, memory: Memory, now: int, received: int, outputs: list[Output]) -> None:
        if made := _due(step, step.state(memory), now):
            outputs += made
            self._pass(memory, made, received, outputs)

    def _pass(self, memory: Memory, samples: list[Derived], received: int, outputs: list[Output]) -> None:
        """What is derived joins `samples`, and so has its own turn."""
        states: dict[str, Any] = memory.states
        for sample in samples:
            if not (readers := self._readers.get(sample.series)):
                continue
            time, value, unit = sample.time, sample.value, sample.unit
            for step in readers.triggers:
                if step.key in states or step.rule.is_reached(value):
                    outputs += _judge(step, memory, sample)
            for step in readers.filters:
                if (y := step.rule.step(states.get(step.key) or step.state(memory), time, value)) is not None:
                    samples.append(derived := Derived(step.name, time, y, step.rule.unit(unit)))
                    outputs.append(derived)
            for step in readers.metrics:
                period, when = states.get(step.key) or step.state(memory), time if time < received else received
                if period.end is not None and period.end <= when:
                    samples += (made := _due(step, period, when))
                    outputs += made
                step.rule.add(period, when, value, unit)

    def _time_out(self, step: Step, memory: Memory, now: int, spoke: int | None, outputs: list[Output]) -> None:
        heard = step.state(memory)
        if step.rule.step(heard, now, spoke):
            text = step.rule.offline_event if heard.is_offline else step.rule.online_event
            outputs.append(Event(step.name, heard.is_offline, text, now, heard.time))


def _judge(step: Step, memory: Memory, sample: Derived) -> list[Event]:
    """A trigger has a state only during an excursion, which keeps the record that each commit writes small."""
    state = step.state(memory)
    has_changed = step.rule.step(state, sample.time, sample.value)
    if state.since is None:
        del memory.states[step.key]
    since, text = state.since if state.fired else state.time, step.rule.text(state.fired)
    return [Event(step.name, state.fired, text, sample.time, since, sample.value, sample.unit)] if has_changed else []


def _due(step: Step, state: Any, now: int) -> list[Derived]:
    values = step.rule.tick(state, now)
    return [Derived(step.name, time, value, step.rule.unit(getattr(state, "unit", None))) for time, value in values]


class DeviceMonitoringConfigurationBuilder:
    def __init__(self) -> None:
        self._steps: list[Step] = []

    def add_filter(self, series: str, output: str, filter_: Filter) -> Self:
        return self._add(series, output, filter_)

    def add_metric(self, series: str, output: str, metric: Metric) -> Self:
        return self._add(series, output, metric)

    def add_trigger(self, series: str, trigger: ThresholdTimeoutTrigger, name: str | None = None) -> Self:
        return self._add(series, name or trigger.event, trigger)

    def add_device_trigger(self, trigger: DeviceTimeoutTrigger, name: str = "offline") -> Self:
        return self._add(UPLINKS, name, trigger)

    def build(self) -> DeviceMonitoringConfiguration:
        """Raises ValueError if a series is made from itself."""
        return DeviceMonitoringConfiguration(list(self._steps))

    def _add(self, series: str, name: str, rule: Rule) -> Self:
        self._steps.append(Step(series, name, rule, f"{name} {crc32(f'{series} {rule!r}'.encode()):x}"))
        return self


Builder = DeviceMonitoringConfigurationBuilder
