"""The command line. Each command imports its machinery when it runs, so that `--help` is quick on a Pi."""

import io
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from gateway.cli import (
    accounts,
    alerts,
    backups,
    csv,
    dead_letters,
    demo,
    devices,
    query,
    readings,
    report,
    rules,
    service,
    upstream,
)
from gateway.cli.context import Session
from gateway.errors import UserError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with ExitStack() as resources:  # they must close inside this `try`
                ctx.meta["resources"] = resources
                return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:  # as in `rimegate export | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return None
        except OSError as error:
            raise click.ClickException(f"{error.filename or 'output'}: {error.strerror or error}") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-c",
    "--config",
    envvar="RIMEGATE_CONFIG",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Default: $RIMEGATE_CONFIG, ./rimegate.toml, or /etc/rimegate/rimegate.toml.",
)
@click.version_option(package_name="rimegate")
@click.pass_context
def main(ctx: click.Context, config: Path | None) -> None:
    """An edge gateway for freezers and field sensors. Try `rimegate demo`."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # whatever the locale
    ctx.obj = Session(config, ctx.meta["resources"])


for command in (
    demo.demo,
    service.init,
    service.check,
    service.run,
    service.status,
    readings.decode,
    readings.ingest,
    readings.export,
    devices.devices,
    dead_letters.dead_letters,
    alerts.alerts,
    rules.rules,
    csv.csv,
    upstream.upstream,
    query.query,
    report.report,
    backups.backup,
    backups.restore,
    accounts.users,
    accounts.token,
):
    main.add_command(command)
