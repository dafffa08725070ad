"""Changes to the device table. The name is what lasts: a new deviceid under an old name is a swapped sensor."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Literal

import orjson
from msgspec import Struct

from gateway.errors import Rejection, UserError
from gateway.model import Device, Fitting, is_secret
from gateway.store import Store
from gateway.times import parse_iso, utc_text


class Edit(Struct):
    """Cells to put into a device's row, or into a new one. An empty cell clears its column."""

    device: Device | None
    cells: dict[str, str]
    where: str = ""


class Change(Struct):
    device: Device
    kind: Literal["added", "updated", "unchanged", "removed"]
    columns: list[str] = []


def match(store: Store, rows: Iterable[tuple[str, dict[str, str]]]) -> list[Edit]:
    """Finds each row's device: by its name, else by its deviceid, which with a new name is a rename."""
    devices, rows = store.devices, list(rows)
    named = [devices.named(cells.get("name", "")) for _, cells in rows]
    claimed = {device.id for device in named if device}
    edits = []
    for (where, cells), device in zip(rows, named, strict=True):
        deviceid = cells["deviceid"]
        if not device:
            former = [] if cells.get("name") else [each.device for each in devices.fittings_of_box(deviceid)]
            candidates = (devices.holding(deviceid), devices.named(deviceid), *reversed(former))
            device = next((each for each in candidates if each and each.id not in claimed), None)
        if device:
            claimed.add(device.id)
        edits.append(Edit(device, dict(cells), where))
    return edits


def import_rows(store: Store, rows: Iterable[tuple[str, dict[str, str]]], now: int) -> list[Change]:
    """Adds or updates. A sheet from before a swap does not undo it, and an empty key keeps the stored one."""
    with store.transaction():
        edits = match(store, rows)
        for edit in edits:
            stale = edit.device is not None and has_come_off(store, edit.device, edit.cells["deviceid"])
            edit.cells = {
                column: value
                for column, value in edit.cells.items()
                if not (stale and describes_box(column)) and (value or not is_secret(column))
            }
        return apply(store, edits, now)


def has_come_off(store: Store, device: Device, deviceid: str) -> bool:
    return deviceid != device.deviceid and any(each.deviceid == deviceid for each in store.devices.fittings_of(device))


def describes_box(column: str) -> bool:
    return column in ("deviceid", "joineui", "partnumber", "manufacturer") or is_secret(column)


def apply(store: Store, edits: list[Edit], now: int, swapped_at: int | None = None) -> list[Change]:
    """All or nothing. Rows may trade sensors or names among themselves, so clashes are looked for at the end."""
    with store.transaction():
        changes = [_apply(store, edit, now, now if swapped_at is None else swapped_at) for edit in edits]
        for edit, change in zip(edits, changes, strict=True):
            device = change.device
            for fitting in store.devices.fittings_of_box(device.deviceid):
                if fitting.until is None and fitting.device is not device:
                    other = fitting.device.name
                    raise UserError(
                        f"{edit.where}{device.deviceid} cannot be on both {device.name} and {other};"
                        f" give {other} another sensor, or remove it"
                    )
        return changes


def remove(store: Store, device: Device, now: int) -> Change:
    device.removed = True
    store.devices.save(device)
    _close_alerts(store, device, now, "the device was removed")
    return Change(device, "removed")


def _apply(store: Store, edit: Edit, now: int, swapped_at: int) -> Change:
    devices, cells = store.devices, dict(edit.cells)
    name, deviceid = cells.pop("name", ""), cells.pop("deviceid", "")
    if (holder := devices.named(name or ("" if edit.device else deviceid))) and holder is not edit.device:
        whose = "a removed device's history" if holder.removed else "another device"
        raise UserError(f"{edit.where}the name {holder.name} belongs to {whose}; choose another")
    device = edit.device or devices.add(name or deviceid, deviceid, now)
    added, was_watched = not edit.device or device.removed, device.active and not device.removed
    changed = []
    if name and name != device.name:
        devices.rename(device, name)
        changed.append("name")
    if deviceid and deviceid != device.deviceid:
        _swap(store, device, deviceid, swapped_at, now, edit.where)
        changed.append("deviceid")
    changed += _set_cells(store, device, cells)
    if not added and not changed:
        return Change(device, "unchanged")
    device.removed = False
    if not was_watched:
        device.watched_since = now
    elif not device.active:
        _close_alerts(store, device, now, "the device was made inactive")
    devices.save(device)
    return Change(device, "added") if added else Change(device, "updated", changed)


def _set_cells(store: Store, device: Device, cells: Mapping[str, str]) -> list[str]:
    secret = {column for column in cells if is_secret(column)}
    stored = device.columns | (store.devices.secrets(device.deviceid) if secret else {})
    changed = {column: value for column, value in cells.items() if value != stored.get(column, "")}
    if secrets := {column: changed[column] for column in secret & changed.keys()}:
        store.devices.set_secrets(device.deviceid, secrets)
    for column, value in changed.items():
        if value and column not in secret:
            device.columns[column] = value
        else:
            device.columns.pop(column, None)
    return list(changed)


def _swap(store: Store, device: Device, deviceid: str, at: int, now: int, where: str) -> None:
    since = store.devices.fittings_of(device)[-1].since
    if since is not None and at < since <= now:
        raise UserError(f"{where}{device.name} got its present sensor at {utc_text(since)}; give a later time")
    old = store.devices.swap(device, deviceid, at)
    device.watched_since = now
    if alert := store.alerts.find("offline", device):
        store.alerts.close(alert, now, "the sensor was replaced")
    if at < now:
        _withdraw(store, old, at)


def _withdraw(store: Store, old: Fitting, since: int) -> None:
    """What the old box measured on somebody's desk leaves the device's history for the dead letters."""
    rejection = Rejection("withdrawn", f"measured after the sensor came off {old.device.name}", old.deviceid)
    rejection.name = old.device.name
    for time, readings in groupby(store.readings.take_back(old, since), key=lambda reading: reading["time"]):
        store.dead_letters.add(rejection, orjson.dumps(list(readings)), parse_iso(time), "history")


def _close_alerts(store: Store, device: Device, now: int, outcome: str) -> None:
    for alert in store.alerts.all_open():
        if alert.device == device.id:
            store.alerts.close(alert, now, outcome)
