"""dead-letters: messages that gave no readings."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from gateway.cli.context import Session, json_option, pass_session
from gateway.cli.output import print_list, summary

if TYPE_CHECKING:
    from gateway.store.dead_letters import DeadLetter

device_option = click.option("--device", metavar="DEVICE", help="Only this device's.")
reason_option = click.option("--reason", help="Only those with this reason, such as inactive.")


@click.group("dead-letters")
def dead_letters() -> None:
    """List and replay messages that gave no readings."""


@dead_letters.command("list")
@device_option
@reason_option
@json_option
@pass_session
def list_(session: Session, device: str | None, reason: str | None, as_json: bool) -> None:
    """List them, oldest first. --json adds each original message."""
    letters, wanted = session.store.dead_letters, _selection(session, device, reason)
    items = (letters.item(letter) for page in letters.pages() for letter in page if wanted(letter))
    keys = ("id", "time", "deviceid", "name", "reason", "detail")
    print_list(items, keys, session.config.timezone, as_json=as_json, empty="There are no dead letters.")


@dead_letters.command()
@device_option
@reason_option
@pass_session
def replay(session: Session, device: str | None, reason: str | None) -> None:
    """Take them in again, once the cause is mended. Those that still fail stay."""
    from gateway.intake import Intake

    outcomes = Intake(session.store, session.config, session.clock).replay(_selection(session, device, reason))
    click.echo(f"{outcomes.total()} dead letters: {summary(outcomes)}.")


def _selection(session: Session, name_or_id: str | None, reason: str | None) -> Callable[[DeadLetter], bool]:
    device = session.device(name_or_id)
    boxes = {fitting.deviceid for fitting in session.store.devices.fittings_of(device)} if device else None
    return lambda letter: (boxes is None or letter.deviceid in boxes) and reason in (None, letter.reason)
