"""report: the audit report."""

import click


@click.group()
def report() -> None:
    """Print the audit report."""
