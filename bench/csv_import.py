"""Imports a logger file beside pandas, each as a command of its own on a new database.

python bench/csv_import.py [--rows 200000] [--runs 3]    speed and memory beside pandas, and export
python bench/csv_import.py --alone --rows 2000000        memory at another size
python bench/csv_import.py --kills 20 --rows 1000000     every reading exactly once
python bench/csv_import.py --uplinks                     how long a live uplink waits during an import
"""

import argparse
import compileall
import os
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import orjson

VALUES = 10
PANDAS = """
import sqlite3, sys, pandas
wide = pandas.read_csv(sys.argv[1], parse_dates=["time"])
wide["time"] = wide["time"].dt.as_unit("ms").astype("int64")
with sqlite3.connect(sys.argv[2]) as db:
    db.execute(f"CREATE TABLE readings (sensor TEXT, time INT, value REAL, PRIMARY KEY (sensor, time)) {sys.argv[3]}")
    wide.melt("time", var_name="sensor").to_sql("readings", db, if_exists="append", index=False)
"""
UPSTREAM = '[[upstream]]\ntype = "file"\nname = "out"\npath = "out.jsonl"\n'


def write_file(path: Path, rows: int) -> None:
    chance, start = random.Random(1), datetime(2020, 1, 1)
    cells = [f"{chance.uniform(-30, 30):.2f}" for _ in range(100_000)]
    with path.open("w") as file:
        print("time", *(f"sensor_{n}" for n in range(VALUES)), sep=",", file=file)
        for row in range(rows):
            file.write(f"{start + timedelta(minutes=row)},{','.join(chance.choices(cells, k=VALUES))}\n")


def new_site(folder: Path, sections: str = "") -> list[str]:
    for old in folder.glob("*.db*"):
        old.unlink()
    (config := folder / "rimegate.toml").write_text(f'timezone = "UTC"\n{sections}')
    return [sys.executable, "-m", "gateway", "-c", str(config)]


def measure(command: list[str]) -> tuple[float, float, float]:
    """Seconds, seconds of CPU, and the peak in MiB."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare(file: Path, rows: int, runs: int, alone: bool) -> None:
    results: dict[str, list[tuple[float, float, float]]] = {}
    for _ in range(runs):
        sites = {"rimegate": ""} if alone else {"rimegate, upstream waiting": UPSTREAM, "rimegate": ""}
        for name, sections in sites.items():
            rimegate = new_site(file.parent, sections)
            results.setdefault(name, []).append(measure([*rimegate, "csv", "import", str(file), "--device", "x"]))
            with closing(sqlite3.connect(file.with_name("rimegate.db"))) as db:
                assert db.execute("SELECT count(*) FROM history").fetchone()[0] == rows * VALUES
        for kind in () if alone else ("", "WITHOUT ROWID"):
            pandas = [sys.executable, "-c", PANDAS, str(file), str(file.with_name(f"pandas{kind}.db")), kind]
            results.setdefault(f"pandas {kind}", []).append(measure(pandas))
    if not alone:
        results["the same file again"] = [measure([*rimegate, "csv", "import", str(file), "--device", "x"])]
        results["export"] = [measure([*rimegate, "export"])]
    for name, each in results.items():
        seconds, cpu, peak = map(statistics.median, zip(*each, strict=True))
        print(f"{name:28} {seconds:6.2f} s {cpu:6.2f} s of CPU {peak:6.0f} MiB")


def logged(file: Path) -> int:
    if not (path := file.with_name("rimegate.db")).exists():
        return 0
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        return db.execute("SELECT max(position) FROM reading_log").fetchone()[0] or 0


def kill_often(file: Path, rows: int, kills: int) -> None:
    rimegate, chance = new_site(file.parent, UPSTREAM), random.Random()
    command = [*rimegate, "csv", "import", str(file), "--device", "x"]
    for drawn in sorted(chance.sample(range(rows * VALUES * 8 // 10), kills)):  # by progress, to suit any machine
        mark = max(drawn, logged(file))
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and logged(file) <= mark:
                time.sleep(0.02)
            time.sleep(chance.uniform(0, 0.1))
            assert process.poll() is None, "the import ended too soon; give more rows"
            process.kill()
    print("The last run:", subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[0])
    status = orjson.loads(subprocess.check_output([*rimegate, "status", "--json"]))
    with closing(sqlite3.connect(file.with_name("rimegate.db"))) as db, file.open() as lines:
        count, total = db.execute("SELECT count(*), sum(CAST(round(value * 100) AS INTEGER)) FROM history").fetchone()
        next(lines)
        expected = sum(round(float(cell) * 100) for line in lines for cell in line.split(",")[1:])
    print(f"{count} in history, {status['readings']} in the log, {status['dead_letters']} dead letters")
    assert (count, status["readings"], total) == (rows * VALUES, rows * VALUES, expected)


def beside_uplinks(file: Path) -> None:
    """From a line on the serial port to its commit, with the file read by a command and then by the daemon."""
    near, far = os.openpty()
    file.with_name("devices.csv").write_text("deviceid,partnumber\nA840410000000001,lht65n\n")
    serial = f'[devices]\nfile = "devices.csv"\n[[input]]\ntype = "serial"\nport = "{os.ttyname(far)}"\n'
    followed = file.with_name("followed.csv")
    logger = f'[[input]]\ntype = "csv"\nfile = "{followed}"\ndevice = "y"\nsampling = "100ms"\n'
    rimegate = new_site(file.parent, serial + logger)
    with subprocess.Popen([*rimegate, "run"], stderr=subprocess.DEVNULL) as daemon:
        try:
            time.sleep(2)
            db = sqlite3.connect(f"file:{file.with_name('rimegate.db')}?mode=ro", uri=True)

            def report(name, is_over):
                waits, link = [], "SELECT value FROM device_states WHERE key = 'A840410000000001' AND kind = 'link'"
                while not is_over():
                    before, started = db.execute(link).fetchall(), time.perf_counter()
                    os.write(near, b"A840410000000001,CBAD015302B2017FFF7FFF\n")
                    while db.execute(link).fetchall() == before:
                        time.sleep(0.002)
                    waits.append(1000 * (time.perf_counter() - started))
                    time.sleep(0.02)
                middle = statistics.median(waits)
                print(f"{name:16} {len(waits)} uplinks, median {middle:.0f} ms, most {max(waits):.0f} ms")

            command = [*rimegate, "csv", "import", str(file), "--device", "x"]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as importer:
                report("by a command", lambda: importer.poll() is not None)
            goal = logged(file) * 1.99
            file.rename(followed)
            report("by the daemon", lambda: logged(file) > goal)
        finally:
            daemon.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--kills", type=int, default=0)
    parser.add_argument("--alone", action="store_true")
    parser.add_argument("--uplinks", action="store_true")
    options = parser.parse_args()
    compileall.compile_dir(Path(__file__).parent.parent / "gateway", quiet=1)  # as installing does, for pandas too
    with tempfile.TemporaryDirectory() as folder:
        write_file(file := Path(folder, "logger.csv"), options.rows)
        if options.kills:
            kill_often(file, options.rows, options.kills)
        elif options.uplinks:
            beside_uplinks(file)
        else:
            compare(file, options.rows, options.runs, options.alone)


if __name__ == "__main__":
    main()
