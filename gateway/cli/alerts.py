"""alerts: what is wrong now, and what was."""

import click

from gateway.cli.context import Session, json_option, pass_session
from gateway.cli.output import print_list


@click.group()
def alerts() -> None:
    """List alerts."""


@alerts.command("list")
@click.option("--all", "closed_too", is_flag=True, help="The closed ones too.")
@json_option
@pass_session
def list_(session: Session, closed_too: bool, as_json: bool) -> None:
    """List the open alerts."""
    keys = ("id", "rule", "name", "state", "opened", *["closed"] * closed_too, "message")
    items = session.store.alerts.items(closed_too=closed_too)
    empty = "There are no alerts." if closed_too else "No alert is open."
    print_list(items, keys, session.config.timezone, as_json=as_json, empty=empty)
