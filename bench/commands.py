"""Processor time of the commands and of the daemon's chores, with the sample config's triggers switched on.

    python bench/commands.py [DEVICESxDAYS ...]

The probe has the whole history, a reading every 20 minutes, and each device has had an alert a week. The
daemon's figures leave out the child process that sends a message, which `alerts test` shows.
"""

import compileall
import json
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from pages import FILL, STEP, memory, processor_s
from tabulate import tabulate

from gateway import cli, config, site
from gateway.clock import Clock
from gateway.rules import Pauses
from gateway.store import Store
from gateway.store.states import Link
from gateway.times import DAY, HOUR, utc_text

SAMPLE = (Path(cli.__file__).with_name("samples") / "rimegate.toml").read_text()
TRIGGERS = "".join(re.findall(r"## \[\[trigger]]\n(?:## .*\n)+", SAMPLE)).replace("## ", "")
CONFIG = """devices = {{ file = "devices.csv", offline_after = "{limit}" }}
upstream = [{{ type = "file", name = "archive", path = "readings.jsonl" }}]
notify = [{{ name = "on-call", url = "json://127.0.0.1:{port}", repeat = "1h" }}]
"""
COMMANDS = """--help; -c new/rimegate.toml init; check; status; decode CBF60B0D0376010ADD7FFF; ingest uplink.json;
    export --device unit7; devices list; devices list --json; devices show unit7; devices set unit7 address=attic;
    devices replace unit8 FFFFFFFFFFFFFFFF; devices remove unit9; devices import devices.csv; devices unknown;
    devices queue unit7; dead-letters list; dead-letters replay; alerts list; alerts list --all; alerts ack 1;
    alerts silence unit7 --for 2h; alerts test; rules try --from 7d; upstream resend archive --from 3h;
    token create bench; users list; backup copy.db; restore copy.db"""
RIMEGATE = [sys.executable, "-m", "gateway"]


class Pager(BaseHTTPRequestHandler):
    paged = threading.Event()

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.end_headers()
        self.paged.set()


def configure(folder: Path, port: int, limit: str) -> None:
    (folder / "rimegate.toml").write_text(CONFIG.format(port=port, limit=limit) + TRIGGERS)


def prepare(folder: Path, devices: int, days: int) -> None:
    """Every device was last heard two hours ago."""
    rows = (f"{n:016X},unit{n},room {n},lht65n,{('freezer', 'fridge')[n % 2]}\n" for n in range(devices))
    (folder / "devices.csv").write_text("deviceid,name,address,partnumber,profile\n" + "".join(rows))
    heard = Clock().now() - 2 * HOUR
    data = {"rx_timestamp": utc_text(heard), "sensors": [{"name": "battery", "value": 3}]}
    (folder / "uplink.json").write_text(json.dumps({"device_eui": f"{7:016X}", "data": data}))
    with site.open_store(config.load(folder / "rimegate.toml"), Clock()) as store, store.transaction():
        for number, device in enumerate(store.devices.all()):
            device.watched_since = heard
            store.devices.save(device)
            store.links.put(device.deviceid, Link(heard=heard, rssi=-90))
            ids = store.series.ids[store.devices.fittings_of(device)[0].id, "probe_temperature", None]
            store.database.execute(FILL, (heard - days * DAY, heard, *ids, (-20, 4)[number % 2]))
            for opened in range(heard - days * DAY, heard, 7 * DAY):
                store.alerts.open("offline", device, opened, "silent", closed=opened + STEP)
        store.alerts.notices.gather([], heard)
        store.rule_states.pauses.put("", Pauses())
        store.meta.put("alive", Clock().now())


def command_ms(folder: Path, command: str) -> str:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*RIMEGATE, *command.split()], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return f"{1000 * (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before):.0f}"


def chores(folder: Path, port: int) -> Iterator[tuple[str, str]]:
    """Each counts until the daemon has logged it and come to rest."""
    log, spent = folder / "log", 0.0

    def ms_until(words: str) -> str:
        nonlocal spent
        while words not in log.read_text():
            assert daemon.poll() is None, log.read_text()
            time.sleep(0.2)
        before, last = spent, -1.0
        while (spent := processor_s(daemon.pid)) - last > 0.02:
            last = spent
            time.sleep(1)
        return f"{1000 * (spent - before):.0f}"

    def idle() -> str:
        time.sleep(4)
        return ms_until("")

    with log.open("w") as stderr, subprocess.Popen([*RIMEGATE, "run"], cwd=folder, stderr=stderr) as daemon:
        try:
            yield "daemon: start", ms_until("running")
            yield "daemon: 5 s idle", idle()
            yield "daemon: idle memory", memory(daemon.pid, "VmRSS")
            configure(folder, port, "9h")
            yield "daemon: reload", ms_until("config reloaded")
            table = folder / "devices.csv"
            table.write_text(table.read_text().replace("room 5,", "cellar,"))
            yield "daemon: one row saved", ms_until("device file applied")
            Pager.paged.clear()
            configure(folder, port, "65min")
            assert Pager.paged.wait(120)
            yield "daemon: reload, all offline and told", ms_until("has been silent")
            yield "daemon: 5 s idle, all offline", idle()
            yield "status, all offline", command_ms(folder, "status")
            with Store(folder / "rimegate.db") as store:
                store.alerts.acknowledge(store.alerts.newest(), "bench", Clock().now())
            yield "daemon: one of them acknowledged", ms_until("alert acknowledged")
            yield "daemon: peak memory", memory(daemon.pid, "VmHWM")
        finally:
            daemon.terminate()


def measure(size: str, port: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as name:
        configure(folder := Path(name), port, "8h")
        prepare(folder, *map(int, size.split("x")))
        figures = dict(chores(folder, port))
        return figures | {each.strip(): command_ms(folder, each) for each in COMMANDS.split(";")}


def main() -> None:
    sizes = sys.argv[1:] or ["40x1", "40x1095", "10000x1"]
    compileall.compile_dir(Path(cli.__file__).parents[1], quiet=1)  # as an install does
    with HTTPServer(("127.0.0.1", 0), Pager) as pager:
        threading.Thread(target=pager.serve_forever, daemon=True).start()
        columns = [measure(size, pager.server_port) for size in sizes]
    print(tabulate([[row, *(each[row] for each in columns)] for row in columns[0]], ["processor ms", *sizes]))


if __name__ == "__main__":
    main()
