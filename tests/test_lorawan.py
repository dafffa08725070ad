"""Frames, regions, datagrams and modem lines, against other people's vectors and against noise."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_sim.lorawan import Session
from gateway.envelopes import lines
from gateway.lorawan import crypto, frames, mac, semtech
from gateway.lorawan.modems import DIALECTS, Packet, Reader
from gateway.lorawan.regions import REGIONS, Rate
from tests.harness import SHARED
from tests.radio import push_data

KINDS = {"unconfirmed_up": 0x40, "unconfirmed_down": 0x60, "confirmed_up": 0x80, "confirmed_down": 0xA0}
SPELLINGS = {"wio_e5": "wio-e5", "rui3": "rak3172"}
unhex = bytes.fromhex


def vectors(file, section=None, wanted=lambda vector: True):
    """Skipped where other people's data is not at hand."""
    path = SHARED / "vectors" / f"{file}.json"
    found = json.loads(path.read_text()) if path.exists() else {section: []} if section else []
    chosen = list(filter(wanted, found[section] if section else found))
    return pytest.mark.parametrize("vector", chosen, ids=lambda vector: vector.get("id"))


@vectors("lorawan", "data_frames")
def test_data_frames(vector):
    frame, counter = frames.parse(unhex(vector["phy_hex"])), vector["fcnt"]
    keys = unhex(vector["nwk_s_key"]), unhex(vector["app_s_key"] or "00" * 16)
    assert (frame.kind, f"{frame.address:08x}", frame.control, frame.wire_counter, frame.options.hex(), frame.port) == (
        KINDS[vector["mtype"]],
        *(vector["dev_addr"], vector["fctrl"], counter % 65536, vector["fopts_hex"], vector["f_port"]),
    )
    assert crypto.is_authentic(frame, keys[0], counter) == vector["mic_valid"]
    plain = crypto.decrypt(frame, *keys, counter)
    assert vector["plaintext_hex"] in (None, plain.hex())
    if vector["mic_valid"] and not frame.is_uplink:
        fields = frame.kind, frame.address, frame.control & 0xF0, counter, frame.options, frame.port, plain
        assert crypto.downlink(keys, *fields) == frame.phy


@vectors("lorawan", "join_requests")
def test_join_requests(vector):
    request = frames.parse(unhex(vector["phy_hex"]))
    found = request.join_eui.lower(), request.dev_eui.lower(), request.nonce
    assert found == (vector["join_eui"], vector["dev_eui"], vector["dev_nonce"])
    assert crypto.signed_with(request, unhex(vector["app_key"])) == vector["mic_valid"]


@vectors("lorawan", "join_accepts")
def test_join_accepts(vector):
    start = unhex(vector["app_key"]), vector["join_nonce"], int(vector["net_id"], 16)
    rest = int(vector["dev_addr"], 16), vector["dl_settings"], vector["rx_delay"], unhex(vector["cflist_hex"])
    assert crypto.join_accept(*start, *rest).hex() == vector["phy_hex"]
    if "dev_nonce" in vector:
        test_key_derivation(vector)


@vectors("lorawan", "key_derivation")
def test_key_derivation(vector):
    keys = crypto.session_keys(
        unhex(vector["app_key"]), vector["join_nonce"], int(vector["net_id"], 16), vector["dev_nonce"]
    )
    assert [key.hex() for key in keys] == [vector["nwk_s_key"], vector["app_s_key"]]


@vectors("lorawan", "fcnt_reconstruction")
def test_counters(vector):
    assert frames.full_counter(max(0, vector["next_expected"] - 1), vector["wire"]) == vector["full"]


@vectors("lorawan", "gps_time")
def test_gps_time(vector):
    assert mac.device_time(vector["unix"] * 1000) == b"\x0d" + vector["gps_seconds"].to_bytes(5, "little")


@vectors("semtech_udp")
def test_datagrams(vector):
    data = unhex(vector["datagram_hex"]) if "datagram_hex" in vector else b"\2" + bytes(11) + vector["body"].encode()
    datagram, expected = semtech.parse(data), vector["expected"]
    assert datagram.kind == getattr(semtech, vector["type"])
    found = {"gateway_eui": datagram.forwarder, "ack_hex": datagram.ack and datagram.ack.hex()}
    if datagram.kind == semtech.TX_ACK:
        found["accepted"] = not semtech.refusal(datagram)
    elif datagram.kind == semtech.PUSH_DATA:
        found["packets"] = [
            {"crc_ok": each.crc_ok, "tmst": each.tmst, "freq_hz": each.frequency, "phy_hex": each.phy.hex()}
            | {"rssi": each.rssi, "snr": each.snr}
            | dict(zip(("sf", "bw_khz"), each.rate or (None, None), strict=True))
            for each in semtech.packets(datagram)
        ]
    expected.pop("has_stat", None)  # a forwarder's statistics are passed over
    assert {key: found[key] for key in expected} == expected


def read(dialect, pieces):
    reader = Reader(DIALECTS[dialect])
    return [event for piece in pieces for event in reader.feed(piece)] + reader.flush()


@vectors("serial_lines", wanted=lambda each: SPELLINGS.get(each["dialect"], each["dialect"]) in [*DIALECTS, "bare_hex"])
def test_modem_lines(vector):
    text, dialect = vector["text"].encode(), SPELLINGS.get(vector["dialect"], vector["dialect"])
    expected = [Packet(unhex(each["payload_hex"]), each["rssi"], each["snr"]) for each in vector["expected"]]
    if dialect == "bare_hex":
        assert lines.read(lines.without_noise(text.strip())).phy == expected[0].data
        return
    for pieces in ([text], [bytes([byte]) for byte in text]):
        assert [event for event in read(dialect, pieces) if isinstance(event, Packet)] == expected


def test_a_packet_whose_length_is_wrong_is_dropped_and_the_next_is_not():
    assert read("wio-e5", [b'+TEST: LEN:3, RSSI:-1, SNR:2\n+TEST: RX "00"\n+TEST: RX "01"\n']) == [
        "damaged",
        Packet(b"\1"),
    ]
    assert read("reyax", [b"+RCV=1,9,ab,-1,2\r\n+RCV=1,2,cd,-3,4\r\n"]) == ["damaged", Packet(b"cd", -3, 4)]


@pytest.mark.parametrize(
    ("region", "mhz", "rate", "rx1", "rx2"),
    [
        ("US915", 903.1, (10, 125), (925.7, (10, 500)), (923.3, (12, 500))),
        ("US915", 904.6, (8, 500), (923.9, (7, 500)), (923.3, (12, 500))),
        ("AU915", 916.8, (12, 125), (923.3, (12, 500)), (923.3, (12, 500))),
        ("AU915", 917.5, (8, 500), (923.9, (7, 500)), (923.3, (12, 500))),
        ("EU868", 867.3, (9, 125), (867.3, (9, 125)), (869.525, (12, 125))),
        ("AS923", 923.4, (12, 125), (923.4, (10, 125)), (923.2, (10, 125))),
        ("AS923-2", 921.4, (7, 125), (921.4, (7, 125)), (921.4, (10, 125))),
    ],
)
def test_receive_windows(region, mhz, rate, rx1, rx2):
    windows = REGIONS[region].windows(round(mhz * 1e6), Rate(*rate), 1)
    assert [(each.delay_s, each.frequency / 1e6, each.rate) for each in windows] == [(1, *rx1), (2, *rx2)]


def test_airtime_channel_lists_and_masks():
    assert round(Rate(10, 125).airtime_ms(24, uplink=True)) == 371
    assert [round(Rate(12, 125).airtime_ms(length)) for length in (12, 33)] == [991, 1810]
    assert REGIONS["US915"].channel_list(2).hex() == "00ff0000000000000200000000000001"
    assert REGIONS["EU868"].channel_list(None).hex() == "184f84e85684b85e84886684586e8400"
    assert mac.link_adr(0, 0, 2, 0).hex() == "0300020071030000ff01"


KEY = st.binary(min_size=16, max_size=16)


@given(KEY, KEY, st.integers(0, 2**32 - 1), st.integers(1, 223), st.binary(max_size=200), st.data())
def test_the_simulator_and_the_server_agree_and_any_changed_bit_shows(network, application, counter, port, data, draw):
    session = Session(b"\1\2\3\4", network, application)
    phy = bytearray(session.uplink(counter, port, data))
    frame = frames.parse(bytes(phy))
    assert crypto.is_authentic(frame, network, counter)
    assert crypto.decrypt(frame, network, application, counter) == data
    answer = crypto.downlink((network, application), frames.DOWN, frame.address, 0, counter, b"", port, data)
    assert session.downlink(answer, counter).payload == data
    phy[draw.draw(st.integers(0, len(phy) - 1))] ^= 1 << draw.draw(st.integers(0, 7))
    forged = frames.parse(bytes(phy))
    assert not (isinstance(forged, frames.DataFrame) and crypto.is_authentic(forged, network, counter))


ANY_JSON = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=9), st.lists)


@given(st.dictionaries(st.sampled_from(["tmst", "freq", "stat", "datr", "rssi", "lsnr", "rsig"]), ANY_JSON))
def test_any_rxpk_is_read_or_refused(fields):
    with suppress(ValueError):
        assert len(semtech.packets(semtech.parse(push_data(bytes(12), **fields)))) == 1


SCRAPS = [
    b"\r\n",
    b"+RCV=1,",
    b"4,",
    b"ab",
    b",-9,1",
    b'+TEST: RX "',
    b'"',
    b"radio_rx ",
    b"Data: (HEX:) ",
    b"Rssi= -3",
]


@given(st.sampled_from(list(DIALECTS)), st.lists(st.sampled_from(SCRAPS) | st.binary(max_size=3), max_size=30))
def test_modem_events_do_not_depend_on_how_bytes_arrive(dialect, pieces):
    assert read(dialect, pieces) == read(dialect, [b"".join(pieces)])
