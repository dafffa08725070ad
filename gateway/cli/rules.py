"""rules: trying them on history."""

import click

from gateway.cli.context import Session, json_option, pass_session
from gateway.cli.output import print_list


@click.group()
def rules() -> None:
    """Try rules on stored history."""


@rules.command("try")
@click.option("--from", "start", metavar="T", help="RFC 3339, a date, or an age such as 7d.")
@click.option("--to", "end", metavar="T", help="Up to, but not including, this time.")
@click.option("--device", metavar="DEVICE", help="Only this device.")
@json_option
@pass_session
def try_(session: Session, start: str | None, end: str | None, device: str | None, as_json: bool) -> None:
    """Show what the configured triggers would have raised. It changes nothing."""
    from gateway.ruling.trial import try_rules

    config = session.config
    span = session.time(start, "--from"), session.time(end, "--to")
    items = try_rules(session.store, config, *span, session.device(device))
    empty = "No trigger would have fired." if config.triggers else f"{config.path} has no [[trigger]]."
    keys = ("rule", "name", "since", "opened", "closed", "peak", "unit")
    print_list(items, keys, config.timezone, as_json=as_json, empty=empty)
