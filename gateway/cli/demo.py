"""demo: a simulated campus feeds the real daemon over UDP and a pty, and its output is retold for people."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.errors import UserError

if TYPE_CHECKING:
    from subprocess import Popen

    from firmware_sim.fleet import Fleet

_SPEED = 400  # a report every twenty minutes becomes one every three seconds
_JOINING = 3
_CONFIG = """\
site = "campus"

[devices]
file = "devices.csv"
offline_after = "12s"
link_readings = []

[[input]]
type = "concentrator"
listen = "127.0.0.1:{radio_port}"
region = "US915"

[[input]]
type = "serial"
name = "bridge"
port = "bridge"

[[upstream]]
type = "file"
name = "screen"
path = "-"

[web]
listen = "127.0.0.1:{port}"
"""


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), help="Where the web server listens. Default: a free port.")
@click.option("--duration", default="30s", show_default=True, help="How long it runs.")
def demo(port: int | None, duration: str) -> None:
    """Watch a simulated campus on the real daemon. It needs no config, hardware or broker."""
    import signal
    import socket
    import subprocess
    import sys
    import tempfile
    from contextlib import suppress

    from firmware_sim.fleet import Fleet
    from firmware_sim.wires import Pty
    from gateway.times import SECOND, parse_duration

    try:
        seconds = parse_duration(duration) / SECOND
        with socket.create_server(("127.0.0.1", port or 0)) as probe:
            port = probe.getsockname()[1]
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            radio_port = probe.getsockname()[1]
    except ValueError as error:
        raise UserError(f"--duration: {error}") from None
    except OSError:
        raise UserError(f"--port: {port} is taken; choose another") from None

    fleet = Fleet.campus(6, seed=1, loss=0)
    fleet.sensors[3].active = False
    fleet.sensors[4].dies_after_s = 1200
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="rimegate-demo-") as name, Pty(Path(name, "bridge")) as bridge:
        config = Path(name, "rimegate.toml")
        config.write_text(_CONFIG.format(port=port, radio_port=radio_port))
        fleet.write_table(Path(name, "devices.csv"), keys=True)
        _introduce(fleet, config, port)
        command = [sys.executable, "-m", "gateway", "-c", str(config), "run"]
        with (
            Path(name, "log").open("w+") as log,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as daemon,
        ):
            try:
                with suppress(KeyboardInterrupt):
                    _play(fleet, radio_port, bridge, daemon, seconds)
            finally:
                daemon.terminate()
            if daemon.wait() not in (0, -signal.SIGTERM):
                raise UserError(f"the daemon failed:\n{Path(name, 'log').read_text()}")
    click.echo("\nThat was the demo. For your own sensors, start with `rimegate init`.")


def _introduce(fleet: Fleet, config: Path, port: int | None) -> None:
    click.echo(
        f"{len(fleet.sensors)} simulated LHT65 sensors report to the real daemon, at {_SPEED} times their speed.\n"
        f"{_JOINING} join over a concentrator, which takes five seconds. The others are on a serial bridge.\n"
        f"{fleet.sensors[3].name} is marked inactive, and {fleet.sensors[4].name} is about to fall silent.\n"
        f"Meanwhile, try: rimegate -c {config} status\n"
        f"            or: curl http://127.0.0.1:{port}/healthz\n"
    )


def _play(fleet: Fleet, radio_port: int, bridge: Any, daemon: Popen[bytes], seconds: float) -> None:
    import threading
    from contextlib import closing, suppress
    from dataclasses import replace
    from subprocess import TimeoutExpired

    from firmware_sim.forwarder import Forwarder, Udp
    from firmware_sim.wires import play

    finished = threading.Event()

    def forward() -> None:
        with closing(Udp("127.0.0.1", radio_port)) as backhaul:
            backhaul.wait_for_server(finished)
            joining = replace(fleet, sensors=fleet.sensors[:_JOINING])
            Forwarder(joining, backhaul, speed=_SPEED).run(seconds, finished)

    bridged = replace(fleet, sensors=fleet.sensors[_JOINING:]).frames()
    radios = [
        threading.Thread(target=forward),
        threading.Thread(target=play, args=(bridged, bridge, "lines", _SPEED, finished)),
    ]
    threading.Thread(target=_retell, args=(daemon,), daemon=True).start()
    for radio in radios:
        radio.start()
    try:
        with suppress(TimeoutExpired):
            daemon.wait(seconds)
    finally:
        finished.set()
        for radio in radios:
            radio.join()


def _retell(daemon: Popen[bytes]) -> None:
    from contextlib import suppress
    from time import strftime

    import orjson

    assert daemon.stdout
    values = []
    with suppress(ValueError, BrokenPipeError):  # the pipe closes when the demo ends
        for item in map(orjson.loads, daemon.stdout):
            if "sensor" in item and "rule" not in item:
                values.append(f"{item['sensor']} {item['value']:g} {item['unit']}")
                if item["sensor"] != "probe_temperature":  # the last of each uplink
                    continue
                kind, colour, text, values = "reading", None, f"{item['name']:<10} {', '.join(values)}", []
            elif "rule" in item:
                kind, colour, text = "ALERT", "red", f"{item['rule']}: {item['outcome'] or item['message']}"
            else:
                kind, colour, text = "dead letter", "yellow", f"{item['reason']}: {item['detail']}"
            click.secho(f"{strftime('%H:%M:%S')}  {kind:<11}  {text}", fg=colour)
