"""What the configured triggers would have raised on stored history. It only reads."""

from collections.abc import Collection, Iterator

from gateway.config import Config
from gateway.model import Device, Item, Measurement, fitted_at
from gateway.rules import UPLINKS
from gateway.rules.replay import Episode, Replay
from gateway.ruling.plans import Plan, Plans
from gateway.ruling.wording import breach_of, usual_message
from gateway.store import Store
from gateway.times import END_OF_TIME, utc_text

_PAGE = 2000


def try_rules(store: Store, config: Config, start: int | None, end: int | None, only: Device | None) -> list[Item]:
    """Oldest first. Every rule starts afresh at `start`, and derived series are worked out again."""
    plans, items = Plans(config, store.site), []
    span = -END_OF_TIME if start is None else start, END_OF_TIME if end is None else end
    for device in [only] if only else store.devices.all():
        if (plan := plans.of(device)).triggers:
            replay = Replay(plan.rules)
            for time, measurement in _history(store, device, plan.rules.inputs, *span):
                replay.feed(time, measurement)
            items += [_item(store, device, plan, each) for each in replay.episodes]
    return sorted(items, key=lambda item: (item["opened"], item["name"]))


def _history(
    store: Store, device: Device, sensors: Collection[str], start: int, end: int
) -> Iterator[tuple[int, Measurement]]:
    """A page at a time, so that no read stays open for years of it."""
    series, after = store.readings.series, 0
    ids = [id_ for each in ([None] if UPLINKS in sensors else sensors) for id_ in series.matching(device, each)]
    while True:
        with store.database.snapshot():
            rows = store.history.page(ids, start, end, _PAGE, after)
        yield from series.measurements(rows)
        if len(rows) < _PAGE:
            return
        start, after = rows[-1][:2]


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
