"""devices send, interval, backfill, queue and accept-restart."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from gateway.cli.context import Session, json_option, pass_session, payload_of
from gateway.cli.output import print_list, summary
from gateway.errors import UserError

if TYPE_CHECKING:
    from gateway.model import Device

device_argument = click.argument("name_or_id", metavar="DEVICE")
confirmed_option = click.option("--confirmed", is_flag=True, help="Send it again until the sensor acknowledges it.")


@click.command()
@device_argument
@click.argument("payload", metavar="HEX", nargs=-1, required=True)
@click.option("--port", default=1, show_default=True, type=click.IntRange(1, 223))
@confirmed_option
@pass_session
def send(session: Session, name_or_id: str, payload: tuple[str, ...], port: int, confirmed: bool) -> None:
    """Queue a downlink. It leaves after the sensor's next uplink."""
    _queue(session, _device(session, name_or_id), payload_of(payload), port, confirmed=confirmed)


@click.command()
@device_argument
@click.argument("duration")
@confirmed_option
@pass_session
def interval(session: Session, name_or_id: str, duration: str, confirmed: bool) -> None:
    """Set how often an LHT65 reports, such as 10min."""
    from gateway.codecs.lht65 import interval_command
    from gateway.times import parse_duration
    from gateway.watch import offline_trigger

    device = _lht65(session, name_or_id)
    try:
        command = interval_command(length := parse_duration(duration))
    except ValueError as error:
        raise UserError(str(error)) from None
    _queue(session, device, command, confirmed=confirmed)
    if (trigger := offline_trigger(device, session.config)) and trigger.timeout <= 2 * length:
        click.echo(f"Raise {device.name}'s offline_after too, or one lost frame will be an alert.", err=True)


@click.command()
@device_argument
@click.option("--from", "start", metavar="T", required=True, help="RFC 3339, a date, or an age such as 7d.")
@click.option("--to", "end", metavar="T", help="Default: now.")
@confirmed_option
@pass_session
def backfill(session: Session, name_or_id: str, start: str, end: str | None, confirmed: bool) -> None:
    """Ask an LHT65 for a span of its own log."""
    from gateway.codecs.lht65 import poll_command

    first, last = session.time(start, "--from") or 0, session.time(end, "--to")
    last = session.clock.now() if last is None else last
    if first >= last:
        raise UserError("--from must be earlier than --to, which is now unless you give it")
    _queue(session, _lht65(session, name_or_id), poll_command(first, last), confirmed=confirmed)


@click.command()
@device_argument
@click.option("--clear", is_flag=True, help="Drop them.")
@json_option
@pass_session
def queue(session: Session, name_or_id: str, clear: bool, as_json: bool) -> None:
    """List the downlinks that wait for a sensor."""
    from gateway.radio import downlinks
    from gateway.times import utc_text

    store = session.store
    with store.transaction():
        deviceid = store.devices.find(name_or_id).deviceid
        waiting = downlinks.waiting(store, deviceid)
        if clear:
            downlinks.clear(store, deviceid)
    keys = ("time", "payload", "port", "confirmed", "tries")
    rows = ((utc_text(each.queued or 0), each.payload.hex(), each.port, each.confirmed, each.tries) for each in waiting)
    items = [dict(zip(keys, row, strict=True)) for row in rows]
    print_list(items, keys, session.config.timezone, as_json=as_json, empty="No downlink is waiting.")
    if clear and waiting:
        click.echo("These were dropped.", err=True)


@click.command("accept-restart")
@device_argument
@pass_session
def accept_restart(session: Session, name_or_id: str) -> None:
    """Accept an ABP sensor's new frame counter, and recover the frames that were held back."""
    from gateway.intake import Intake
    from gateway.radio import restarts

    store = session.store
    with store.transaction():
        device = _device(session, name_or_id)
        restarts.accept(store, device, session.clock.now())
    outcomes = Intake(store, session.config, session.clock).replay(lambda letter: letter.reason == restarts.ACCEPTED)
    click.echo(f"Accepted {device.name}'s new counter. Frames that were held back: {summary(outcomes)}.")


def _device(session: Session, name_or_id: str) -> Device:
    from gateway.model import normal_id

    device = session.present_device(name_or_id)
    if name_or_id != device.name and normal_id(name_or_id) != device.deviceid:
        raise UserError(f"{name_or_id} has come off {device.name}, whose sensor is now {device.deviceid}")
    return device


def _lht65(session: Session, name_or_id: str) -> Device:
    from gateway.codecs import decoder_for

    device = _device(session, name_or_id)
    if not decoder_for(session.store.devices.partnumber(device)):
        raise UserError(f"{device.name}'s partnumber is not lht65, lht65n or lht65s; use `rimegate devices send`")
    return device


def _queue(session: Session, device: Device, payload: bytes, port: int = 1, *, confirmed: bool) -> None:
    from gateway.radio import downlinks
    from gateway.store.radio import Downlink

    with session.store.transaction():
        downlinks.add(session.store, device.deviceid, Downlink(payload, port, confirmed, session.clock.now()))
    click.echo(f"Queued {payload.hex()} for {device.name}. One downlink leaves after each of its uplinks.")
    if not any(hasattr(each, "backfill") for each in session.config.inputs.values()):
        click.echo("No input in the config can transmit, so it waits for one that can.", err=True)
