"""Runs rules over stored readings, to find what back-fill shows to have been missed."""

import heapq
from collections.abc import Collection, Iterator
from operator import itemgetter

from gateway.model import SUSPECT, Device, Measurement
from gateway.rules import UPLINKS
from gateway.rules.replay import Episode, Replay
from gateway.ruling.plans import Plan
from gateway.ruling.wording import breach_of, limit_text, quantity
from gateway.store import Store
from gateway.times import END_OF_TIME, HOUR, duration_text, parse_iso

MISSED_EXCURSION = "missed-excursion"
_USUAL_LONGEST_GAP = 2 * HOUR


def _stored(
    store: Store, sensors: Collection[str], start: int, end: int, device: Device
) -> Iterator[tuple[int, Measurement]]:
    """Oldest first, with what this transaction has added."""
    streams = (store.readings.between(start, end, device, each) for each in sensors)
    for item in heapq.merge(*streams, key=itemgetter("time")):
        flags = SUSPECT if "suspect" in item.get("flags", ()) else 0
        yield parse_iso(item["time"]), Measurement(item["sensor"], item["value"], item["unit"], flags)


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
        replay = Replay(rules, gap)
        for time, measurement in _stored(self._store, rules.inputs - {UPLINKS}, start, end, self._device):
            replay.feed(time, measurement)
        for episode in replay.episodes:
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
