"""rimegate-sim."""

import math
import re
import signal
import time
from contextlib import closing
from itertools import takewhile
from pathlib import Path
from threading import Event

import click

from firmware_sim.fleet import Fleet
from firmware_sim.formats import FORMATS, TOPICS
from firmware_sim.forwarder import Forwarder, Udp
from firmware_sim.lorawan import PLANS
from firmware_sim.modems import MODELS, Modem
from firmware_sim.wires import Broker, Pty, Wire, play

_SECONDS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86400}
_FILE = click.Path(path_type=Path, dir_okay=False)
_SHARE = click.FloatRange(0, 1, max_open=True)


def _seconds(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|min|h|d)", text)) or not float(match[1]):
        raise click.BadParameter("write a number above zero and a unit, such as 20min, 6h or 7d")
    return float(match[1]) * _SECONDS[match[2]]


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--devices", "size", default=12, type=click.IntRange(1), help="How many sensors.")
@click.option("--id", "dev_euis", multiple=True, metavar="EUI", help="Play this sensor of your own table. Repeatable.")
@click.option("--write-table", type=_FILE, metavar="FILE", help="Write the fleet's device table, and exit.")
@click.option("--pty", type=_FILE, metavar="LINK", help="Be a serial bridge at this path.")
@click.option("--modem", type=click.Choice(list(MODELS)), help="Make the pty this modem, which hears ABP sensors.")
@click.option("--frequency", default=868.1, help="In MHz, that the modem's sensors are pinned to.")
@click.option("--sf", default=7, type=click.IntRange(7, 12), help="Their spreading factor.")
@click.option("--forwarder", metavar="HOST:PORT", help="Be a concentrator that calls this server.")
@click.option("--region", default="US915", type=click.Choice(list(PLANS), case_sensitive=False), help="Its region.")
@click.option("--abp", is_flag=True, help="Its sensors use the session keys on their labels, and do not join.")
@click.option("--mqtt", metavar="URL", help="Publish to this broker.")
@click.option("--topic", help="May hold {dev_eui}. Default: the format's usual topic.")
@click.option(
    "--format",
    "format_",
    type=click.Choice(list(FORMATS)),
    help="Default: lines on a paced pty, else chirpstack.",
)
@click.option("--interval", default="20min", callback=_seconds, help="Simulated time between a sensor's reports.")
@click.option("--duration", callback=_seconds, help="Simulated time. Default: for ever, or 1d when flat out.")
@click.option("--speed", default=1.0, type=click.FloatRange(0, min_open=True), help="Times real time.")
@click.option("--flat-out", is_flag=True, help="Send at once what happened over the duration, up to now.")
@click.option("--fail-after", default="2h", callback=_seconds, help="When the first freezer's compressor dies.")
@click.option("--loss", default=0.02, type=_SHARE, help="The share of frames that are lost.")
@click.option("--repeats", default=0.02, type=_SHARE, help="The share of frames that arrive twice.")
@click.option("--seed", default=0, help="The same seed gives the same frames.")
def main(
    size: int,
    dev_euis: tuple[str, ...],
    write_table: Path | None,
    pty: Path | None,
    modem: str | None,
    frequency: float,
    sf: int,
    forwarder: str | None,
    region: str,
    abp: bool,
    mqtt: str | None,
    topic: str | None,
    format_: str | None,
    interval: float,
    duration: float | None,
    speed: float,
    flat_out: bool,
    fail_after: float,
    loss: float,
    repeats: float,
    seed: int,
) -> None:
    """Play a fleet of LHT65 sensors in fridges and freezers, to a concentrator input, a pty, a broker or stdout."""
    if sum(map(bool, (pty, mqtt, forwarder))) > 1:
        raise click.UsageError("give only one of --pty, --mqtt and --forwarder")
    if modem and not pty:
        raise click.UsageError("--modem needs --pty")
    if flat_out and (modem or forwarder):
        raise click.UsageError("a radio frame has no time of its own, so use --speed and not --flat-out")
    fleet = Fleet.campus(size, seed, dev_euis, interval_s=interval, loss=loss, repeats=repeats)
    fleet.sensors[0].cabinet.fails_after_s = fail_after
    end_s = duration or (_SECONDS["d"] if flat_out else math.inf)
    frames = takewhile(lambda frame: frame.elapsed_s < end_s, fleet.frames())
    format_ = format_ or ("lines" if pty and not flat_out else "chirpstack")  # a line has no time of its own
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    try:
        if write_table:
            fleet.write_table(write_table, keys=True)
            return
        if forwarder:
            _forward(fleet, forwarder, region, speed, end_s, stop, abp=abp)
            return
        port = pty and (Modem(pty, modem, frequency, sf) if modem else Pty(pty))
        with port or (Broker(mqtt, topic or TOPICS[format_]) if mqtt else Wire()) as wire:
            if pty:
                click.echo(f"Waiting for rimegate to open {pty}", err=True)
            pace, start_s = (None, time.time() - end_s) if flat_out else (speed, None)
            sent = play(frames, wire, format_, pace, stop, start_s)
    except BrokenPipeError:
        raise
    except (OSError, ValueError) as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Sent {sent} frames.", err=True)


def _forward(fleet: Fleet, server: str, region: str, speed: float, end_s: float, stop: Event, *, abp: bool) -> None:
    host, _, port = server.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("write the server as HOST:PORT")
    with closing(Udp(host.strip("[]"), int(port))) as backhaul:
        click.echo(f"Waiting for rimegate to answer at {server}", err=True)
        backhaul.wait_for_server(stop)
        forwarder = Forwarder(fleet, backhaul, region, speed)
        for box in forwarder.boxes:
            box.abp = abp
        forwarder.run(end_s / speed, stop)
    click.echo(
        f"Sent {', '.join(f'{count} {what}' for what, count in forwarder.counts.items()) or 'nothing'}.", err=True
    )
