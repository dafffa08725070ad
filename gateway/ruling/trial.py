"""What the configured triggers would have raised on stored history. It only reads."""

from gateway.config import Config
from gateway.model import Device, Item, fitted_at
from gateway.rules.replay import Episode, Replay
from gateway.ruling.plans import Plan, Plans
from gateway.ruling.review import replayed
from gateway.ruling.wording import breach_of, usual_message
from gateway.store import Store
from gateway.times import END_OF_TIME, utc_text


def try_rules(store: Store, config: Config, start: int | None, end: int | None, only: Device | None) -> list[Item]:
    """Oldest first. Every rule starts afresh at `start`, and derived series are worked out again."""
    plans, items = Plans(config, store.site), []
    span = -END_OF_TIME if start is None else start, END_OF_TIME if end is None else end
    for device in [only] if only else store.devices.all():
        if (plan := plans.of(device)).triggers:
            episodes = replayed(store, device, Replay(plan.rules), plan.rules.inputs, *span)
            items += [_item(store, device, plan, each) for each in episodes]
    return sorted(items, key=lambda item: (item["opened"], item["name"]))


def _item(store: Store, device: Device, plan: Plan, episode: Episode) -> Item:
    fired, released = episode.fired, episode.released
    trigger = plan.triggers[fired.name]
    box = fitted_at(store.devices.fittings_of(device), fired.time) or device
    return {
        "rule": trigger.name,
        "name": device.name,
        "deviceid": box.deviceid,
        "state": "closed" if released else "open",
        "severity": trigger.severity,
        "since": utc_text(fired.since),
        "opened": utc_text(fired.time),
        "closed": released and utc_text(released.time),
        "sensor": trigger.sensor,
        "value": fired.value,
        "peak": episode.peak,
        "unit": fired.unit,
        "message": fired.text or usual_message(device, breach_of(trigger, fired, fired.since), fired.value),
    }
