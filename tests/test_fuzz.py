"""Each parser gets good input that has been damaged, and must take it or refuse it in its own words.

FUZZ_ROUNDS and FUZZ_SEED make a longer or another run.
"""

import json
import os
import re
from contextlib import suppress
from datetime import UTC
from random import Random

import pytest

from firmware_sim.fleet import Fleet
from firmware_sim.formats import FORMATS, wrap
from gateway import config, times
from gateway.config.csv import CsvInput
from gateway.csv_import.following import read_once
from gateway.csv_import.importer import Importer
from gateway.envelopes.lines import without_noise
from gateway.envelopes.saved import Splitter
from gateway.errors import UserError
from gateway.model import Message
from gateway.query import pipeline, timeseries
from gateway.query.item import Asker
from gateway.tables import device_sheet
from gateway.tables.logger import detection, gsn
from tests.harness import FREEZER, NOON, ROOT, TABLE, iso, uplink

ROUNDS, SEED = int(os.environ.get("FUZZ_ROUNDS", 200)), os.environ.get("FUZZ_SEED", "1")
SCRAPS = [
    *(each.encode() for each in "\"',;\t\r\n\0\\{}[]()<>=:.-+/%#| °²٣\u2028\ufeff"),
    *b"0 -1 1e999 1e308 nan inf true null [] {} 0.0 9999 0001 24 60 99999999999999999999 \\ud800 \xff \xff\xfe".split(),
    b"9" * 5000,
]
_WORD = re.compile(rb"[\w.]+|.", re.DOTALL)


def damaged(*samples):
    random = Random(SEED)
    samples = [_WORD.findall(each.encode()) for each in samples]
    for _ in range(ROUNDS):
        words = list(random.choice(samples))
        for _ in range(random.choice([1, 1, 1, 2, 4, 12])):
            at = random.randrange(len(words) + 1)
            new = random.choice([SCRAPS, SCRAPS, random.choice(samples), [b"", random.randbytes(2)]])
            words[at : at + random.choice([0, 1, 1, 1, 5])] = [random.choice(new)]
        yield b"".join(words)


def texts(*samples):
    return (each.decode(errors="replace") for each in damaged(*samples))


def test_messages_saved_files_and_serial_lines(site):
    frame = next(Fleet.campus(1, dev_euis=(FREEZER,)).frames())
    samples = [wrap(frame, format_, NOON / 1000) for format_ in FORMATS]
    site.open()
    with site.store.transaction():
        for body in damaged(*samples, json.dumps([json.loads(samples[-1])] * 2, indent=1)):
            pieces = [text.encode() for text in Splitter().feed(body.decode(errors="replace"), last=True)]
            site.clock.advance(3_600_000)
            bodies = [body, without_noise(body) or b"", *pieces]
            assert site.intake.take([Message("feed", each, site.clock.now()) for each in bodies]).total() == len(bodies)
    assert site.readings() and site.reasons()


def test_config(site):
    sample = (ROOT / "gateway/cli/samples/rimegate.toml").read_text().replace("## ", "")
    sections = [each for each in re.sub(r"(?m)^#.*\n", "", sample).split("\n\n") if each.strip()]
    for content in damaged(*sections):
        site.config.write_bytes(content)
        with suppress(UserError):
            config.load(site.config)


def test_device_table():
    keys = f"Key sheet\nDEV EUI;APP KEY;lat;long;offline_after\n{FREEZER};{'5A' * 16};42,5;-76,5;2h\n"
    for content in damaged(TABLE, keys):
        with suppress(UserError):
            assert all(row.cells["deviceid"] for row in device_sheet.read(content, "devices.csv"))


def test_logger_files(site):
    samples = (
        "time,t (°C),door\n" + "".join(f"{iso(NOON + n * 60_000)},{n}.5,open\n" for n in range(4)),
        "Logger 7\nDatum;Zeit;Temp [°C]\n" + "".join(f"2{n}.03.2026;23:5{n}:00;-18,{n}\n" for n in range(4)),
        '"#","Date Time, GMT-04:00","Temp, °F"\n' + "".join(f"{n},03/2{n}/26 01:00:00 PM,3{n}.1\n" for n in range(4)),
        "".join(f"{NOON // 1000 + n}\t{n}\tNaN\n" for n in range(4)),
    )
    settings = CsvInput(file=site.open().folder / "log.csv", device="logger")
    importer = Importer(site.store, site.settings, "log", settings, followed=False)
    with site.store.transaction():
        for content in damaged(*samples):
            settings.file.write_bytes(content)
            steps = []
            with suppress(ValueError):
                steps += read_once(settings, UTC, None)
            for step in steps:
                importer.commit(step, site.intake.recorder, NOON)
    assert site.readings() and site.reasons()


def test_time_patterns_and_formulas(tmp_path):
    (file := tmp_path / "log.csv").write_text("2026-03-01 12:00:00,1,2\n2026-03-01 12:01:00,0,1e300\n")
    numbers = {"fields": ("s", "a", "b"), "formats": ("string", "numeric", "numeric")}
    for text in texts("yyyy-MM-dd HH:mm:ss", "%Y-%m-%d %H:%M:%S", "d/M/yy 'at' h:mm a Z", "(a - 1) * 1000 // b % 7"):
        for keys in ({"time_format": text}, {"time_formula": text, **numbers}):
            with suppress(ValueError):
                detection.check(settings := CsvInput(file=file, **keys))
                list(read_once(settings, UTC, None))


def test_gsn_virtual_sensors():
    keys = {"file": "a.csv", "fields": "timed, t", "formats": "timestamp(d/M/y H:m), numeric", "sampling": "1000"}
    keys |= {"skip-first-lines": "1", "separator": ",", "timezone": "Etc/GMT-2", "bad-values": "NaN,6999"}
    predicates = "".join(f'<predicate key="{key}">{value}</predicate>' for key, value in keys.items())
    source = (
        f'<address wrapper="csv">{predicates}</address><query>select t as u, timed from wrapper where t = 1</query>'
    )
    for content in damaged(f'<virtual-sensor name="a"><stream><source>{source}</source></stream></virtual-sensor>'):
        with suppress(ValueError):
            assert gsn.convert(content, "a").inputs


def test_times_and_durations():
    for text in texts("2026-03-01T14:30:00.5+01:00", "9999-12-31", "1.5 hours", "7d"):
        with suppress(ValueError):
            times.parse_limit(text)
        with suppress(ValueError):
            assert isinstance(times.parse_time(text, UTC, NOON), int)


@pytest.fixture
def asker(site):
    site.ingest(*(uplink(time=NOON + n * 60_000) for n in range(5)))
    return Asker(site.open().store, lambda source: True, NOON, UTC)


def test_time_series_queries(asker):
    for text in texts("temperature for freezer by 1min", f"humidity for test|{FREEZER} by 2h"):
        with suppress(UserError):
            json.loads(b"".join(timeseries.run(asker, "test", text, NOON // 1000, NOON // 1000 + 600, None, None)))


def test_pipelines(asker):
    source = {"action": "historical", "params": {"source": "test", "id": "freezer", "start": "7d", "end": NOON + 10**6}}
    hourly = {"action": "transform_aggregation", "params": {"operation": "max", "dimension": 1, "interval": 3600000}}
    example = json.dumps({"stages": [source, hourly]})
    assert json.loads(b"".join(pipeline.run(example, asker)))["result"]["values"]
    for content in damaged(example):
        with suppress(UserError):
            json.loads(b"".join(pipeline.run(content, asker)))
