"""How the gateway and each device stand, as any process can tell from the store."""

import shutil

from gateway.config import Config
from gateway.model import LOGS, OFFLINE, STARTING, Device, Item
from gateway.radio import backfill, downlinks
from gateway.store import Store, spans
from gateway.store.states import Link
from gateway.times import utc_text

_STANDARD_COLUMNS = ("displayname", "address", "manufacturer", "partnumber")


def of_gateway(store: Store, config: Config) -> Item:
    running = store.database.daemon_lock.is_claimed()

    def state(heading: str, name: str = "") -> Item:
        health = store.health.get(f"{heading} {name}")
        if not running or health is None:
            return {"state": "stopped", "detail": health.detail if health and health.up else ""}
        if health == STARTING:
            return {"state": "starting", "detail": ""}
        return {"state": "up" if health.up else "down", "detail": health.detail}

    with store.database.snapshot():
        counts = store.counts.all()
        return {
            "site": store.site,
            "running": running,
            "clock": span.standing if running and (span := spans.current(store)) else None,
            "devices": store.devices.count(),
            "readings": store.readings.count_after(0),
            "dead_letters": store.dead_letters.count_after(0),
            "dead_letters_dropped": store.dead_letters.dropped,
            "unknown_devices_dropped": store.unknown.dropped,
            "inputs": [
                {"name": name, **state("input", name), "messages": counts.get(name, {})} for name in config.inputs
            ],
            "upstreams": [
                {
                    "name": name,
                    **(state("upstream", name) if name in config.upstreams else {"state": "removed", "detail": ""}),
                    "backlog": {log: store.logs[log].count_after(cursor.positions[log]) for log in LOGS},
                }
                for name, cursor in store.cursors.all().items()
            ],
            "notify": [{"name": name, **state("notify", name)} for name in config.routes],
            "heartbeat": config.heartbeat and state("heartbeat"),
            "web": config.web and state("web"),
            "alerts": store.alerts.items(),
            "disk": {
                "database_bytes": store.database.size(),
                "free_bytes": shutil.disk_usage(store.database.path).free,
            },
        }


def of_device(store: Store, device: Device) -> Item:
    """Every column but the secrets, and what hearing the box has told."""
    link = store.links.of(device.deviceid)
    row: Item = {"deviceid": device.deviceid, "name": device.name} | dict.fromkeys(_STANDARD_COLUMNS)
    row |= {"partnumber": store.devices.default_partnumber, "source": store.site} | device.columns
    row |= {"active": int(device.active)} | {key: float(row[key]) for key in ("lat", "long") if key in row}
    heard = {
        "state": _state(store, device, link),
        "last_heard": None if link.heard is None else utc_text(link.heard),
        "input": link.input,
        "rssi": link.rssi,
        "snr": link.snr,
        "f_counter": link.counter,
        "downlinks_waiting": len(downlinks.waiting(store, device.deviceid)) or None,
        "readings_to_backfill": backfill.count_missing(store, device.deviceid) or None,
    }
    for key, value in (heard | link.status).items():
        row[f"heard_{key}" if key in device.columns else key] = value  # the user's columns come first
    return row


def _state(store: Store, device: Device, link: Link) -> str:
    if device.removed:
        return "removed"
    if not device.active:
        return "inactive"
    if link.trouble:
        return link.trouble
    if link.heard is None:
        return "never heard"
    return "offline" if store.alerts.find(OFFLINE, device) else "healthy"
