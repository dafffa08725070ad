"""A year of one device's hourly means over HTTP, beside the bare SQL; then other queries, and the daemon's memory.

    python bench/query.py FOLDER [--prepare]

FOLDER keeps two sites with three years of history each, of 40 and of 400 devices (6 GB). `--prepare` only makes
them. An uplink is stored before each timed request, as on a live site, and the log's tail is nearly full.
"""

import argparse
import http.client
import json
import os
import pty
import re
import socket
import sqlite3
import statistics
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from gateway.model import Measurement
from gateway.store import Store
from gateway.store.readings import FOLD_AT
from gateway.times import DAY, HOUR, MINUTE

SENSORS = ("battery", "temperature", "humidity", "probe_temperature", "rssi", "snr")
END, STEP, YEAR = 1_767_225_600_000, 20 * MINUTE, 365 * DAY
ROUNDS = 40
CONFIG = """site = "bench"
devices = {{ offline_after = "off", partnumber = "lht65n" }}
input = [{{ type = "serial", port = "{serial_port}" }}]
web = {{ listen = "127.0.0.1:{port}" }}
"""
BARE = f"""SELECT time / {HOUR} * {HOUR}, avg(value) FROM history
           WHERE series = ? AND time >= {END - YEAR} AND time < {END} GROUP BY 1"""


def prepare(folder: Path, devices: int) -> None:
    """History goes in by SQL, which is quicker than three years of uplinks. The tail goes in as usual."""
    if (folder / "ready").exists():
        return
    with Store(folder / "rimegate.db", "bench") as store:
        for number in range(devices):
            with store.transaction():
                device = store.devices.add(f"unit{number}", f"{number:016X}", 0)
                for sensor in SENSORS:
                    series, channel = store.series.ids[store.devices.fittings_of(device)[0].id, sensor, None]
                    store.database.execute(
                        f"""WITH RECURSIVE t (time) AS (SELECT ?1 UNION ALL SELECT time + {STEP} FROM t WHERE time < ?2)
                            INSERT INTO history SELECT ?3, time, random() % 300 / 100.0 - 18, 0, ?4 FROM t""",
                        (END - 3 * YEAR + number, END - STEP, series, channel),
                    )
    (folder / "ready").touch()


class Site:
    def __init__(self, folder: Path, store: Store, port: int, token: str, pid: int, bridge: int) -> None:
        self.folder, self.store, self._pid = folder, store, pid
        self._token, self._bridge = token, bridge
        self._connections = defaultdict(lambda: http.client.HTTPConnection("127.0.0.1", port))
        self._time = (store.history.latest(1)[0][0] // STEP + 1) * STEP

    def add_uplinks(self, count: int = 1) -> None:
        with self.store.transaction():
            for number in range(count):
                self._time += 1000
                fitting = self.store.devices.fittings_of(self.store.devices.by_id(1 + number % 40))[0]
                for sensor in SENSORS:
                    self.store.readings.add(fitting, self._time, [Measurement(sensor, -18.25)])

    def ask(self, path: str, *stages: dict[str, Any]) -> bytes:
        body = json.dumps({"stages": stages}) if stages else None
        connection = self._connections[threading.get_ident()]
        connection.request("POST" if body else "GET", path, body, {"Authorization": f"Bearer {self._token}"})
        reply = connection.getresponse()
        text = reply.read()
        assert reply.status == 200, text
        return text

    def pipe(self, years: int, *stages: dict[str, Any]) -> bytes:
        span = {"source": "bench", "id": "unit7", "start": END - years * YEAR, "end": END}
        return self.ask("/api/transform/pipe", {"action": "historical", "params": span}, *stages)

    def hourly(self, operation: str = "mean", years: int = 1) -> bytes:
        params = {"operation": operation, "dimension": "temperature", "interval": HOUR}
        return self.pipe(years, {"action": "transform_aggregation", "params": params})

    def intake_ms(self) -> float:
        """From a line on the serial port until it is on the disk."""
        head, started = self.store.readings.head(), time.perf_counter()
        os.write(self._bridge, f"{39:016X},CBAD015302B2017FFF7FFF\n".encode())
        while self.store.readings.head() == head:
            time.sleep(0.0005)
        return (time.perf_counter() - started) * 1000

    def memory(self) -> str:
        status = Path(f"/proc/{self._pid}/status").read_text()
        peak, now = (int(each) / 1024 for each in re.findall(r"Vm(?:HWM|RSS):\s+(\d+)", status))
        return f"{now:.0f} MiB, peak {peak:.0f}"


@contextmanager
def running(folder: Path) -> Iterator[Site]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = folder / "rimegate.toml"
    bridge, serial_port = pty.openpty()
    config.write_text(CONFIG.format(port=port, serial_port=os.ttyname(serial_port)))
    command = [sys.executable, "-m", "gateway", "-c", str(config)]
    token = subprocess.check_output([*command, "token", "create", f"bench {time.time()}"], text=True).strip()
    with subprocess.Popen([*command, "run"], stderr=subprocess.PIPE) as daemon:
        try:
            next(line for line in daemon.stderr or () if b"web is up" in line)
            with Store(folder / "rimegate.db", "bench") as store:
                yield Site(folder, store, port, token, daemon.pid, bridge)
        finally:
            daemon.terminate()


def timed(site: Site, work: Callable[[], object]) -> float:
    site.add_uplinks()
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def contenders(site: Site, exits: ExitStack) -> list[Callable[[], object]]:
    """The bare SQL and the request, which must agree."""
    tail = len(site.store.tail.rows)
    site.add_uplinks((FOLD_AT - tail) // len(SENSORS) + 1)  # folds
    site.add_uplinks((FOLD_AT - 2000) // len(SENSORS))
    [series] = site.store.series.matching(site.store.devices.find("unit7"), "temperature")
    database = exits.enter_context(closing(sqlite3.connect(f"file:{site.folder}/rimegate.db?mode=ro", uri=True)))

    def bare() -> list[Any]:
        return database.execute(BARE, [series]).fetchall()

    assert [(row["date"], *row["value"]) for row in json.loads(site.hourly())["result"]["values"]] == bare()
    return [bare, site.hourly]


def compare(sites: list[Site], exits: ExitStack) -> None:
    """The sites take turns, so that the machine's other work weighs on both alike."""
    works = {site: contenders(site, exits) for site in sites}
    rounds = [{site: [timed(site, work) for work in works[site]] for site in sites} for _ in range(ROUNDS)]
    print("A year of hourly means:")
    for site in sites:
        sql, ours = map(statistics.median, zip(*(each[site] for each in rounds), strict=True))
        figures = f"SQL {sql:.1f} ms, HTTP {ours:.1f} ms, ratio {ours / sql:.2f}"
        print(f"  {site.folder.name} devices: {figures}; {site.memory()}")


def others(site: Site) -> None:
    live = {"action": "live", "params": {"source": "bench", "id": "unit7"}}
    series = (
        f"/qapi/bench/bench/timeseries/temperature%20for%20unit7%20by%201h?from={(END - YEAR) // 1000}&to={END // 1000}"
    )
    for name, work in {
        "the latest row": lambda: site.ask("/api/transform/pipe", live),
        "/api/devices": lambda: site.ask("/api/devices"),
        "/api/readings, 1,000": lambda: site.ask("/api/readings"),
        "a year of hourly variances": lambda: site.hourly("variance"),
        "a year of /qapi hours": lambda: site.ask(series),
        "three years of hourly means": lambda: site.hourly(years=3),
        "three years of raw rows": lambda: site.pipe(3),
        "their differences": lambda: site.pipe(3, {"action": "difference"}),
    }.items():
        print(f"  {name}: {statistics.median(timed(site, work) for _ in range(5)):.1f} ms; {site.memory()}")


def intake_beside_queries(site: Site) -> None:
    done = threading.Event()

    def ask() -> None:
        while not done.is_set():
            site.pipe(3, {"action": "difference"})

    def report(label: str) -> None:
        times = [site.intake_ms() for _ in range(100)]
        print(f"  intake {label}: median {statistics.median(times):.1f} ms, worst {max(times):.0f}; {site.memory()}")

    report("alone")
    with ThreadPoolExecutor(4) as pool:
        askers = [pool.submit(ask) for _ in range(4)]
        time.sleep(0.5)
        report("beside four clients of the largest query")
        done.set()
    for asker in askers:
        asker.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--prepare", action="store_true")
    arguments = parser.parse_args()
    folders = [arguments.folder.resolve() / str(devices) for devices in (40, 400)]
    for folder in folders:
        prepare(folder, int(folder.name))
    if not arguments.prepare:
        with ExitStack() as exits:
            sites = [exits.enter_context(running(folder)) for folder in folders]
            compare(sites, exits)
            print("With 400 devices:")
            others(sites[-1])
            intake_beside_queries(sites[-1])


if __name__ == "__main__":
    main()
