"""init, check, run and status."""

import os
from pathlib import Path

import click

from gateway.cli.context import LOCAL_CONFIG, Session, json_option, pass_session
from gateway.cli.output import print_json, print_list
from gateway.errors import UserError

_SAMPLES = Path(__file__).with_name("samples")


@click.command()
@pass_session
def init(session: Session) -> None:
    """Write a commented config, and an empty device table beside it."""
    path = session.given_path or LOCAL_CONFIG
    table = path.with_name("devices.csv")
    if os.path.lexists(path):
        raise UserError(f"{path} exists already; edit it, or move it away")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for target, sample in ((path, "rimegate.toml"), (table, "devices.csv")):
            if not target.exists():
                target.touch(0o600)  # passwords and keys will go in
                target.write_bytes((_SAMPLES / sample).read_bytes())
    except OSError as error:
        raise UserError(f"{error.filename}: {error.strerror}") from None
    click.echo(f"Wrote {path}. List your sensors in {table}, choose an input, then run `rimegate check`.")


@click.command()
@pass_session
def check(session: Session) -> None:
    """Validate the config and the device file. It changes nothing."""
    from tempfile import TemporaryDirectory

    from gateway import device_file, logs
    from gateway.checks import check_against_devices
    from gateway.daemon import Daemon
    from gateway.store import Store

    logs.configure()
    config = session.config
    with TemporaryDirectory() as scratch:
        database = config.database if os.path.lexists(config.database) else Path(scratch, "rimegate.db")
        with Store(database, config.site) as store, store.transaction(dry_run=True):
            device_file.sync(store, config, session.clock.now())
            Daemon(store, config, session.clock)
            check_against_devices(store, config)
            counts = {"device": store.devices.all(), "input": config.inputs, "upstream": config.upstreams}
    summary = ", ".join(f"{len(each)} {what}{'s' * (len(each) != 1)}" for what, each in counts.items())
    click.echo(f"{config.path} is good: {summary}.")


@click.command()
@pass_session
def run(session: Session) -> None:
    """Run the daemon until SIGTERM."""
    import asyncio
    import signal

    from gateway.daemon import Daemon

    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the daemon takes it for a reload
    store = session.open_store(session.config, as_daemon=True)
    asyncio.run(Daemon(store, session.config, session.clock).run())


@click.command()
@json_option
@pass_session
def status(session: Session, as_json: bool) -> None:
    """Show inputs, backlogs, routes, open alerts and disk."""
    from gateway.status import of_gateway

    report = of_gateway(session.store, session.config)
    if as_json:
        print_json(report)
        return
    click.echo(f"Site {report['site']}: the daemon is {'running' if report['running'] else 'NOT running'}.")
    click.echo(f"Devices: {report['devices']}. Readings: {report['readings']}. Dead letters: {report['dead_letters']}.")
    for what in ("dead_letters", "unknown_devices"):
        if dropped := report[f"{what}_dropped"]:
            click.echo(f"{what.replace('_', ' ').capitalize()} dropped to keep within their limit: {dropped}.")
    disk = report["disk"]
    click.echo(
        f"Disk: the database takes {disk['database_bytes'] / 1e6:.1f} MB; {disk['free_bytes'] / 1e9:.1f} GB free."
    )
    if report["clock"]:
        click.echo(f"Clock: {report['clock']}.")
    for heading in filter(report.get, ("heartbeat", "web")):
        click.echo(f"{heading.capitalize()}: {': '.join(filter(None, report[heading].values()))}.")
    for heading, keys in (
        ("inputs", ("name", "state", "messages", "detail")),
        ("upstreams", ("name", "state", "backlog", "detail")),
        ("notify", ("name", "state", "detail")),
        ("alerts", ("id", "rule", "name", "opened", "message")),
    ):
        click.echo(f"\n{heading.capitalize()}")
        print_list(report[heading], keys, session.config.timezone, as_json=False, empty="None.")
