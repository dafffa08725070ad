"""Notices silence: a device's, an input's, and the daemon's own.

A device's silence counts only while the daemon runs and the input that last heard it is up. Each device waits in
a heap until it could first be overdue, so an uplink costs the watch nothing and a round scans nothing.
"""

import heapq
from collections.abc import Mapping

from gateway.clock import Clock
from gateway.config import Config
from gateway.model import OFFLINE, Device, Health
from gateway.rules import DeviceTimeoutTrigger, Pauses
from gateway.store import Store, spans
from gateway.store.states import Link
from gateway.times import MINUTE, duration_text, local_text, parse_limit
from gateway.watch import steps
from gateway.watch.downtime import Downtime
from gateway.watch.outages import Outages

_ANY_INPUT = ""  # stands in for a device that no configured input has heard
_LONGEST_HEARTBEAT = 5 * MINUTE  # how much listening a power cut can make the watch forget
_USUAL_LIMIT = 65 * MINUTE


def offline_trigger(device: Device, config: Config) -> DeviceTimeoutTrigger | None:
    if device.removed or not device.active:
        return None
    limit = parse_limit(device.columns.get("offline_after", config.devices.offline_after))
    message = device.columns.get("offline_message", config.devices.offline_message)
    return DeviceTimeoutTrigger(limit, message) if limit else None


class Watch:
    def __init__(self, store: Store, config: Config, clock: Clock) -> None:
        """Starts with every input paused since the daemon was last known to run."""
        self._store, self._clock = store, clock
        self._pauses, self._slept = store.rule_states.pauses, clock.slept()
        self._span = steps.follow(store, clock)
        self._was_synchronised = self._span.standing == "synchronised"  # after which a step says nothing of the start
        self._inputs = Outages(store, clock, "input", "its devices are not monitored")
        self.configure(config)
        now, alive = clock.now(), store.meta.get("alive")
        with store.transaction():
            self._pause_all(alive or 0, now)
            self._downtime = Downtime(store, clock, now)
            self._downtime.tell(self._shortest_limit)
            self.beat()

    def configure(self, config: Config) -> None:
        """Looks at every device afresh."""
        self._config, self._revision = config, self._store.devices.revision
        triggers = ((device.id, offline_trigger(device, config)) for device in self._store.devices.all())
        self._triggers = {id_: trigger for id_, trigger in triggers if trigger}
        self._shortest_limit = min((each.timeout for each in self._triggers.values()), default=_USUAL_LIMIT)
        self._due = [(self._clock.monotonic(), id_) for id_ in sorted(self._triggers)]
        self._has_strays = True

    def beat(self) -> None:
        """Records that the daemon runs."""
        with self._store.transaction():
            steps.follow(self._store, self._clock)
            self._store.meta.put("alive", now := self._clock.now())  # steps move this one
            self._store.meta.put("last_beat", (self._clock.boot_id, now))
        self._last_beat = self._clock.monotonic()

    def round(self, inputs: Mapping[str, Health]) -> None:
        """Writes only when something has changed, or a heartbeat is due."""
        self._follow_clock()
        now, monotonic = self._clock.now(), self._clock.monotonic()
        if self._revision != self._store.devices.revision:
            self.configure(self._config)
        self._allow_for_suspend(now)
        listening = {name: health.up for name, health in inputs.items()}
        self._follow(listening | {_ANY_INPUT: not inputs or any(listening.values())}, now)
        self._inputs.round(inputs, min(self._config.alerts.input_down_after, self._shortest_limit))
        if self._has_strays:
            self._close_strays(now)
        self._alert_on_devices(inputs, now, monotonic)
        if monotonic - self._last_beat >= min(_LONGEST_HEARTBEAT, self._shortest_limit // 10):
            self.beat()

    def _pause_all(self, since: int, now: int) -> None:
        for name, pauses in self._pauses.all().items():
            pauses.cut_at(now)
            pauses.begin(min(since, now))
            self._pauses.put(name, pauses)

    def _follow_clock(self) -> None:
        span = steps.follow(self._store, self._clock)
        if span.number != self._span.number and span.step and not self._was_synchronised:
            self._downtime.follow_step(span.step.offset)
            self._downtime.tell(self._shortest_limit)
        self._span, self._was_synchronised = span, self._was_synchronised or span.standing == "synchronised"
        spans.move_some(self._store)

    def _allow_for_suspend(self, now: int) -> None:
        if (slept := self._clock.slept() - self._slept) >= steps.LEAST_STEP:
            with self._store.transaction():
                self._pause_all(now - slept, now)
                self.beat()
            self._slept += slept

    def _follow(self, listening: Mapping[str, bool], now: int) -> None:
        for name, up in listening.items():
            known = self._pauses.get(name)
            if known is None or up != (known.since is None):
                with self._store.transaction():
                    pauses = self._pauses.get(name) or Pauses(since=0)
                    (pauses.end if up else pauses.begin)(now)
                    self._pauses.put(name, pauses)

    def _close_strays(self, now: int) -> None:
        """Alerts about devices that are no longer watched."""
        with self._store.transaction():
            for alert in self._store.alerts.all_open():
                if alert.rule == OFFLINE and alert.device not in self._triggers:
                    self._store.alerts.close(alert, now, "the device is no longer watched")
        self._has_strays = False

    def _alert_on_devices(self, inputs: Mapping[str, Health], now: int, monotonic: int) -> None:
        if not self._due or self._due[0][0] > monotonic:
            return
        popped: list[int] = []
        while self._due and self._due[0][0] <= monotonic:
            popped.append(heapq.heappop(self._due)[1])
        waits = dict.fromkeys(popped, 0)  # if the commit fails, they are due again
        try:
            with self._store.transaction():
                found = {id_: self._check(self._store.devices.by_id(id_), inputs, now) for id_ in popped}
            waits = found
        finally:
            for id_, wait in waits.items():
                heapq.heappush(self._due, (monotonic + wait, id_))

    def _check(self, device: Device, inputs: Mapping[str, Health], now: int) -> int:
        """Opens the device's alert if it is overdue. Returns how long it can be left alone."""
        trigger, link = self._triggers[device.id], self._store.links.of(device.deviceid)
        self._bring_into_the_past(device, link, now)
        pauses = self._pauses.get(link.input if link.input and link.input in inputs else _ANY_INPUT)
        silent_since = max(link.heard or 0, device.watched_since)
        if remaining := trigger.remaining(silent_since, now, pauses):
            return remaining
        is_news = not self._store.alerts.find(OFFLINE, device) and offline_trigger(device, self._config)
        if is_news and not self._is_known_dead(device, silent_since, now):
            last = f"last heard at {local_text(link.heard, self._config.timezone)}" if link.heard else "never heard"
            message = f"{device.name} has been silent for {duration_text(trigger.timeout)}; {last}"
            self._store.alerts.open(OFFLINE, device, now, trigger.offline_event or message)
        return trigger.timeout // 20  # soon enough to time its next silence

    def _is_known_dead(self, device: Device, silent_since: int, now: int) -> bool:
        """Somebody has closed the alert for this very silence."""
        alert = self._store.alerts.latest(OFFLINE, device)
        return bool(alert and alert.action("closed") and silent_since < alert.opened <= now)

    def _bring_into_the_past(self, device: Device, link: Link, now: int) -> None:
        """After a boot with the clock behind, silence would not start until it had caught up."""
        if link.heard and link.heard > now + steps.LEAST_STEP:
            link.heard = now
            self._store.links.put(device.deviceid, link)
        if device.watched_since > now + steps.LEAST_STEP:
            device.watched_since = now
            self._store.devices.save(device)
