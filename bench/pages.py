"""Every page and list over HTTP, from 40 to 10,000 devices and from a week to three years of history.

    python bench/pages.py FOLDER [--prepare]

FOLDER keeps the four sites (1 GB); `--prepare` only makes them. The watched probe has the whole history, with a
defrost four times a day. The five other sensors, which the pages chart only when asked, have a day. A reading is
committed before each timed request, as on a live site. Run it within an hour of preparing, or the values are stale.
"""

import argparse
import http.client
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import date, timedelta
from pathlib import Path

from gateway import access
from gateway.clock import Clock
from gateway.model import Measurement
from gateway.store import Store
from gateway.store.states import Link
from gateway.times import DAY, MINUTE

STEP = 20 * MINUTE
SITES = [(40, 7), (40, 1095), (1000, 365), (10_000, 7)]
CONFIG = """site = "bench"
timezone = "America/New_York"
trigger = [{{ name = "warm", sensor = "probe_temperature", above = -15, for = "45min" }}]
web.listen = "127.0.0.1:{port}"
"""
FILL = f"""WITH RECURSIVE t (time) AS (SELECT ?1 UNION ALL SELECT time + {STEP} FROM t WHERE time < ?2)
           INSERT INTO history
           SELECT ?3, time, random() % 150 / 100.0 + iif(time / {STEP} % 18, ?5, ?5 + 9), 0, ?4 FROM t"""
WEEK_AGO, YEAR_AGO = (date.today() - timedelta(days) for days in (6, 365))
PAGES = {  # and how many times each is timed
    "/": 15,
    "/?q=unit3": 5,
    "/unit?device=unit7": 5,
    "/unit?device=unit7&span=3y": 5,
    "/unit.csv?device=unit7": 1,
    "/alerts": 5,
    "/commissioning": 5,
    "/gateway": 5,
    "/report": 5,
    "/login": 5,
    "/api/devices": 5,
    "/api/alerts?all=true": 5,
    "/api/readings?from=1h": 5,
    "/api/readings?device=unit7": 5,
    "/jets/streams/bench/bench/devices?deviceId=unit7": 5,
    "/metrics": 5,
    "/healthz": 5,
    f"/report/made?device=unit7&first={YEAR_AGO}": 1,
    f"/report/made?first={WEEK_AGO}": 1,
}


def prepare(folder: Path, devices: int, days: int) -> None:
    """History goes in by SQL, which is quicker than a year of uplinks. Each device has had an alert a week."""
    if (folder / "ready").exists():
        return
    now = Clock().now()
    with Store(folder / "rimegate.db", "bench") as store:
        for number in range(devices):
            with store.transaction():
                device = store.devices.add(f"unit{number}", f"{number:016X}", now)
                store.links.put(device.deviceid, Link(heard=now, rssi=-90))
                for sensor in ("probe_temperature", "battery", "temperature", "humidity", "rssi", "snr"):
                    series, channel = store.series.ids[store.devices.fittings_of(device)[0].id, sensor, None]
                    length, level = (days * DAY, -20) if sensor == "probe_temperature" else (DAY, 3)
                    store.database.execute(FILL, (now - length, now, series, channel, level))
                for opened in range(now - days * DAY, now - DAY, 7 * DAY):
                    store.alerts.open("offline", device, opened, "silent", closed=opened + STEP)
    (folder / "ready").touch()


@contextmanager
def serving(folder: Path) -> Iterator[tuple[http.client.HTTPConnection, int]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (config := folder / "rimegate.toml").write_text(CONFIG.format(port=port))
    command = [sys.executable, "-m", "gateway", "-c", str(config), "run"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as daemon:
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                while not connection.sock and daemon.poll() is None:
                    time.sleep(0.1)
                    with suppress(ConnectionError):
                        connection.connect()
                yield connection, daemon.pid
        finally:
            daemon.terminate()


def memory(pid: int, field: str) -> str:
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return f"{int(found[1]) / 1024:.0f} MiB" if found else "?"


def processor_s(pid: int) -> float:
    """Unlike the time on the wall, this hardly depends on what else the machine is doing."""
    return sum(int(each.read_text().split()[0]) for each in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


class Site:
    def __init__(self, folder: Path, exits: ExitStack) -> None:
        self._store = store = exits.enter_context(Store(folder / "rimegate.db", "bench"))
        self._connection, self.pid = exits.enter_context(serving(folder))
        with store.transaction():
            user = store.accounts.named("user", "bench")
            user = user or access.add_account(store, "user", "bench", "operator", [], 0)
            self._headers = {"OD-SESSION": access.start_session(store, user, Clock().now())}

    def seconds(self, path: str) -> tuple[float, float]:
        """On the wall, and of the daemon's processor time."""
        with (store := self._store).transaction():
            store.readings.add(store.devices.fitting(1), Clock().now(), [Measurement("probe_temperature", -20)])
        spent, began = processor_s(self.pid), time.perf_counter()
        with closing(self._connection):  # it would time out while the other sites have their turns
            self._connection.request("GET", path, headers=self._headers)
            reply = self._connection.getresponse()
            while reply.read(1 << 20):
                pass
        assert reply.status == 200, path
        return time.perf_counter() - began, processor_s(self.pid) - spent


def measure(sites: list[Site]) -> Iterator[list[str]]:
    """The sites take turns, so that a change in the machine's pace hits them alike."""
    yield ["memory, idle", *(memory(site.pid, "VmRSS") for site in sites)]
    for name, path, rounds in [("the very first page", "/", 1), *((path, path, n) for path, n in PAGES.items())]:
        by_site = zip(*([site.seconds(path) for site in sites] for _ in range(rounds)), strict=True)
        medians = (map(statistics.median, zip(*times, strict=True)) for times in by_site)
        yield [name, *(f"{1000 * wall:.0f} ({1000 * processor:.0f})" for wall, processor in medians)]
    yield ["memory, peak", *(memory(site.pid, "VmHWM") for site in sites)]


def main() -> None:
    from tabulate import tabulate

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--prepare", action="store_true")
    options = parser.parse_args()
    folders = {f"{devices} x {days} d": options.folder / f"{devices}-{days}" for devices, days in SITES}
    for folder, site in zip(folders.values(), SITES, strict=True):
        prepare(folder, *site)
    if not options.prepare:
        with ExitStack() as exits:
            rows = list(measure([Site(folder, exits) for folder in folders.values()]))
        print(tabulate(rows, ["median ms (processor)", *folders]))


if __name__ == "__main__":
    main()
