"""Keeps the table in step with the configured device file.

Only cells that changed in the file are applied, so it does not undo `devices set` or `devices replace`.
"""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from gateway import device_table
from gateway.config import Config
from gateway.device_table import Cells, Change, Edit
from gateway.disk import MIB, read_at_most
from gateway.errors import UserError
from gateway.model import Device, is_secret
from gateway.store import Store
from gateway.tables import device_sheet

ALERT = "device-file"
Rows = list[tuple[str, dict[str, str]]]


def read_bytes(file: Path) -> bytes:
    try:
        return read_at_most(file, 32 * MIB)
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from None


def read_rows(content: bytes, file: Path, config: Config, fixed: Mapping[str, str] = {}) -> Rows:
    rows = device_sheet.read(content, str(file), fixed, config.devices.partnumber)
    return [(f"{file}, row {row.number}: ", row.cells) for row in rows]


def was_ever_applied(store: Store) -> bool:
    return store.meta.get("device_file") is not None


def sync(store: Store, config: Config, now: int, *, confirmed: bool = False) -> list[Change]:
    """Applies the file if its content has changed. `confirmed` lets it drop most of its rows."""
    if (file := config.devices.file) is None:
        return []
    content = read_bytes(file)
    digest = sha256(content).hexdigest()
    if store.meta.get("device_file") == digest:
        return []
    rows = read_rows(content, file, config)
    with store.transaction():
        listed = [device for device in store.devices.everything() if device.file_cells is not None]
        edits = _match(store, rows, listed)
        kept = {edit.device.id for edit in edits if edit.device}
        gone = [device for device in listed if device.id not in kept]
        retired = [device for device in gone if device.from_file and not device.removed]
        if len(retired) * 2 > len(listed) and not confirmed:
            raise UserError(
                f"{file}: this would stop monitoring {len(retired)} of its {len(listed)} devices;"
                f" if you mean that, run `rimegate devices import {file}`"
            )
        for device in gone:
            device.file_cells = None
            store.devices.save(device)
        changes = [device_table.remove(store, device, now) for device in retired]
        store.meta.put("device_file", digest)
        if alert := store.alerts.find(ALERT):
            store.alerts.close(alert, now, "the file was accepted")
        return changes + _apply(store, edits, now)


def _match(store: Store, rows: Rows, listed: list[Device]) -> list[Edit]:
    """A row follows the device it stood for last time, whatever commands have done to that since."""
    devices = store.devices
    by_identity = {_identity(device.file_cells): device for device in listed if device.file_cells}
    by_deviceid = {device.file_cells["deviceid"]: device for device in listed if device.file_cells}

    def as_it_is_now(cells: Cells) -> Device | None:
        device = devices.named(cells.get("name", ""))
        return device if device and device.deviceid == cells["deviceid"] else None

    return device_table.match(
        store,
        rows,
        first=[as_it_is_now, lambda cells: by_identity.get(_identity(cells))],
        last=[lambda cells: by_deviceid.get(cells["deviceid"])],
    )


def _identity(cells: Mapping[str, str]) -> str:
    return cells.get("name") or cells["deviceid"]


def _apply(store: Store, edits: list[Edit], now: int) -> list[Change]:
    remembered = [_without_secrets(edit.cells) for edit in edits]
    for edit, cells in zip(edits, remembered, strict=True):
        if edit.device and (before := edit.device.file_cells) is not None:
            edit.cells, edit.revives = _changed_cells(store, edit.device, edit.cells, before, cells), False
    wanted = [(edit, cells) for edit, cells in zip(edits, remembered, strict=True) if edit.cells]
    changes = device_table.apply(store, [edit for edit, _ in wanted], now)
    for change, (_, cells) in zip(changes, wanted, strict=True):
        change.device.from_file |= change.kind == "added"
        change.device.file_cells = cells
        store.devices.save(change.device)
    return changes


def _changed_cells(
    store: Store, device: Device, cells: dict[str, str], before: dict[str, str], after: dict[str, str]
) -> dict[str, str]:
    changed = {column: cells.get(column, "") for column in after | before if after.get(column) != before.get(column)}
    if "deviceid" in changed:  # the row's keys are the new box's, even those that look unchanged
        return {column: value for column, value in cells.items() if is_secret(column) and value} | changed
    if changed and device_table.has_come_off(store, device, cells["deviceid"]):
        others = {column: value for column, value in changed.items() if not device_table.describes_box(column)}
        return others or {"deviceid": device.deviceid}
    return changed


def _without_secrets(cells: Mapping[str, str]) -> dict[str, str]:
    return {
        column: sha256(value.encode()).hexdigest()[:16] if is_secret(column) else value
        for column, value in cells.items()
        if value
    }
