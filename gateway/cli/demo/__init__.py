"""demo: a simulated campus on the real daemon, with its dashboard."""

import math
import sys

import click

from gateway.errors import UserError
from gateway.times import SECOND, parse_duration


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), help="Where the web server listens. Default: a free port.")
@click.option("--duration", help="How long it runs. Default: until Ctrl-C in a terminal, and otherwise 30s.")
def demo(port: int | None, duration: str | None) -> None:
    """Watch a simulated campus on the real daemon. It needs no config, hardware or broker."""
    from gateway.cli.demo.show import run

    try:
        seconds = math.inf if duration is None and sys.stdout.isatty() else parse_duration(duration or "30s") / SECOND
    except ValueError as error:
        raise UserError(f"--duration: {error}") from None
    run(port, seconds)
