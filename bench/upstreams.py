"""How fast a backlog drains through each kind of upstream. Run: .venv/bin/python bench/upstreams.py READINGS [KIND...]

A real daemon sends to a real far end on loopback. The time runs from the daemon's first log line of running until its
cursor shows nothing left, which can lag by half a second. CPU time and memory are the daemon's own.
"""

import shutil
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.far_ends import FarFile, FarHttp, FarInflux, FarVictoria
from tests.harness import DEVICES, MINUTE, NOON, Mosquitto, Site, mqtt_upstream, payload, uplink, wait_for

BOXES = [f"A8404100000001{number:02X}" for number in range(40)]
TABLE = "deviceid,name,partnumber\n" + "".join(f"{box},freezer {box[-2:]},lht65n\n" for box in BOXES)
FAR_ENDS = {"file": FarFile, "http": FarHttp, "influx": FarInflux, "victoria": FarVictoria}


def new_site(folder: Path, exits: ExitStack) -> Site:
    folder.mkdir()
    site = Site(folder, exits)
    site.table.write_text(TABLE)
    return site


def fill(site: Site, readings: int) -> None:
    site.configure(FarFile.config)
    site.ingest(
        *(uplink(BOXES[n % 40], NOON + n * MINUTE // 2, hex_=payload(n % 97 / 10, -19)) for n in range(readings // 4))
    )


def drain(kind: str, site: Site, exits: ExitStack) -> str:
    if kind == "mqtt":
        config = mqtt_upstream(Mosquitto(site.folder / "broker", exits).start().url)
    else:
        config = FAR_ENDS[kind](site, None, exits).config
    site.configure(config, DEVICES + 'offline_after = "off"')
    store = site.open().store
    readings, process = store.readings.head(), Path(f"/proc/{site.start().daemon.pid}")
    started = time.monotonic()

    def is_drained() -> bool:
        store.database.refresh()
        return store.cursors.slowest("readings") == readings

    wait_for(is_drained, 300)
    seconds = time.monotonic() - started
    cpu = sum(map(int, (process / "stat").read_text().split()[13:15])) / 100
    peak = int((process / "status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return f"{kind:9}{readings} readings in {seconds:5.2f} s, {cpu:5.2f} s of CPU with its start, {peak:.0f} MiB"


if __name__ == "__main__":
    with TemporaryDirectory() as folder, ExitStack() as outer:
        fill(full := new_site(Path(folder, "full"), outer), int(sys.argv[1]))
        for kind in sys.argv[2:] or ["mqtt", *FAR_ENDS]:
            with ExitStack() as exits:
                site = new_site(Path(folder, kind), exits)
                shutil.copytree(full.folder, site.folder, dirs_exist_ok=True)
                print(drain(kind, site, exits), flush=True)
