"""query: a pipeline, run locally."""

import click


@click.group()
def query() -> None:
    """Run a pipeline."""
