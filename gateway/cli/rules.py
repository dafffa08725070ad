"""rules: trying them on history."""

import click


@click.group()
def rules() -> None:
    """Try rules on stored history."""
