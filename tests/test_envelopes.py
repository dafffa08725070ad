import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_sim.fleet import Fleet
from firmware_sim.formats import FORMATS, wrap
from gateway import codecs
from gateway.envelopes import identify
from gateway.envelopes.redaction import redact
from gateway.envelopes.saved import Splitter
from gateway.errors import Rejection
from gateway.times import parse_iso
from tests.harness import FREEZER, NOON, SHARED, needs_shared_data, uplink

EXPECTED = json.loads((SHARED / "envelopes/expected.json").read_text()) if SHARED.exists() else {}
FRAME = next(Fleet.campus(1).frames())
KEY = "00112233445566778899AABBCCDDEEFF"


def tts(**uplink_message):
    ids = {"device_id": "a", "dev_eui": FREEZER}
    return json.dumps({"end_device_ids": ids, "uplink_message": uplink_message}).encode()


@needs_shared_data
@pytest.mark.parametrize("name", EXPECTED)
def test_messages_from_real_servers(name):
    got, expected = identify((SHARED / "envelopes" / name).read_bytes()), EXPECTED[name]
    if "ignored" in expected:
        assert got is None or not got.payload or got.deviceid == "abp-1"  # which is then counted as unknown
        return
    assert (got.deviceid, got.port, got.counter, got.payload.hex(), got.rssi, got.snr) == tuple(
        expected[key] for key in ("dev_eui", "f_port", "f_cnt", "payload_hex", "rssi", "snr")
    )
    assert got.time == (expected["time"] and parse_iso(expected["time"]))


@pytest.mark.parametrize("format_", FORMATS)
def test_each_format_is_recognised(format_):
    got = identify(wrap(FRAME, format_, NOON / 1000).encode())
    assert (got.deviceid, got.payload, got.port, got.counter) == (FRAME.dev_eui, FRAME.payload, 2, 0)
    assert (got.rssi, got.snr, got.time) == (FRAME.rssi, FRAME.snr, None if format_ == "lines" else NOON)


def test_fields_that_are_left_out_are_zero(site):
    got = identify(tts(f_port=2, frm_payload="y6T1xgJcAfVPf/8=", rx_metadata=[{"rssi": -90, "snr": 3}, {"rssi": -60}]))
    assert (got.counter, got.rssi, got.snr) == (0, -60, 0)
    assert "1 ignored" in site.ingest(tts(f_cnt=1, rx_metadata=[{"rssi": -60}]).decode())
    assert (site.readings(), site.reasons()) == ([], [])


@pytest.mark.parametrize(
    "text", ["2026-03-01T07:00:00-05:00", "2026-03-01t12:00:00.000000123z", 1772366400, "1772366400.0", NOON]
)
def test_times_in_any_spelling(text):
    assert identify(uplink(time=None, rx_timestamp=text).encode()).time == NOON


@pytest.mark.parametrize(
    "event",
    [
        {"end_device_ids": {"dev_eui": FREEZER}, "downlink_ack": {"f_port": 2, "frm_payload": "AA=="}},
        {"deviceInfo": {"devEui": FREEZER}, "devAddr": "00189440"},
        [{"seq": 1, "site": "campus", "sensor": "temperature", "value": 3}],
        [{"site": "campus", "sensor": "temperature", "value": 3}],
        {"site": "campus", "reason": "malformed", "message": "hello"},
    ],
)
def test_other_events_and_our_own_output_are_no_uplinks(event):
    assert identify(json.dumps(event).encode()) is None


def test_a_relay_may_write_an_empty_list_as_an_empty_object_and_the_other_way_round():
    assert identify(tts(f_port=2, frm_payload="AQ==", rx_metadata={})).payload == b"\1"
    assert identify(json.dumps({"device_eui": FREEZER, "radio": [], "data": {"payload_hex": "01"}}).encode()).payload


def test_a_line_has_port_2_unless_it_says_otherwise():
    assert identify(b"a8:40:41:00:00:00:00:01, CBAD").port == 2
    got = identify(f"{FREEZER},cbad,3,,-100".encode())
    assert (got.port, got.counter, got.rssi, got.snr) == (3, None, -100, None)


def carried(values):
    decoded = codecs.decode(identify(tts(f_port=1, frm_payload="AA==", decoded_payload=values)), "ldds75")
    return [(each.sensor, each.value, each.unit) for each in decoded.samples[0].measurements]


def test_values_that_the_message_carries():
    values = {"air": {"level": "1.50"}, "open": True, "mode": "Normal", "TempC_DS": 327.67, "gone": None}
    assert carried(values) == [("air_level", 1.5, None), ("open", 1, None)]
    assert carried({"value": 7, "unit": "mm", "battery": 3}) == [("value", 7, None), ("battery", 3, None)]
    sensors = [{"name": "f", "value": 903.1, "scale": 6, "unit": "Hz"}, {"name": "t", "value": 3, "unit": "\\u00b0C"}]
    assert carried(sensors) == [("f", 903_100_000, "Hz"), ("t", 3, "°C")]


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["value", "name", "unit", "scale", "rssi"]), inner)
    ),
    max_leaves=6,
)


@given(st.sampled_from(["campus", "tts", "chirpstack"]), st.data(), json_values)
def test_any_field_of_any_type_gives_an_uplink_or_a_rejection(format_, data, value):
    node = message = json.loads(wrap(FRAME, format_, NOON / 1000))
    while isinstance(node.get(key := data.draw(st.sampled_from([*node, "sensors", "object"]))), dict):
        if data.draw(st.booleans()):
            break
        node = node[key]
    node[key] = value
    with suppress(Rejection):
        if got := identify(json.dumps(message).encode()):
            assert isinstance(got.deviceid, str)
            for sample in codecs.decode(got, None).samples:
                assert all(type(each.value) in (int, float) for each in sample.measurements)


@pytest.mark.parametrize(
    "text",
    [
        f'{{"AppSKey": "{KEY}", "x": 1}}',
        f'{{"app_s_key": {{"key": "{KEY}"}}}}',
        f'{{"downlink_url": "https://example.org/{KEY}"}}',
        f'{{"nwk_s_key":"{KEY}',
        json.dumps({"inner": json.dumps({"appKey": KEY})}),
        f'{{"nwk_s_key": {{"value": "{KEY}"}}}}',
        f"{{'appKey': '{KEY}'}}",
        '{"keys": ["0011", "EEFF"], "x": 1}',
        '{"ota_pin": "EEFF"}',
        '{"password": 12EEFF}',
        f"AT+APPKEY={KEY}",
        "AppKey: 00 11 22 33 44 55 66 77 88 99 AA BB CC DD EE FF",
        f"İ mqtt://user:{KEY}@example.org",
    ],
)
def test_secrets_are_redacted(text):
    assert "EEFF" not in redact(text).replace(" ", "")
    assert "[redacted]" in redact(text)


@given(st.sampled_from(["lines", "array", "pretty array", "pretty"]), st.integers(1, 400))
def test_saved_uplinks_are_cut_alike_however_they_arrive(layout, piece):
    messages = [json.loads(uplink(counter=number, note='}\n{"')) for number in range(4)]
    text = {
        "lines": "\r\n".join(map(json.dumps, messages)),
        "array": json.dumps(messages),
        "pretty array": json.dumps(messages, indent=2),
        "pretty": "\n".join(json.dumps(message, indent=1) for message in messages),
    }[layout]
    splitter = Splitter()
    cut = [each for at in range(0, len(text), piece) for each in splitter.feed(text[at : at + piece])]
    assert list(map(json.loads, cut + splitter.feed("", last=True))) == messages


def test_a_broken_document_costs_only_itself():
    good = uplink()
    assert Splitter().feed(f"{good}\n{good[:40]}\n{good}\nhello\n", last=True) == [good, good[:40], good, "hello"]
