"""upstream: sending history again."""

import click

from gateway.cli.context import Session, pass_session
from gateway.errors import UserError


@click.group()
def upstream() -> None:
    """Send stored history again."""


@upstream.command()
@click.argument("name")
@click.option("--from", "start", metavar="T", required=True, help="RFC 3339, a date, or an age such as 7d.")
@click.option("--to", "end", metavar="T", help="Up to, but not including, this time. Default: the newest.")
@pass_session
def resend(session: Session, name: str, start: str, end: str | None) -> None:
    """Have the daemon send stored readings to this upstream again, behind anything new."""
    from gateway.delivery.resend import request
    from gateway.times import END_OF_TIME

    if name not in (upstreams := session.config.upstreams):
        raise UserError(f"no upstream is called {name!r}; the config has: {', '.join(upstreams) or 'none'}")
    since, until = session.time(start, "--from") or 0, session.time(end, "--to")
    until = END_OF_TIME if until is None else until
    if next(session.store.history.readings(since, until), None) is None:
        raise UserError("no reading is stored in that span")
    request(session.store, name, since, until)
    is_running = session.store.database.daemon_lock.is_claimed()
    click.echo(f"The daemon sends those readings to {name} {'now' if is_running else 'when it next runs'}.")
