"""Notices that a watched value has stopped coming while its device still reports."""

from gateway.model import SUSPECT, Device, Measurement
from gateway.ruling.plans import Plan
from gateway.store import Store
from gateway.store.rule_states import RuleState
from gateway.times import END_OF_TIME, duration_text

MISSING_VALUE = "missing-value"


def note_report(
    store: Store, device: Device, plan: Plan, state: RuleState, time: int, measurements: list[Measurement]
) -> None:
    """After the rules have had it. A report may come in several calls, and lacks a value only if they all do."""
    if state.missing and not store.alerts.find(MISSING_VALUE, device):  # it was closed for us: time it afresh
        state.missing, state.lacking = [], {}
    lacking, last = state.lacking, state.memory.last
    for sensor in plan.missing_after:
        if last.get(sensor) == time or _has(measurements, sensor):  # the first is quicker, and nearly always enough
            if lacking:
                lacking.pop(sensor, None)
        elif time > state.newest and (sensor in last or sensor not in plan.optional):
            lacking.setdefault(sensor, time)
    if lacking or state.missing:
        settle(store, device, plan, state, time, "the value is back")


def settle(store: Store, device: Device, plan: Plan, state: RuleState, time: int, outcome: str) -> None:
    """Keeps one alert open for all that the device has lacked too long."""
    limits = plan.missing_after
    missing = [each for each, since in state.lacking.items() if time - since >= limits.get(each, END_OF_TIME)]
    if missing == state.missing:
        return
    state.missing = missing
    if alert := store.alerts.find(MISSING_VALUE, device):
        store.alerts.close(alert, time, "other values are missing now" if missing else outcome)
    if missing:
        length = duration_text(time - state.lacking[missing[0]])
        message = f"{device.name} still reports, but has sent no {' or '.join(missing)} for {length}"
        store.alerts.open(MISSING_VALUE, device, time, f"{message}, so its limits are not watched")


def _has(measurements: list[Measurement], sensor: str) -> bool:
    usable = (each for each in measurements if not each.flags & SUSPECT and not isinstance(each.value, str))
    return any(each.sensor == sensor for each in usable)
