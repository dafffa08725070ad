"""query: a pipeline, run locally."""

import sys
from pathlib import Path

import click

from gateway.cli.context import Session, pass_session
from gateway.errors import UserError


@click.command()
@click.argument("file", metavar="FILE.json", type=click.Path(allow_dash=True, readable=False))
@pass_session
def query(session: Session, file: str) -> None:
    """Run a pipeline on stored history, and print what the HTTP API would answer. FILE may be - for stdin."""
    from json import detect_encoding

    from gateway.query import pipeline
    from gateway.query.item import Asker, QueryError

    try:
        saved = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from None
    asker = Asker(session.store, lambda _source: True, session.clock.now(), session.config.timezone)
    try:
        with session.store.database.snapshot():
            reply = pipeline.run(saved.decode(detect_encoding(saved)), asker)
    except UnicodeError:
        raise UserError(f"{file}: save it as UTF-8, which JSON requires") from None
    except QueryError as error:
        raise UserError(f"{file}: {error}") from None
    click.echo(b"".join(reply))
