"""Changes to the device table. The name is what lasts: a new deviceid under an old name is a swapped sensor."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Literal

import orjson
from msgspec import Struct

from gateway.errors import Rejection, UserError
from gateway.model import OFFLINE, Device, Fitting, is_secret
from gateway.store import Store
from gateway.times import END_OF_TIME, parse_iso, utc_text

Cells = dict[str, str]
Clue = Callable[[Cells], Device | None]


class Edit(Struct):
    """Cells to put into a device's row, or into a new one. An empty cell clears its column."""

    device: Device | None
    cells: dict[str, str]
    where: str = ""
    revives: bool = True  # whether a removed device comes back


class Change(Struct):
    device: Device
    kind: Literal["added", "updated", "unchanged", "removed"]
    columns: list[str] = []
    note: str = ""


def match(
    store: Store, rows: Iterable[tuple[str, Cells]], first: Sequence[Clue] = (), last: Sequence[Clue] = ()
) -> list[Edit]:
    """Finds each row's device, and none twice: by name, else by deviceid, which with a new name is a rename."""
    devices = store.devices

    def once_fitted(cells: Cells) -> Device | None:
        fittings = [] if cells.get("name") else devices.fittings_of_box(cells["deviceid"])
        return fittings[-1].device if fittings else None

    clues: list[Clue] = [
        *first,
        lambda cells: devices.named(cells.get("name", "")),
        *last,
        lambda cells: devices.holding(cells["deviceid"]),
        lambda cells: devices.named(cells["deviceid"]),
        once_fitted,
    ]
    edits, claimed = [Edit(None, dict(cells), where) for where, cells in rows], set()
    for clue in clues:
        for edit in edits:
            if not edit.device and (device := clue(edit.cells)) and device.id not in claimed:
                edit.device = device
                claimed.add(device.id)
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
        changes = [_apply(store, edit, now, swapped_at) for edit in edits]
        for edit, change in zip(edits, changes, strict=True):
            device = change.device
            for fitting in store.devices.fittings_of_box(device.deviceid):
                if fitting.until is None and fitting.device is not device and not device.removed:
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


def _apply(store: Store, edit: Edit, now: int, swapped_at: int | None) -> Change:
    devices, cells = store.devices, dict(edit.cells)
    name, deviceid = cells.pop("name", ""), cells.pop("deviceid", "")
    if (holder := devices.named(name or ("" if edit.device else deviceid))) and holder is not edit.device:
        whose = "a removed device's history" if holder.removed else "another device"
        raise UserError(f"{edit.where}the name {holder.name} belongs to {whose}; choose another")
    device = edit.device or devices.add(name or deviceid, deviceid, now)
    added, was_watched = not edit.device or (device.removed and edit.revives), device.active and not device.removed
    changed, note = [], ""
    if name and name != device.name:
        devices.rename(device, name)
        changed.append("name")
    if deviceid and deviceid != device.deviceid:
        note = _swap(store, device, deviceid, now if swapped_at is None else swapped_at, now, edit.where)
        changed.append("deviceid")
    elif swapped_at is not None and devices.fittings_of(device)[-1].since not in (None, swapped_at):
        note = _move_swap(store, device, swapped_at)
        changed.append("the time of the swap")
    changed += _set_cells(store, device, cells)
    if not added and not changed:
        return Change(device, "unchanged")
    device.removed &= not added
    if not was_watched:
        device.watched_since = now
    elif not device.active:
        _close_alerts(store, device, now, "the device was made inactive")
    devices.save(device)
    return Change(device, "added") if added else Change(device, "updated", changed, note)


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


def _swap(store: Store, device: Device, deviceid: str, at: int, now: int, where: str) -> str:
    since = store.devices.fittings_of(device)[-1].since
    if since is not None and at < since <= now:
        raise UserError(f"{where}{device.name} got its present sensor at {utc_text(since)}; give a later time")
    old = store.devices.swap(device, deviceid, at)
    device.watched_since = now
    if alert := store.alerts.find(OFFLINE, device):
        store.alerts.close(alert, now, "the sensor was replaced")
    return _withdraw(store, old, at, END_OF_TIME) if at < now else ""


def _move_swap(store: Store, device: Device, at: int) -> str:
    old, new = store.devices.fittings_of(device)[-2:]
    if old.since is not None and at < old.since:
        raise UserError(f"{device.name} got the sensor before this one at {utc_text(old.since)}; give a later time")
    store.devices.move_swap(old, new, at)
    notes = _withdraw(store, old, at, END_OF_TIME), _withdraw(store, new, -END_OF_TIME, at)
    return " ".join([*filter(None, notes), "`rimegate dead-letters replay` takes back what now fits."])


def _withdraw(store: Store, fitting: Fitting, start: int, end: int) -> str:
    """What a box measured on somebody's desk becomes the dead letters that it would have been, and is told of."""
    readings = store.readings.take_back(fitting, start, end)
    for time, sample in groupby(readings, key=lambda reading: reading["time"]):
        rejection = Rejection("unfitted", f"the sensor was not on {fitting.device.name} at {time}", fitting.deviceid)
        sensors = [{"name": each["sensor"], "value": each["value"], "unit": each["unit"]} for each in sample]
        message = {"device_eui": fitting.deviceid, "data": {"rx_timestamp": time, "sensors": sensors}}
        store.dead_letters.add(rejection, orjson.dumps(message), parse_iso(time), "history")
    if not readings:
        return ""
    return (
        f"{len(readings)} readings of {fitting.deviceid}, from {readings[0]['time']} to {readings[-1]['time']},"
        " moved to the dead letters. If the time was wrong, run this again with the right one."
    )


def _close_alerts(store: Store, device: Device, now: int, outcome: str) -> None:
    for alert in store.alerts.open_on(device):
        store.alerts.close(alert, now, outcome)
