import csv
import io
import json
from random import Random

import pytest

from gateway.store import readings
from tests.harness import DAY, FREEZER, FRIDGE, HOUR, MINUTE, NOON, RETIRED, STRANGER, iso, payload, uplink


def test_an_active_device_gives_tall_readings_with_its_metadata(site):
    site.configure(devices='[devices]\nfile = "devices.csv"')
    site.ingest(uplink(FRIDGE.lower()))
    assert site.readings("--sensor", "temperature") == [
        {
            "site": "test",
            "time": "2026-03-01T12:00:00.000Z",
            "deviceid": FRIDGE,
            "name": "fridge",
            "displayname": "Milk fridge",
            "address": "Cafe",
            "manufacturer": "dragino",
            "partnumber": "lht65",
            "sensor": "temperature",
            "value": 3.39,
            "unit": "°C",
        }
    ]
    assert [each["sensor"] for each in site.readings()] == ["battery", "temperature", "humidity", "rssi", "snr"]


def test_unknown_devices_are_counted_and_listed_until_they_are_added(site):
    site.ingest(uplink(STRANGER), uplink(STRANGER, NOON + 1))
    assert [(each["deviceid"], each["count"]) for each in site.json("devices", "unknown")] == [(STRANGER, 2)]
    assert (site.readings(), site.reasons()) == ([], [])
    site.run("devices", "replace", "freezer", STRANGER)
    assert site.json("devices", "unknown") == []


def test_dead_letters_keep_their_message_and_are_replayed_once_mended(site):
    site.run("devices", "set", "fridge", "partnumber=")
    site.ingest(uplink(RETIRED, counter=1), uplink(RETIRED, counter=1), uplink(FRIDGE), "hello")
    inactive = site.json("dead-letters", "list")[0]
    assert (inactive["time"], inactive["deviceid"], inactive["message"]) == (
        iso(NOON),
        RETIRED,
        uplink(RETIRED, counter=1),
    )
    site.run("dead-letters", "replay")
    assert site.reasons() == ["inactive", "undecodable", "malformed"]
    site.run("devices", "set", "retired", "active=yes")
    site.run("devices", "set", "fridge", "partnumber=LHT65")
    site.run("dead-letters", "replay", "--device", "retired")
    assert site.reasons() == ["undecodable", "malformed"]
    site.run("dead-letters", "replay")
    assert site.reasons() == ["malformed"]
    assert [each["time"] for each in site.readings("--sensor", "temperature")] == [iso(NOON)] * 2


def test_a_replayed_line_keeps_the_time_at_which_it_arrived(site):
    site.open().take(f"{RETIRED},{payload()}", f"{RETIRED},{payload(4)}")
    site.run("devices", "set", "retired", "active=1")
    site.run("dead-letters", "replay")
    assert [each["time"] for each in site.readings("--sensor", "temperature")] == [iso(NOON), iso(NOON + 1)]


def test_a_dead_letter_holds_no_key(site):
    site.ingest(uplink(RETIRED, AppSKey="C0FFEE" * 5))
    assert site.reasons() == ["inactive"]
    assert b"C0FFEE" not in b"".join(path.read_bytes() for path in site.folder.glob("rimegate.db*"))


def test_an_uplink_delivered_twice_is_stored_once_across_a_restart(site):
    site.open().take(f"{FREEZER},{payload()},2,104")
    site.clock.advance(48_000)
    assert site.open().take(f"{FREEZER},{payload()},2,104", f"{FREEZER},{payload()},2,105") == {
        "repeat": 1,
        "stored": 1,
    }
    site.clock.advance(20 * MINUTE)
    assert site.take(f"{FREEZER},{payload()},2,104") == {"stored": 1}


def test_a_counter_that_restarts_loses_nothing(site):
    site.ingest(*(uplink(time=NOON + 20 * MINUTE * n, counter=counter) for n, counter in enumerate([19264, 0, 1])))
    assert len(site.values()) == 3


def test_the_first_value_for_a_time_wins(site):
    site.ingest(uplink(), uplink(), uplink(hex_=payload(9)))
    assert (site.values(), site.reasons()) == ([3.39], ["conflict"])


def test_datalog_records_are_stored_at_their_own_times(site):
    site.ingest(
        uplink(), uplink(time=NOON + 1, hex_="f8f8089801c2416955b900f90208a201c3416955bdb0f8ee089d01c1416955c260")
    )
    assert [
        (each["time"], each["value"], each["flags"]) for each in site.readings("--sensor", "probe_temperature")
    ] == [
        ("2026-01-01T00:00:00.000Z", -18, ["backfill"]),
        ("2026-01-01T00:20:00.000Z", -17.9, ["backfill"]),
        ("2026-01-01T00:40:00.000Z", -18.1, ["backfill"]),
    ]
    assert (site.values("battery"), site.values()[-1]) == ([2.989], 3.39)


def test_doubtful_times_are_flagged(site):
    site.clock.is_trusted = False
    site.open().take(
        uplink(time=None), uplink(time=NOON - 1), uplink(time=NOON + DAY), uplink(hex_="f8f8089801c2410000003c")
    )
    flags = [each.get("flags") for each in site.readings("--sensor", "temperature")]
    assert flags == [["backfill", "clock"], None, ["clock"], None], "a doubtful clock judges no other"


def test_a_retained_message_with_no_time_is_not_dated_now(site):
    site.open().take(uplink(time=None), retained=True)
    site.run("dead-letters", "replay")
    assert (site.readings(), site.reasons()) == ([], ["undated"])


def test_a_batch_that_fails_leaves_nothing_behind(site):
    site.open()
    with pytest.raises(ZeroDivisionError), site.store.transaction():
        site.take(uplink(counter=1))
        raise ZeroDivisionError
    assert site.take(uplink(counter=1)) == {"stored": 1}
    assert site.values() == [3.39]


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_arrival_with_repeats_and_restarts_gives_each_reading_once(site, monkeypatch, seed):
    monkeypatch.setattr(readings, "FOLD_AT", 40)
    random, truth = Random(seed), {(box, NOON - HOUR * n): n for box in (FREEZER, FRIDGE) for n in range(60)}
    arrivals = [*truth, *random.choices(list(truth), k=100)]
    random.shuffle(arrivals)
    site.open()
    for box, time in arrivals:
        take = random.choices([site.take, site.ingest, lambda body: site.open().take(body)], [20, 1, 1])[0]
        take(uplink(box, time, hex_=payload(truth[box, time])))
        site.store.trim()
    stored = site.readings("--sensor", "temperature")
    assert sorted((each["deviceid"], each["time"], each["value"]) for each in stored) == sorted(
        (box, iso(time), value) for (box, time), value in truth.items()
    )
    assert [each["time"] for each in stored] == sorted(each["time"] for each in stored)
    assert site.json("status")["readings"] == 3 * len(truth)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ingest_reads_files_as_windows_saves_them(site, encoding):
    file = site.folder / "saved.json"
    file.write_text(json.dumps([json.loads(uplink())], indent=2), encoding, newline="\r\n")
    site.run("ingest", file)
    assert site.values() == [3.39]


def test_ingest_reads_a_pipe(site):
    process = site.spawn("ingest", "-", stdin=-1, stdout=-1)
    assert process.communicate(uplink().encode())[0] == b"1 messages: 1 stored.\n"


def test_ingest_fails_only_when_nothing_could_be_read(site):
    assert "1 unreadable" in site.ingest("hello", uplink())
    site.ingest("hello", exit_code=1)
    site.ingest('{"a":' * 5000 + "1" + "}" * 5000, exit_code=1)
    site.ingest(uplink(padding="x" * 300_000), exit_code=1)
    assert "too-large" in site.reasons()
    assert "No such file" in site.run("ingest", "absent.json", exit_code=1).stderr


def test_export_selects_by_device_and_local_time(site):
    site.ingest(*(uplink(box, NOON + HOUR * n, hex_=payload(n)) for box in (FREEZER, FRIDGE) for n in range(4)))
    assert site.values(
        "temperature", "--device", FRIDGE.lower(), "--from", "2026-03-01T08:00", "--to", iso(NOON + 3 * HOUR)
    ) == [1, 2]
    assert site.values("temperature", "--from", "7d") == []
    assert "is not a time" in site.run("export", "--from", "yesterday", exit_code=1).stderr
    assert "is not a time" in site.run("export", "--from", "1801011200000", exit_code=1).stderr
    assert len(site.values("temperature", "--from", "999999999y")) == 8
    assert "no device" in site.run("export", "--device", "oven", exit_code=1).stderr


def test_a_csv_export_holds_no_formula(site):
    site.run("devices", "set", "freezer", "displayname==HYPERLINK(1)")
    site.ingest(uplink(hex_=payload(-20)))
    [row] = csv.DictReader(io.StringIO(site.run("export", "--format", "csv", "--sensor", "temperature").stdout))
    assert (row["displayname"], row["value"], row["unit"]) == ("'=HYPERLINK(1)", "-20.0", "°C")
