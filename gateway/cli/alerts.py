"""alerts: what is wrong now, what was, and what people do about it."""

import getpass
import os

import click

from gateway.cli.context import Session, json_option, pass_session
from gateway.cli.output import print_list
from gateway.errors import UserError
from gateway.times import local_text, parse_duration


def _login_name() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"


id_argument = click.argument("id_", metavar="ID", type=int)
user_option = click.option("--by", "user", metavar="NAME", default=_login_name, help="Default: your login name.")


@click.group()
def alerts() -> None:
    """List, acknowledge, close and silence alerts, and test their routes."""


@alerts.command("list")
@click.option("--all", "closed_too", is_flag=True, help="The closed ones too.")
@json_option
@pass_session
def list_(session: Session, closed_too: bool, as_json: bool) -> None:
    """List the open alerts."""
    store, zone = session.store, session.config.timezone
    keys = ("id", "rule", "name", "state", "opened", *["closed"] * closed_too, "acknowledged", "message")
    items = store.alerts.items(closed_too=closed_too)
    if not as_json:
        items = [item | {"acknowledged": item["acknowledged"] and item["acknowledged"]["by"]} for item in items]
    print_list(items, keys, zone, as_json=as_json, empty="There are no alerts." if closed_too else "No alert is open.")
    for silence in store.alerts.silences.latest.values():
        if silence.until > session.clock.now():
            name = store.devices.by_id(silence.device).name
            click.echo(f"{name} is silenced until {local_text(silence.until, zone)}.", err=True)


@alerts.command()
@id_argument
@click.option("--note", metavar="TEXT", help="What you found, or did.")
@user_option
@pass_session
def ack(session: Session, id_: int, note: str | None, user: str) -> None:
    """Say that you know of an alert. It stays open, but is no longer repeated or escalated."""
    alert = session.store.alerts.acknowledge(id_, user, session.clock.now(), note)
    click.echo(f"Alert {id_} is acknowledged{', and stays open until it is over' * (alert.closed is None)}.")


@alerts.command()
@id_argument
@click.option("--note", metavar="TEXT", required=True, help="Why.")
@user_option
@pass_session
def close(session: Session, id_: int, note: str, user: str) -> None:
    """End an alert that no reading will end, as when its sensor has died."""
    session.store.alerts.close_by_hand(id_, user, session.clock.now(), note)
    click.echo(f"Alert {id_} is closed.")


@alerts.command()
@click.argument("name_or_id", metavar="DEVICE")
@click.option("--for", "length_text", metavar="DURATION", required=True, help='Such as 2h. "off" ends a silence.')
@click.option("--note", metavar="TEXT", help="Why.")
@user_option
@pass_session
def silence(session: Session, name_or_id: str, length_text: str, note: str | None, user: str) -> None:
    """Tell nobody of a device's alerts for a while. They are still recorded."""
    from gateway.watch import steps

    try:
        length = 0 if length_text.lower() == "off" else parse_duration(length_text)
    except ValueError as error:
        raise UserError(f"--for: {error}") from None
    steps.follow(session.store, session.clock)  # or the daemon would take this silence to be from before a step
    device, now = session.store.devices.find(name_or_id), session.clock.now()
    session.store.alerts.silences.set(device, user, now, length, note)
    until = local_text(now + length, session.config.timezone)
    click.echo(f"{device.name} is silenced until {until}." if length else f"{device.name} is not silenced.")


@alerts.command("test")
@click.argument("name", required=False)
@pass_session
def test(session: Session, name: str | None) -> None:
    """Send a test message through every [[notify]], or through the one called NAME."""
    import asyncio

    from gateway.notify.sending import send

    config, site = session.config, session.store.site
    routes = [route for route in config.routes.values() if name in (None, route.name)]
    if not routes:
        raise UserError(f"{config.path} has no [[notify]]{f' called {name!r}' * bool(name)}, so nobody would be told")
    failed = []
    for route in routes:
        body = f"This is a test, sent at {local_text(session.clock.now(), config.timezone)}. Alerts come this way."
        try:
            asyncio.run(send(route.secret(), f"{site}: test of {route.name}", body, "info"))
            click.echo(f"{route.name}: accepted")
        except UserError as error:
            click.echo(f"{route.name}: FAILED: {error}")
            failed.append(route.name)
    if failed:
        raise UserError(f"no message went through {', '.join(failed)}")
