"""What the configured triggers would have raised on stored history. It only reads."""

from gateway.config import Config
from gateway.model import Device, Item
from gateway.rules.replay import Episode, Replay
from gateway.ruling.history import stored
from gateway.ruling.plans import Plan, Plans
from gateway.ruling.wording import breach_of, usual_message
from gateway.store import Store
from gateway.times import utc_text


def try_rules(store: Store, config: Config, start: int | None, end: int | None, only: Device | None) -> list[Item]:
    """Oldest first. Every rule starts afresh at `start`, and derived series are worked out again."""
    all_plans = Plans(config, store.site)
    devices = {device.name: device for device in ([only] if only else store.devices.all())}
    plans = {name: plan for name, device in devices.items() if (plan := all_plans.of(device)).triggers}
    replays = {name: Replay(plan.rules) for name, plan in plans.items()}
    sensors = set[str]().union(*(plan.rules.inputs for plan in plans.values()))
    for name, time, measurement in stored(store, sensors, start, end, only):
        if replay := replays.get(name):
            replay.feed(time, measurement)
    items = [_item(store, devices[name], plans[name], each) for name in replays for each in replays[name].episodes]
    return sorted(items, key=lambda item: (item["opened"], item["name"]))


def _item(store: Store, device: Device, plan: Plan, episode: Episode) -> Item:
    fired, released = episode.fired, episode.released
    trigger = plan.triggers[fired.name]
    boxes = (each.deviceid for each in store.devices.fittings_of(device) if each.covers(fired.time))
    return {
        "rule": trigger.name,
        "name": device.name,
        "deviceid": next(boxes, device.deviceid),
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
