"""users and token: who may use the HTTP server."""

import click


@click.group()
def users() -> None:
    """Manage users."""


@click.group()
def token() -> None:
    """Manage tokens."""
