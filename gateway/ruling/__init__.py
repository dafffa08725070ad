"""Runs each device's rules on its new readings, inside their commit."""

from gateway.config import Config
from gateway.model import BACKFILL, CLOCK_TOLERANCE, SUSPECT, Device, Fitting, Measurement, fitted_at
from gateway.rules import Event
from gateway.rules.metrics import Period
from gateway.rules.monitoring import Output
from gateway.rules.triggers import Excursion
from gateway.ruling import missing
from gateway.ruling.plans import Plan, Plans
from gateway.ruling.review import Review
from gateway.ruling.wording import breach_of, usual_message
from gateway.store import Store, spans
from gateway.store.alerts import Alert
from gateway.store.limits import Limit
from gateway.store.rule_states import RuleState
from gateway.times import END_OF_TIME


class Ruling:
    """Making one writes nothing. A device's stored state is brought into line with the config when it is next used."""

    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._states = store, store.rule_states
        self.plans = Plans(config, store.site)
        read = {each.sensor for each in (*config.filters, *config.metrics, *config.triggers)}
        self._unread = set[str](config.devices.link_readings) - read
        self._revision: str | None = None
        self._known: dict[int, tuple[Plan, str, int]] = {}

    def watches(self, device: Device) -> bool:
        """Whether `feed` has any use for this device's readings. Bulk imports skip it where not."""
        return bool(self.plans.sections and self.plan(device).rules.steps)

    def feed(self, fitting: Fitting, time: int, new: list[Measurement], flags: int, received: int) -> None:
        if not self.plans.sections:
            return
        for each in new:  # the second call for an uplink, with its link readings alone, is mostly of no use
            if each.sensor not in self._unread:
                break
        else:
            return
        device = fitting.device
        plan, key, fitted = self._about(device)
        if not plan.rules.steps:
            return
        state = self._states.get(key)
        if state is None or state.rules != plan.digest or state.fitting != fitted:
            state = self._adopt(device, received)
        if flags and flags & (BACKFILL | SUSPECT):
            if flags & BACKFILL and plan.triggers:
                self._review(device, plan).add(time, new)
            return
        if state.firing:
            self._rearm(device, plan, state)
        if outputs := plan.rules.feed(state.memory, time, new, received):
            self._carry_out(outputs, fitting, plan, state, flags)
        if time >= state.newest:
            reported = time if time < received else received
            missing.note_report(self._store, device, plan, state, reported, new)
            if time <= received + CLOCK_TOLERANCE:
                state.newest = reported
        self._states.put(key, state)

    def tick(self, device: Device, until: int, now: int) -> None:
        """Inside a transaction. Ends the periods up to `until`, and counts uplinks that held no readings at all."""
        plan, key, _ = self._about(device)
        state = self.bring_up_to_date(device, now)
        before = repr(state)
        self._rearm(device, plan, state)
        if outputs := plan.rules.tick(state.memory, until):
            self._carry_out(outputs, self._store.devices.fittings_of(device)[-1], plan, state, self._stamp())
        link = self._store.links.of(device.deviceid)
        if link.heard and not link.skewed and state.newest < link.heard <= now:
            missing.note_report(self._store, device, plan, state, link.heard, [])
        if repr(state) != before:
            self._states.put(key, state)

    def _adopt(self, device: Device, now: int) -> RuleState:
        """Dates the device's limits, and ends what belonged to rules that it no longer has."""
        plan, key, fitted = self._about(device)
        state = self._states.get(key) or RuleState(plan.digest if not plan.rules.steps else 0, fitted)
        if state.rules == plan.digest and state.fitting == fitted:
            return state
        self._states.limits.set(device, plan.limits(), now)
        kept = {step.key for step in plan.rules.steps}
        outcome = "the rule was changed"
        if state.fitting != fitted:
            # What the old box measured after it came off must not count, nor be blended with the new one's values.
            swapped = self._store.devices.fitting(fitted).since or 0
            kept &= {key for key, each in state.memory.states.items() if _outlasts_swap(each, swapped)}
            outcome = "the sensor was replaced" if state.rules == plan.digest else outcome
            state.lacking = {sensor: since for sensor, since in state.lacking.items() if sensor in state.missing}
            state.memory.last = {series: min(time, swapped - 1) for series, time in state.memory.last.items()}
        state.memory.states = {key: each for key, each in state.memory.states.items() if key in kept}
        for name in list(state.firing):
            if not (step := plan.rules.triggers.get(name)) or step.key not in state.memory.states:
                state.firing.remove(name)
                if alert := self._store.alerts.find(name, device):
                    self._store.alerts.close(alert, now, outcome if step else "the rule was removed")
        state.rules, state.fitting = plan.digest, fitted
        state.periodic = [step.key for step in plan.rules.steps if step.series in plan.periodic]
        self._states.put(key, state)
        return state

    def bring_up_to_date(self, device: Device, now: int) -> RuleState:
        """Inside a transaction. Besides `_adopt`, it sees to what needs the true time."""
        (plan, key, _), state = self._about(device), self._adopt(device, now)
        last = state.memory.last
        if max([state.newest, *last.values()]) > now:  # the clock has stepped back, so readings would seem late
            state.newest = min(state.newest, now - 1)
            last.update({series: min(time, now - 1) for series, time in last.items()})
            state.lacking = {sensor: min(time, now) for sensor, time in state.lacking.items()}
            self._states.put(key, state)
        if state.lacking.keys() - plan.missing_after.keys():
            state.lacking = {each: since for each, since in state.lacking.items() if each in plan.missing_after}
            missing.settle(self._store, device, plan, state, state.newest, "the value is no longer watched")
            self._states.put(key, state)
        return state

    def plan(self, device: Device) -> Plan:
        return self._about(device)[0]

    def excursion(self, alert: Alert) -> Excursion | None:
        """The newest reading behind a trigger's open alert."""
        if alert.device is None or alert.closed is not None:
            return None
        plan, key, _ = self._about(self._store.devices.by_id(alert.device))
        state, step = self._states.get(key), plan.rules.triggers.get(alert.rule)
        found = state.memory.states.get(step.key) if state and step else None
        return found if isinstance(found, Excursion) and found.fired else None

    def _about(self, device: Device) -> tuple[Plan, str, int]:
        """Its plan, the key of its state, and its present fitting."""
        if self._revision != (revision := self._store.devices.revision):
            self._revision, self._known = revision, {}
        if not (known := self._known.get(device.id)):
            fittings = self._store.devices.fittings_of(device)
            key = f"{fittings[0].deviceid} {device.id}"  # sorts beside the box's link, so that the two share a page
            self._known[device.id] = known = self.plans.of(device), key, fittings[-1].id
        return known

    def _review(self, device: Device, plan: Plan) -> Review:
        review = self._states.before_commit.get(device.id)
        if not isinstance(review, Review):
            review = self._states.before_commit[device.id] = Review(self._store, device, plan)
        return review

    def _rearm(self, device: Device, plan: Plan, state: RuleState) -> None:
        """A trigger whose alert was closed for it starts afresh, so that a breach that goes on is raised again."""
        for name in [name for name in state.firing if not self._store.alerts.find(name, device)]:
            state.firing.remove(name)
            del state.memory.states[plan.rules.triggers[name].key]

    def _carry_out(self, outputs: list[Output], fitting: Fitting, plan: Plan, state: RuleState, flags: int) -> None:
        for each in outputs:
            if isinstance(each, Event):
                (self._fire if each.fired else self._release)(each, fitting, plan, state)
                continue
            if not fitting.covers(each.time):
                fitting = fitted_at(self._store.devices.fittings_of(fitting.device), each.time) or fitting
            measurement = Measurement(each.series, each.value, each.unit)
            own_flags = self._stamp() if each.series in plan.periodic else flags
            self._store.readings.add(fitting, each.time, [measurement], own_flags)

    def _stamp(self) -> int:
        """The flags of what the gateway's clock dates."""
        return span.flags if (span := spans.current(self._store)) else 0

    def _fire(self, event: Event, fitting: Fitting, plan: Plan, state: RuleState) -> None:
        device, trigger = fitting.device, plan.triggers[event.name]
        breach = breach_of(trigger, event, event.since)
        message = event.text or usual_message(device, breach, event.value)
        self._store.alerts.open(
            event.name, device, event.time, message, event.value, severity=trigger.severity, breach=breach
        )
        state.firing.append(event.name)

    def _release(self, event: Event, fitting: Fitting, plan: Plan, state: RuleState) -> None:
        state.firing.remove(event.name)
        if alert := self._store.alerts.find(event.name, fitting.device):
            is_periodic = plan.triggers[event.name].sensor in plan.periodic
            unbroken = is_periodic or event.time - event.since <= (plan.longest_silence or END_OF_TIME)
            recovered = unbroken and alert.deviceid == fitting.deviceid
            self._store.alerts.close(alert, event.time, event.text or "back within the limit", recovered=recovered)


def _outlasts_swap(state: object, swapped: int) -> bool:
    if isinstance(state, Excursion):
        return (state.since or 0) < swapped
    return isinstance(state, Period)


def limits_of(store: Store, config: Config, device: Device, start: int, end: int) -> list[Limit]:
    """The limits that applied to a device at some time from `start` up to `end`, each with its own dates.

    The first limits on a sensor have no `since`: they reach back over history from before them. A changed limit is
    dated when the daemon, or a command that stores readings, first works with it. This only reads.
    """
    limits = store.rule_states.limits.of_device(device)
    dated = {each.sensor for each in limits}
    limits += [each for each in Plans(config, store.site).of(device).limits() if each.sensor not in dated]
    return [
        each
        for each in limits
        if (each.since is None or each.since < end) and (each.until is None or each.until > start)
    ]
