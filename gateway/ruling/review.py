"""Runs rules over stored readings, to find what back-fill shows to have been missed."""

from collections.abc import Iterable

from gateway.model import Device, Measurement
from gateway.rules import UPLINKS
from gateway.rules.replay import Episode, Replay
from gateway.ruling.plans import Plan
from gateway.ruling.wording import breach_of, limit_text, quantity
from gateway.store import Store
from gateway.times import END_OF_TIME, HOUR, duration_text

MISSED_EXCURSION = "missed-excursion"
_USUAL_LONGEST_GAP = 2 * HOUR


def replayed(
    store: Store, device: Device, replay: Replay, sensors: Iterable[str], start: int, end: int
) -> list[Episode]:
    """What a device's stored readings give, with those that this transaction has added."""
    series = [id_ for each in sensors for id_ in store.series.matching(device, None if each == UPLINKS else each)]
    for time, _, measurement in store.series.measurements(store.history.rows(sorted(set(series)), start, end)):
        replay.feed(time, measurement)
    return replay.episodes


class Review:
    """Looks at the span that a commit has back-filled on one device, together with the readings round it.

    A breach that no live alert covers is recorded as over. More back-fill widens that alert, and raises no other.
    """

    def __init__(self, store: Store, device: Device, plan: Plan) -> None:
        self._store, self._device, self._plan = store, device, plan
        self._start, self._end, self._is_worrying = END_OF_TIME, -END_OF_TIME, False

    def add(self, time: int, measurements: list[Measurement]) -> None:
        self._start, self._end = min(self._start, time), max(self._end, time)
        rules, values = self._plan.rules, {each.sensor: each.value for each in measurements}
        for trigger in rules.triggers.values():
            if isinstance(value := values.get(rules.source(trigger.series) or ""), int | float):
                self._is_worrying |= trigger.series in rules.makers or not trigger.rule.releases(value)

    def __call__(self) -> None:
        rules, gap = self._plan.rules, self._plan.longest_silence or _USUAL_LONGEST_GAP
        reach = gap + max((trigger.for_ or 0 for trigger in self._plan.triggers.values()), default=0)
        start, end = self._start - reach, self._end + reach
        if not self._is_worrying and not self._store.alerts.of_device(self._device, start, end):
            return
        for episode in replayed(self._store, self._device, Replay(rules, gap), rules.inputs - {UPLINKS}, start, end):
            until = episode.released.time if episode.released else episode.last
            if rules.source(episode.trigger.series) and episode.since <= self._end and until >= self._start:
                self._record(episode, until)

    def _record(self, episode: Episode, until: int) -> None:
        alerts, trigger = self._store.alerts, self._plan.triggers[episode.trigger.name]
        near = alerts.of_device(self._device, episode.since, until + 1)
        known = [alert for alert in near if alert.breach and alert.breach.trigger == trigger.name]
        if any(alert.rule != MISSED_EXCURSION for alert in known):
            return
        breach, peak = breach_of(trigger, episode.fired, episode.since), episode.peak
        breach.recovered = episode.released is not None
        earlier = known[0] if known else None
        if earlier and earlier.breach and isinstance(earlier.value, int | float):
            breach.since = min(breach.since, earlier.since)
            peak = (min if breach.low else max)(peak, earlier.value)
            if earlier.closed and earlier.closed > until and not breach.recovered:
                until, breach.recovered = earlier.closed, earlier.breach.recovered
        message = (
            f"{self._device.name}: back-fill shows that {trigger.name} was broken for"
            f" {'' if breach.recovered else 'at least '}{duration_text(until - breach.since)} while nobody was"
            f" listening; {breach.sensor} reached {quantity(peak, breach.unit)}, and {limit_text(breach)}"
        )
        if not earlier:
            details = breach.since, message, peak, until
            alerts.open(MISSED_EXCURSION, self._device, *details, severity=trigger.severity, breach=breach)
        elif (earlier.message, earlier.breach) != (message, breach):
            earlier.opened, earlier.closed, earlier.value = breach.since, until, peak
            earlier.message, earlier.breach = message, breach
            alerts.save(earlier)
