"""The campus feeds the real daemon over UDP and a pty, and the daemon's output is retold for people."""

import math
import signal
import socket
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from subprocess import PIPE, Popen, TimeoutExpired
from threading import Event, Thread

import click
import orjson

from firmware_sim.forwarder import Forwarder, Udp
from firmware_sim.wires import Pty, Wire, play
from gateway.cli.demo.campus import JOINING, QUICK, SPEED, UNITS, Campus
from gateway.errors import UserError

_HOST = "127.0.0.1"
_TALKS_FOR_S = 30


def run(wanted_port: int | None, seconds: float) -> None:
    try:
        port, radio_port = _free_port(socket.SOCK_STREAM, wanted_port or 0), _free_port(socket.SOCK_DGRAM, 0)
    except OSError:
        raise UserError(f"--port: {wanted_port} is taken; choose another") from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="rimegate-demo-") as name, Pty(Path(name, "bridge")) as bridge:
        campus, config = Campus(), Path(name, "rimegate.toml")
        link = f"http://{_HOST}:{port}/login?key={campus.found(config, port, radio_port)}"
        command = [sys.executable, "-m", "gateway", "-c", str(config), "run"]
        with Path(name, "log").open("w+") as log, Popen(command, stdout=PIPE, stderr=log) as daemon:
            try:
                with suppress(KeyboardInterrupt):
                    _wait_for_pages(daemon, port)
                    _introduce(campus, config, link)
                    Thread(target=_retell, args=(daemon, link if seconds == math.inf else None), daemon=True).start()
                    _play(campus, radio_port, bridge, daemon, seconds)
            finally:
                daemon.terminate()
            if daemon.wait() not in (0, -signal.SIGTERM, -signal.SIGINT):
                raise UserError(f"the daemon failed:\n{Path(name, 'log').read_text()}")
    click.echo("\nThat was the demo. For your own sensors, start with `rimegate init`.")


def _free_port(kind: socket.SocketKind, wanted: int) -> int:
    with socket.socket(type=kind) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
        probe.bind((_HOST, wanted))
        return int(probe.getsockname()[1])


def _wait_for_pages(daemon: Popen[bytes], port: int) -> None:
    while daemon.poll() is None:
        with suppress(OSError), socket.create_connection((_HOST, port)):
            return
        time.sleep(0.05)


def _introduce(campus: Campus, config: Path, link: str) -> None:
    click.echo(
        f"A campus of {UNITS} fridges and freezers has a week behind it, and {campus.failing.name} is failing.\n"
        f"{QUICK} of its simulated LHT65 sensors now report to the real daemon at {SPEED} times their speed:\n"
        f"{JOINING} join over a concentrator, which takes five seconds, and the others are on a serial bridge.\n"
        f"{campus.inactive.name} is marked inactive, and {campus.dying.name} is about to fall silent.\n\n"
        f"The dashboard:  {link}\n"
        f"Meanwhile, try: rimegate -c {config} status\n"
    )


def _play(campus: Campus, radio_port: int, bridge: Wire, daemon: Popen[bytes], seconds: float) -> None:
    finished = Event()

    def forward() -> None:
        with closing(Udp(_HOST, radio_port)) as backhaul:
            backhaul.wait_for_server(finished)
            Forwarder(campus.joining(), backhaul, speed=SPEED).run(seconds, finished)

    radios = [Thread(target=forward), Thread(target=play, args=(campus.bridged(), bridge, "lines", SPEED, finished))]
    for radio in radios:
        radio.start()
    try:
        with suppress(TimeoutExpired):
            daemon.wait(None if seconds == math.inf else seconds)
    finally:
        finished.set()
        for radio in radios:
            radio.join()


def _retell(daemon: Popen[bytes], link: str | None) -> None:
    """Given a link, it soon falls quiet but for alerts, so that the link stays on the screen."""
    assert daemon.stdout
    values, is_quiet, began = [], False, time.monotonic()
    with suppress(ValueError, BrokenPipeError):  # the pipe closes when the demo ends
        for item in map(orjson.loads, daemon.stdout):
            if link and not is_quiet and (is_quiet := time.monotonic() - began > _TALKS_FOR_S):
                click.echo(f"\nFrom here on only alerts are shown. Ctrl-C ends the demo.\nThe dashboard:  {link}\n")
            if "rule" in item:
                kind, colour, text = "ALERT", "red", f"{item['rule']}: {item['outcome'] or item['message']}"
            elif is_quiet or item.get("sensor") in ("rssi", "snr"):
                continue
            elif "sensor" in item:
                values.append(f"{item['sensor']} {item['value']:g} {item['unit']}")
                if item["sensor"] != "probe_temperature":  # the last that the sensor sends
                    continue
                kind, colour, text, values = "reading", None, f"{item['name']:<10} {', '.join(values)}", []
            else:
                kind, colour, text = "dead letter", "yellow", f"{item['reason']}: {item['detail']}"
            click.secho(f"{time.strftime('%H:%M:%S')}  {kind:<11}  {text}", fg=colour)
