"""backup and restore."""

from pathlib import Path

import click

from gateway.cli.context import Session, pass_session
from gateway.errors import UserError

_FILE = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("file", type=_FILE)
@pass_session
def backup(session: Session, file: Path) -> None:
    """Copy the whole database into one file, while the daemon runs or not. It holds keys, so it is private."""
    from gateway.store.backups import back_up

    if not session.config.database.exists():
        raise UserError(f"there is no database at {session.config.database}, so nothing to back up")
    back_up(session.open_store(session.config, sync=False), file, session.clock.now())
    click.echo(f"Wrote {file}: {file.stat().st_size / 1e6:.1f} MB, checked.")


@click.command()
@click.argument("file", type=_FILE)
@pass_session
def restore(session: Session, file: Path) -> None:
    """Put a backup in the database's place. The daemon must be stopped."""
    from gateway.store import backups

    kept = backups.restore(file, session.config.database.resolve(), session.clock.now())
    click.echo(f"Restored {session.config.database}.{f' What was there is kept as {kept}.' if kept else ''}")
