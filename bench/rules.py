"""What rules cost intake, and what timers cost a round. Run, with mosquitto_pub: python bench/rules.py

Intake is timed twice: through real daemons between two topics of a real broker, and in this process from the message
to the commit, where nothing dilutes the rules' share. The variants take turns on the same uplinks, and each figure is
the median over the turns, in CPU time.
"""

import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from firmware_sim.fleet import Fleet
from firmware_sim.formats import wrap
from gateway import config, site
from gateway.clock import Clock
from gateway.model import Health, Message
from gateway.ruling.timers import Timers
from gateway.ruling.trial import try_rules
from gateway.runtime import Runtime
from gateway.watch import Watch
from tests.harness import Mosquitto, Site, mqtt_input, mqtt_upstream, wait_for

START = 1_772_366_400_000
BATCH, TURN, TURNS = 100, 5000, 7


def trigger(name: str, sensor: str, condition: str) -> str:
    return f'[[trigger]]\nname = "{name}"\nsensor = "{sensor}"\n{condition}\n'


BATTERY = trigger("battery", "battery", "below = 2.6\nrelease = 2.8")
COLD = trigger("cold", "probe_temperature", "below = -30")
WARM = trigger("warm", "probe_temperature", 'above = 8\nrelease = 7\nfor = "30min"')
SMOOTH = '[[filter]]\ntype = "ewma"\nsensor = "probe_temperature"\noutput = "smooth"\nalpha = 0.3\n'
HOURLY = '[[metric]]\ntype = "count"\noutput = "reports"\nevery = "1h"\n'
VARIANTS = {
    "no rules": "",
    "three triggers": WARM + COLD + BATTERY,
    "filter, two triggers": SMOOTH + WARM.replace("probe_temperature", "smooth") + BATTERY,
    "filter, metric, trigger": SMOOTH + HOURLY + WARM.replace("probe_temperature", "smooth"),
}


class SetClock(Clock):
    time = START

    def now(self) -> int:
        return self.time

    def monotonic(self) -> int:
        return self.time


def open_site(folder: Path, fleet: Fleet, rules: str) -> Runtime:
    folder.mkdir()
    fleet.write_table(folder / "devices.csv")
    (folder / "rimegate.toml").write_text(f'[devices]\nfile = "devices.csv"\n{rules}')
    settings, clock = config.load(folder / "rimegate.toml"), SetClock()
    return Runtime(site.open_store(settings, clock), settings, clock)


def cpu_s(work: Callable[..., object], *arguments: object) -> float:
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def take(runtime: Runtime, messages: list[Message]) -> None:
    for at in range(0, len(messages), BATCH):
        runtime.intake.take(messages[at : at + BATCH])


def compare(heading: str, seconds: dict[str, list[float]]) -> None:
    print(heading)
    for name, turns in seconds.items():
        share = statistics.median(1 - bare / ruled for bare, ruled in zip(seconds["no rules"], turns, strict=True))
        print(f"  {name:24} {TURN / statistics.median(turns):7.0f} uplinks a CPU second, {share:4.0%} fewer")


def daemons(folder: Path, devices: int, exits: ExitStack) -> None:
    fleet = Fleet.campus(devices, loss=0, repeats=0)
    broker = Mosquitto(folder / "broker", exits, "allow_anonymous true\nmax_inflight_messages 1000").start()
    sites = {}
    for number, (name, rules) in enumerate(VARIANTS.items()):
        (folder / name).mkdir()
        sites[name] = each = Site(folder / name, exits)
        fleet.write_table(each.table)
        sections = mqtt_input(broker.url).replace("up/#", f"up/{number}") + mqtt_upstream(broker.url) + rules
        each.configure(sections, '[devices]\nfile = "devices.csv"\n')
        each.start().wait_until("inputs", "up")

    def used_s(site: Site) -> float:
        return int(Path(f"/proc/{site.daemon.pid}/schedstat").read_text().split()[0]) / 1e9

    def has_forwarded(site: Site, count: int) -> bool:
        status = site.json("status")
        stored, backlog = status["inputs"][0]["messages"].get("stored"), status["upstreams"][0]["backlog"]
        return stored == count and not any(backlog.values())

    frames, seconds = fleet.frames(), {name: list[float]() for name in VARIANTS}
    for turn in range(1, TURNS + 1):
        lines = "".join(wrap(frame, "tts", START / 1000 + frame.elapsed_s) + "\n" for frame in islice(frames, TURN))
        for number, (name, each) in enumerate(sites.items()):
            before = used_s(each)
            command = [
                "mosquitto_pub",
                "-h",
                "127.0.0.1",
                "-p",
                str(broker.port),
                "-q",
                "1",
                "-l",
                "-t",
                f"up/{number}",
            ]
            subprocess.run(command, input=lines.encode(), check=True)
            wait_for(lambda site=each, count=turn * TURN: has_forwarded(site, count))
            seconds[name].append(used_s(each) - before)
    compare(f"From broker to broker, {devices} devices", seconds)


def intake(folder: Path, devices: int) -> None:
    fleet = Fleet.campus(devices, loss=0, repeats=0)
    runtimes = {name: open_site(folder / f"{devices} {name}", fleet, rules) for name, rules in VARIANTS.items()}
    frames, seconds = fleet.frames(), {name: list[float]() for name in VARIANTS}
    for _ in range(TURNS):
        dated = [(frame, START / 1000 + frame.elapsed_s) for frame in islice(frames, TURN)]
        messages = [Message("feed", wrap(frame, "tts", at).encode(), int(at * 1000) + 50) for frame, at in dated]
        for name, runtime in runtimes.items():
            seconds[name].append(cpu_s(take, runtime, messages))
    compare(f"In one process, {devices} devices, {BATCH} uplinks a commit", seconds)
    runtime = runtimes["three triggers"]
    tried = cpu_s(try_rules, runtime.store, runtime.config, None, None, None)
    print(f"  rules try on those {TURN * TURNS} uplinks: {tried:.2f} s")


def timers(folder: Path, devices: int) -> None:
    runtime = open_site(folder / f"{devices} timers", Fleet.campus(devices), VARIANTS["three triggers"])
    store, clock = runtime.store, runtime.clock
    assert isinstance(clock, SetClock)
    watch, rule_timers = Watch(store, runtime.config, clock), Timers(store, clock)

    def rounds(count: int, work: Callable[[], None]) -> None:
        for _ in range(count):
            clock.time += 200
            work()

    def offline() -> None:
        watch.round({"feed": Health(True)})

    def rules() -> None:
        rule_timers.round(runtime.intake.recorder.ruling)

    first = cpu_s(offline) + cpu_s(rules)
    each = [cpu_s(rounds, 3000, work) / 3000 * 1e6 for work in (offline, rules)]
    print(f"  {devices:6} devices: offline {each[0]:5.1f} µs, rules {each[1]:5.1f} µs; the first round {first:.2f} s")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        with ExitStack() as stack:
            daemons(Path(name), 1000, stack)
        intake(Path(name), 1000)
        print("Timers: the mean round over ten minutes")
        for size in (100, 1000, 10_000):
            timers(Path(name), size)
