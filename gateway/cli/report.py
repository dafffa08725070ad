"""report: the audit report."""

import sys
from typing import Literal

import click

from gateway.cli.context import Session, pass_session


@click.command()
@click.option("--from", "start", metavar="T", required=True, help="RFC 3339, a date, or an age such as 30d.")
@click.option("--to", "end", metavar="T", help="Up to, but not including, this time. Default: now.")
@click.option("--device", "names", metavar="DEVICE", multiple=True, help="A name or a deviceid. Default: all.")
@click.option("--format", "format_", type=click.Choice(["html", "csv"], case_sensitive=False), default="html")
@pass_session
def report(
    session: Session, start: str, end: str | None, names: tuple[str, ...], format_: Literal["html", "csv"]
) -> None:
    """Print the audit report: each day's figures, and every excursion and gap."""
    from gateway.report.audit import Report

    store, write, now = session.store, sys.stdout.buffer.write, session.clock.now()
    first, last = session.time(start, "--from") or 0, session.time(end, "--to")
    audit = Report(session.config, store.site, first, now if last is None else last, now, format_)
    with store.database.snapshot():
        devices = list(map(store.devices.find, names)) or audit.devices(store, store.devices.everything())
    write(audit.opening().encode())
    for device in devices:
        with store.database.snapshot():
            section = audit.section(store, device)
        write(section.encode())
    for piece in audit.closing():
        write(piece.encode())
    sys.stdout.flush()
