"""csv: data-logger files."""

import click


@click.group()
def csv() -> None:
    """Import data-logger files."""
