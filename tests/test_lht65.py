import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.codecs import decoder_for
from gateway.errors import Rejection
from gateway.model import BACKFILL
from tests.harness import SHARED, needs_shared_data

VECTORS = json.loads((SHARED / "vectors/lht65.json").read_text()) if SHARED.exists() else []
SENSORS = {
    "battery_v": "battery",
    "temperature_c": "temperature",
    "humidity_pct": "humidity",
    "ext_temperature_c": "probe_temperature",
    "ext_humidity_pct": "probe_humidity",
    "illuminance_lx": "illuminance",
    "adc_v": "adc",
    "pin_high": "contact",
    "count": "count",
    "pir_activity": "motion",
}


def decode(hex_, model="lht65n", port=2):
    return decoder_for(model)(bytes.fromhex(hex_), port)


def values(sample):
    return {each.sensor: each.value for each in sample.measurements}


def expected_values(fields):
    named = SENSORS if "battery_v" in fields else SENSORS | {"battery_status": "battery_status"}
    return {sensor: fields[field] for field, sensor in named.items() if fields.get(field) is not None}


@needs_shared_data
@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["id"])
def test_published_and_constructed_frames(vector):
    decoded, expected = decode(vector["payload_hex"], vector["model"], vector["f_port"]), vector["expected"]
    got = [(sample.time, sample.flags, values(sample)) for sample in decoded.samples]
    match expected["kind"]:
        case "live" | "status":
            assert got == [(None, 0, expected_values(expected))]
        case "datalog":
            assert got == [
                (each["device_time"] * 1000, BACKFILL, expected_values(each)) for each in expected["records"]
            ]
        case "multi_sample":
            assert [each[2]["probe_temperature"] for each in got] == expected["temperatures_c"]
            assert got[-1][2]["battery"] == expected["battery_v"]
        case _:
            assert got == []
    for field in expected.keys() & {"probe_id", "firmware", "band", "sub_band", "model_code"}:
        assert decoded.status[field] == expected[field]
    if "cable_disconnected" in expected:
        assert decoded.status["cable"] == ("lost" if expected["cable_disconnected"] else "connected")


@pytest.mark.parametrize(
    ("tail", "external"),
    [
        ("00", {}),
        ("01f8307fff", {"probe_temperature": -20}),
        ("02fffa7fff", {"probe_temperature": -0.06}),
        ("0401007fff", {"contact": 1}),
        ("04000100000900003c", {"contact": 0, "count": 9}),
        ("05ffff7fff", {"illuminance": 65535}),
        ("85ffff7fff", {}),
        ("0604b07fff", {"adc": 1.2}),
        ("06ffff7fff", {}),
        ("8700077fff", {"count": 7}),
        ("08fffffffe", {"count": 4294967294}),
        ("0b01900258", {"probe_temperature": 4, "probe_humidity": 60}),
        ("0b7fffffff", {}),
        ("0e01000102", {"count": 258, "motion": 1}),
        ("0c12345678", {}),
    ],
)
def test_each_kind_of_probe(tail, external):
    [sample] = decode("cbb801f401f4" + tail, "LHT65").samples
    assert values(sample) == {"battery": 3, "temperature": 5, "humidity": 50} | external


def test_a_frame_with_a_time_has_a_battery_status_in_place_of_a_voltage():
    [sample] = decode("f83001f481f4296955b900").samples
    assert values(sample) == {"battery_status": 2, "temperature": 5, "humidity": 50, "probe_temperature": -20}
    assert sample.time is None


def test_ids_and_firmware_are_status_and_not_readings():
    probe, status = decode("cbb8280102030f04050607"), decode("0b014101ff0bb8", port=5)
    assert [values(each.samples[0]) for each in (probe, status)] == [{"battery": 3}] * 2
    assert (probe.status["probe_id"], status.status["firmware"]) == ("2801020304050607", "1.4.1")


@pytest.mark.parametrize(("hex_", "port"), [("00", 2), ("11", 2), ("00" * 11, 2), ("0102030405", 12)])
def test_fillers_and_empty_replies_give_nothing(hex_, port):
    assert decode(hex_, port=port).samples == []


def test_temperatures_below_zero_keep_their_sign(site):
    readings = site.json("decode", "cba4f5c6025c01f54f7fff")
    assert [(each["value"], each["unit"]) for each in readings] == [
        (2.98, "V"),
        (-26.18, "°C"),
        (60.4, "%"),
        (-27.37, "°C"),
    ]
    samples = decode("0cb501f8f8f902", port=3).samples
    assert [(each.age, values(each)["probe_temperature"]) for each in samples] == [(60_000, -18), (0, -17.9)]


def test_a_missing_probe_gives_no_reading_and_its_power_on_value_is_suspect(site):
    assert values(decode("cbad015302b2017fff7fff").samples[0]) == {
        "battery": 2.989,
        "temperature": 3.39,
        "humidity": 69,
    }
    probe = site.json("decode", "cba4089801c20121347fff")[-1]
    assert probe == {"sensor": "probe_temperature", "value": 85, "unit": "°C", "flags": ["suspect"]}


def test_a_fridge_reading_is_not_taken_for_a_multi_sample_frame():
    [sample] = decode("ccb5026c039f010a857fff").samples
    assert values(sample) == {"battery": 3.253, "temperature": 6.2, "humidity": 92.7, "probe_temperature": 26.93}


def test_the_model_decides_between_a_resent_record_and_a_lost_cable(site):
    resent = site.json("decode", "f8f8089801c2816955b900", "--model", "LHT65S")[-1]
    assert (resent["value"], resent["time"]) == (-18, "2026-01-01T00:00:00.000Z")
    assert decode("cbb801f401f4886955b900", "lht65").samples[0].time is None
    assert decode("cbb801f401f4886955b900", "Dragino LHT65N-E3").samples[0].time == 1_767_225_600_000


@pytest.mark.parametrize("arguments", [["xyz"], ["cbad0153"], ["cbad015302b201"], ["00", "--model", "LHT65N-VIB"]])
def test_what_cannot_be_decoded_is_refused_in_words(site, arguments):
    assert "Error: " in site.run("decode", *arguments, exit_code=1).stderr


@given(st.one_of(st.binary(max_size=40), st.binary(min_size=11, max_size=11)), st.integers(1, 6), st.booleans())
def test_no_bytes_give_an_impossible_value(payload, port, later_model):
    with suppress(Rejection):
        for sample in decode(payload.hex(), "lht65n" if later_model else "lht65", port).samples:
            for each in sample.measurements:
                low, high = {"°C": (-55, 150), "%": (0, 100)}.get(each.unit, (0, 2**32))
                assert low <= each.value <= high
