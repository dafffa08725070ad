"""devices: the device table."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli import downlinks
from gateway.cli.context import Session, json_option, pass_session
from gateway.cli.output import print_json, print_list, print_table, shown, summary
from gateway.errors import UserError

if TYPE_CHECKING:
    from gateway.device_table import Change

_CHANGES_SHOWN = 100


@click.group()
def devices() -> None:
    """Import, list and change the device table, and send commands to sensors."""


for command in (downlinks.send, downlinks.interval, downlinks.backfill, downlinks.queue, downlinks.accept_restart):
    devices.add_command(command)


@devices.command("import")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--dry-run", is_flag=True, help="Show what would change.")
@click.option("--set", "assignments", multiple=True, metavar="COLUMN=VALUE", help="Give every row this value.")
@pass_session
def import_(session: Session, file: Path, dry_run: bool, assignments: tuple[str, ...]) -> None:
    """Add or update rows from CSV or xlsx: all or nothing."""
    from gateway import device_file, device_table

    config, now, fixed = session.config, session.clock.now(), _cells(assignments)
    is_configured = config.devices.file is not None and config.devices.file.resolve() == file.resolve()
    rows = device_file.read_rows(device_file.read_bytes(file), file, config, fixed)
    store = session.open_store(config, sync=not is_configured)
    with store.transaction(dry_run=dry_run):
        if is_configured:  # only its edits count, so that `devices set` is not undone
            synced = device_file.sync(store, config, now, confirmed=True)
            listed = [device for device in store.devices.everything() if device.file_cells is not None]
            applied = device_table.apply(store, [device_table.Edit(device, fixed) for device in listed], now)
        else:
            synced, applied = [], device_table.import_rows(store, rows, now)
        changes = {change.device.id: change for change in applied}
        changes |= {change.device.id: change for change in synced if change.kind != "unchanged"}
    _print_changes(list(changes.values()))
    counts = summary(Counter(change.kind for change in changes.values()))
    click.echo(f"Rows: {counts}.{' This was a dry run: nothing changed.' * dry_run}")


@devices.command("list")
@json_option
@pass_session
def list_(session: Session, as_json: bool) -> None:
    """List the devices, and when each was last heard."""
    from gateway.status import of_device

    rows = (of_device(session.store, device) for device in session.store.devices.all())
    keys = ("name", "deviceid", "partnumber", "displayname", "state", "last_heard", "rssi")
    print_list(rows, keys, session.config.timezone, as_json=as_json, empty="The device table is empty.")


@devices.command()
@click.argument("name_or_id", metavar="DEVICE")
@json_option
@pass_session
def show(session: Session, name_or_id: str, as_json: bool) -> None:
    """Show every column but the keys, the link, and the sensors it has had."""
    from gateway.status import of_device
    from gateway.times import utc_text

    store, zone = session.store, session.config.timezone
    device = store.devices.find(name_or_id)
    row = of_device(store, device)
    fittings = [
        {
            "deviceid": each.deviceid,
            "since": each.since and utc_text(each.since),
            "until": each.until and utc_text(each.until),
        }
        for each in store.devices.fittings_of(device)
    ]
    if as_json:
        print_json(row | {"fittings": fittings})
        return
    print_table([key, shown(key, value, zone)] for key, value in row.items() if value is not None)
    if len(fittings) > 1:
        click.echo()
        print_list(fittings, ("deviceid", "since", "until"), zone, as_json=False, empty="")


@devices.command("set")
@click.argument("name_or_id", metavar="DEVICE")
@click.argument("assignments", metavar="COLUMN=VALUE...", nargs=-1, required=True)
@pass_session
def set_(session: Session, name_or_id: str, assignments: tuple[str, ...]) -> None:
    """Change cells. An empty value clears its cell."""
    _edit(session, name_or_id, _cells(assignments))


@devices.command()
@click.argument("name")
@click.argument("new_id")
@click.option("--at", metavar="T", help="When the sensors were swapped. Default: now.")
@click.option("--set", "assignments", multiple=True, metavar="COLUMN=VALUE", help="The new sensor's model or keys.")
@pass_session
def replace(session: Session, name: str, new_id: str, at: str | None, assignments: tuple[str, ...]) -> None:
    """Swap the sensor. History, rules and topics stay with the name."""
    swapped_at = session.time(at, "--at")
    if swapped_at is not None and swapped_at > session.clock.now():
        raise UserError("--at: that is in the future; run this once the sensor has been swapped")
    _edit(session, name, _cells((*assignments, f"deviceid={new_id}")), swapped_at)


@devices.command()
@click.argument("name_or_id", metavar="DEVICE")
@pass_session
def remove(session: Session, name_or_id: str) -> None:
    """Stop monitoring a device. Its history stays."""
    from gateway import device_table

    store = session.store
    with store.transaction():
        change = device_table.remove(store, store.devices.find(name_or_id), session.clock.now())
    _print_changes([change])


@devices.command()
@json_option
@pass_session
def unknown(session: Session, as_json: bool) -> None:
    """List senders that were heard but are not in the table."""
    from gateway.times import utc_text

    store = session.store
    rows = (
        row | {key: utc_text(row[key]) for key in ("first_heard", "last_heard")}
        for row in store.unknown.all()
        if not store.devices.fittings_of_box(row["deviceid"])
    )
    keys = ("deviceid", "count", "first_heard", "last_heard", "rssi", "input")
    print_list(rows, keys, session.config.timezone, as_json=as_json, empty="No unknown device has been heard.")


def _edit(session: Session, name_or_id: str, cells: dict[str, str], swapped_at: int | None = None) -> None:
    from gateway import device_table
    from gateway.model import is_eui
    from gateway.tables.device_columns import require_eui

    store = session.store
    with store.transaction():
        device = session.present_device(name_or_id)
        try:
            if "deviceid" in cells and is_eui(device.deviceid):
                require_eui(cells["deviceid"])
        except ValueError as error:
            raise UserError(f"deviceid: {error}") from None
        [change] = device_table.apply(store, [device_table.Edit(device, cells)], session.clock.now(), swapped_at)
    _print_changes([change])
    if change.kind == "unchanged":
        click.echo(f"{device.name} has those values already.")


def _cells(assignments: tuple[str, ...]) -> dict[str, str]:
    from gateway.tables.device_columns import clean, column_names

    cells = {}
    for assignment in assignments:
        header, equals, value = assignment.partition("=")
        [column] = column_names([header])
        if not equals or not column:
            raise click.UsageError("write COLUMN=VALUE, such as active=0")
        try:
            cells[column] = clean(column, value.encode().decode())
            if column in ("name", "deviceid") and not cells[column]:
                raise ValueError("it cannot be empty")
        except ValueError as error:
            raise UserError(f"{column}: {error}") from None
    return cells


def _print_changes(changes: list[Change]) -> None:
    changes = [change for change in changes if change.kind != "unchanged"]
    for change in changes[:_CHANGES_SHOWN]:
        columns = f": {', '.join(change.columns)}" if change.columns else ""
        click.echo(f"{change.kind} {change.device.name} ({change.device.deviceid}){columns}")
        if change.note:
            click.echo(change.note)
    if len(changes) > _CHANGES_SHOWN:
        click.echo(f"and {len(changes) - _CHANGES_SHOWN} more")
