"""users and token: who may use the HTTP server."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from gateway.cli.context import Session, json_option, pass_session
from gateway.cli.output import print_list
from gateway.errors import UserError
from gateway.times import END_OF_TIME, parse_duration, utc_text

if TYPE_CHECKING:
    from gateway.store.accounts import Account, Kind, Role

_role_option = click.option(
    "--role",
    type=click.Choice(["viewer", "operator", "ingest"], case_sensitive=False),
    default="viewer",
    show_default=True,
)
_source_option = click.option(
    "--source", "sources", multiple=True, metavar="S", help="A source that it may read; repeat for more. Default: all."
)
_stdin_option = click.option("--password-stdin", is_flag=True, help="Read the password from stdin instead of asking.")


@click.group()
def users() -> None:
    """Add, list and remove the people who may log in."""


@users.command()
@click.argument("name")
@_role_option
@_source_option
@_stdin_option
@pass_session
def add(session: Session, name: str, role: Role, sources: tuple[str, ...], password_stdin: bool) -> None:
    """Add a user."""
    from gateway import access

    store, hashed = session.store, _new_password_hash(password_stdin)
    with store.transaction():
        user = access.add_account(store, "user", name, role, sources, session.clock.now())
        store.accounts.set_password_hash(user, hashed)
    _warn_of_empty(session, sources)
    click.echo(f"Added {name} as {role}.")


@users.command()
@click.argument("name")
@_stdin_option
@pass_session
def password(session: Session, name: str, password_stdin: bool) -> None:
    """Change a user's password, and end their sessions."""
    _find(session, "user", name)
    hashed = _new_password_hash(password_stdin)
    with session.store.transaction():
        session.store.accounts.set_password_hash(_find(session, "user", name), hashed)
    click.echo(f"Changed the password of {name}.")


@users.command("list")
@json_option
@pass_session
def list_users(session: Session, as_json: bool) -> None:
    """List the users."""
    _list(session, "user", as_json)


@users.command()
@click.argument("name")
@pass_session
def remove(session: Session, name: str) -> None:
    """Remove a user, and end their sessions."""
    _remove(session, "user", name)
    click.echo(f"Removed {name}.")


@click.group()
def token() -> None:
    """Create, list and revoke tokens for programs."""


@token.command()
@click.argument("name")
@_role_option
@_source_option
@click.option("--for", "life", default="3650d", show_default=True, metavar="DURATION", help="When it expires.")
@pass_session
def create(session: Session, name: str, role: Role, sources: tuple[str, ...], life: str) -> None:
    """Print a new JWT. It cannot be shown again."""
    from gateway import access

    store, now = session.store, session.clock.now()
    try:
        expires = min(now + parse_duration(life), END_OF_TIME)
    except ValueError as error:
        raise UserError(f"--for: {error}") from None
    with store.transaction():
        signed = access.sign(store, access.add_account(store, "token", name, role, sources, now, expires))
    _warn_of_empty(session, sources)
    click.echo(signed)


@token.command("list")
@json_option
@pass_session
def list_tokens(session: Session, as_json: bool) -> None:
    """List the tokens."""
    _list(session, "token", as_json)


@token.command()
@click.argument("name")
@pass_session
def revoke(session: Session, name: str) -> None:
    """Make a token worthless, at once."""
    _remove(session, "token", name)
    click.echo(f"Revoked {name}.")


def _new_password_hash(from_stdin: bool) -> str:
    from gateway.access import hash_password

    if from_stdin:
        return hash_password(sys.stdin.readline().rstrip("\r\n"))
    return hash_password(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))


def _warn_of_empty(session: Session, sources: tuple[str, ...]) -> None:
    known = set(map(session.store.source_of, session.store.devices.all()))
    for source in sorted(set(sources) - known):
        click.echo(f"No device has the source {source!r} yet. In use: {', '.join(sorted(known)) or 'none'}.", err=True)


def _find(session: Session, kind: Kind, name: str) -> Account:
    if name.isprintable() and (account := session.store.accounts.named(kind, name)):
        return account
    raise UserError(f"no {kind} is called {name!r}; `rimegate {'users' if kind == 'user' else kind} list` shows them")


def _remove(session: Session, kind: Kind, name: str) -> None:
    with session.store.transaction():
        session.store.accounts.remove(_find(session, kind, name))


def _list(session: Session, kind: Kind, as_json: bool) -> None:
    items = [
        {
            "name": each.name,
            "role": each.role,
            "sources": each.sources if as_json else each.sources or "(all)",
            "since": utc_text(each.created),
            "until": each.expires and utc_text(each.expires),
        }
        for each in session.store.accounts.all(kind)
    ]
    keys = ("name", "role", "sources", "since", *["until"] * (kind == "token"))
    print_list(items, keys, session.config.timezone, as_json=as_json, empty=f"There are no {kind}s.")
