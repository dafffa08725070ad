import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import pytest

from firmware_sim.fleet import Fleet
from tests.harness import mqtt_input, wait_for

BIN = Path(sys.executable).parent


def frames(fleet, hours):
    return list(takewhile(lambda frame: frame.elapsed_s < hours * 3600, fleet.frames()))


def test_the_same_seed_gives_the_same_frames():
    assert frames(Fleet.campus(3, seed=7), 24) == frames(Fleet.campus(3, seed=7), 24) != frames(Fleet.campus(3), 24)


def test_cabinets_behave_like_cabinets():
    fleet = Fleet.campus(3, interval_s=300, loss=0.1, repeats=0.1)
    fleet.sensors[2].cabinet.fails_after_s = 3600
    heard = frames(fleet, 10 * 24)
    freezer, fridge, failing = ([each for each in heard if each.dev_eui == box.dev_eui] for box in fleet.sensors)
    cold, cool = (sorted(each.measured["probe_temperature"] for each in unit) for unit in (freezer, fridge))
    assert -22 < cold[len(cold) // 2] < -18
    assert -14 < cold[-1] < 0, "defrosts"
    assert 2 < cool[len(cool) // 2] < 6 < cool[-1], "open doors"
    assert failing[-1].measured["probe_temperature"] > 15
    assert freezer[-1].measured["battery"] < freezer[0].measured["battery"]
    counters = [each.f_cnt for each in freezer]
    assert len(set(counters)) < min(len(counters), max(counters)), "repeated and lost frames"


@pytest.mark.parametrize("wire", ["pty", "tts", "chirpstack", "campus"])
def test_the_daemon_stores_just_what_the_fleet_measured(site, broker, wire):
    simulator = [BIN / "rimegate-sim", "--devices", "5", "--repeats", "0.2", "--fail-after", "9d"]
    subprocess.run([*simulator, "--write-table", site.table], check=True)
    site.configure(mqtt_input(broker.url) + '[[input]]\ntype = "serial"\nport = "bridge"')
    site.start().wait_until("inputs", "up", "feed")
    way = ["--mqtt", broker.url, "--topic", "up/{dev_eui}", "--format", wire]
    subprocess.run(
        [*simulator, "--flat-out", *(["--pty", site.folder / "bridge"] if wire == "pty" else way)], check=True
    )
    once = {(each.dev_eui, each.f_cnt): each for each in frames(Fleet.campus(5, repeats=0.2), 24)}.values()
    measured = sorted((each.dev_eui, *pair) for each in once for pair in each.measured.items())
    wait_for(lambda: len(site.readings()) >= len(measured))
    assert sorted((each["deviceid"], each["sensor"], each["value"]) for each in site.readings()) == measured


def test_the_demo_shows_readings_a_dead_letter_and_a_sensor_going_offline(tmp_path):
    with subprocess.Popen([BIN / "rimegate", "demo", "--duration", "90s"], stdout=-1, text=True, cwd=tmp_path) as demo:
        shown = "".join(takewhile(lambda line: "offline: freezer-3" not in line, demo.stdout))
        assert demo.poll() is None
        demo.terminate()
        demo.stdout.read()
    assert demo.returncode == 0
    assert "probe_temperature" in shown
    assert "dead letter  inactive" in shown
    assert list(tmp_path.iterdir()) == []
