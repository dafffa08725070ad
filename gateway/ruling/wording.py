"""Breaches in words."""

from gateway.config.rules import Trigger
from gateway.model import Device, Value
from gateway.rules import Event
from gateway.store.alerts import Breach


def breach_of(trigger: Trigger, event: Event, since: int) -> Breach:
    return Breach(trigger.name, trigger.sensor, event.unit, trigger.level, trigger.below is not None, since)


def quantity(value: Value | None, unit: str | None, *, fahrenheit: bool = False) -> str:
    if not isinstance(value, int | float):
        return str(value)
    text = f"{value:.6g} {unit or ''}".strip()
    if fahrenheit and (unit or "").lower().replace(" ", "") in ("°c", "c", "degc", "℃"):
        return f"{round(value * 1.8 + 32, 1):g} °F ({text})"
    return text


def limit_text(breach: Breach, *, fahrenheit: bool = False) -> str:
    level = quantity(breach.level, breach.unit, fahrenheit=fahrenheit)
    return f"the {'lower' if breach.low else 'upper'} limit is {level}"


def usual_message(device: Device, breach: Breach, value: Value | None) -> str:
    return f"{device.name}: {breach.sensor} is {quantity(value, breach.unit)}; {limit_text(breach)}"
