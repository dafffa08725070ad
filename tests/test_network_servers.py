"""Joining a network server that is there already: its formats, its webhook, and downlinks through it."""

import json
import sqlite3
import struct
import subprocess
from base64 import b64decode, b64encode
from contextlib import closing
from time import time_ns

import pytest

from gateway.envelopes import identify
from tests.far_ends import BIN
from tests.harness import FREEZER, FRIDGE, MINUTE, NOON, STRANGER, TABLE, iso, mqtt_input, payload, uplink, wait_for
from tests.web import Server, bearer

HEX, BASE64, TIME = payload(), b64encode(bytes.fromhex(payload())).decode(), iso(NOON)
SECRET = "0F1E2D3C4B5A69788796A5B4C3D2E1F0"
UPLINKS = {
    "chirpstack3": {"devEUI": b64encode(bytes.fromhex(FREEZER)).decode(), "fPort": 2, "fCnt": 9, "data": BASE64,
                    "rxInfo": [{"rssi": -99, "time": None}, {"rssi": -80, "loRaSNR": 7, "time": TIME}]},
    "helium": {"dev_eui": FREEZER, "port": 2, "fcnt": 9, "payload": BASE64, "reported_at": NOON,
               "hotspots": [{"rssi": -80, "snr": 7}], "downlink_url": f"https://example.org/{SECRET}"},
    "loriot": {"cmd": "rx", "EUI": FREEZER, "port": 2, "fcnt": 9, "data": HEX, "ts": NOON, "rssi": -80, "snr": 7},
    "aws": {"PayloadData": BASE64, "WirelessMetadata": {"LoRaWAN": {
        "DevEui": FREEZER.lower(), "Fport": 2, "FCnt": 9, "Timestamp": TIME, "Gateways": [{"Rssi": -80, "Snr": 7}]}}},
    "thingpark": {"DevEUI_uplink": {"DevEUI": FREEZER, "FPort": "2", "FCntUp": "9", "payload_hex": HEX,
                                    "Time": "2026-03-01T13:00:00+01:00", "LrrRSSI": "-80.0", "LrrSNR": "7.0"}},
    "everynet": {"type": "uplink", "meta": {"device": FREEZER.lower()}, "params": {
        "port": 2, "counter_up": 9, "payload": BASE64, "rx_time": NOON / 1000,
        "radio": {"hardware": {"rssi": -80, "snr": 7}}}},
}  # fmt: skip
EVENTS = [
    {"devEUI": FREEZER, "acknowledged": True, "fCnt": 3},
    {"type": "join", "dev_eui": FREEZER, "app_eui": FREEZER, "hotspots": []},
    {"cmd": "txd", "EUI": FREEZER},
    {"DevEUI_downlink_Sent": {"DevEUI": FREEZER}},
    {"type": "downlink", "meta": {"device": FREEZER}, "params": {"port": 2, "payload": BASE64}},
]
CIPHERTEXTS = [
    {"cmd": "rx", "EUI": FREEZER, "port": 2, "encdata": HEX},
    {"type": "uplink", "meta": {"device": FREEZER}, "params": {"port": 2, "encrypted_payload": BASE64}},
    {"DevEUI_uplink": {"DevEUI": FREEZER, "FPort": 2, "payload_hex": HEX, "AppSKey": SECRET}},
    {"deviceInfo": {"devEui": FREEZER}, "fPort": 2, "data": BASE64,
     "joinServerContext": {"appSKey": {"kekLabel": "a", "aesKey": SECRET}}},
    {"end_device_ids": {"dev_eui": FREEZER},
     "uplink_message": {"f_port": 2, "frm_payload": BASE64, "app_s_key": {"encrypted_key": SECRET}}},
]  # fmt: skip


@pytest.mark.parametrize("server", UPLINKS)
def test_each_servers_uplink(server):
    got = identify(json.dumps(UPLINKS[server]).encode())
    assert (got.deviceid, got.port, got.counter, got.payload.hex()) == (FREEZER, 2, 9, HEX)
    assert (got.time, got.rssi, got.snr) == (NOON, -80, 7)


def test_seconds_where_milliseconds_are_usual():
    assert identify(json.dumps(UPLINKS["loriot"] | {"ts": NOON // 1000}).encode()).time == NOON


def test_other_events_are_no_readings_and_no_errors(site):
    assert f"{len(EVENTS)} ignored" in site.ingest(*map(json.dumps, EVENTS))


@pytest.mark.parametrize("message", CIPHERTEXTS)
def test_ciphertext_is_a_dead_letter_and_no_sign_of_life(site, message):
    site.open().take(json.dumps(message))
    assert site.intake.replay(lambda _: True) == {"rejected": 1}
    assert (site.readings(), site.reasons(), site.store.links.get(FREEZER).heard) == ([], ["encrypted"], None)
    assert SECRET not in site.run("dead-letters", "list", "--json").stdout


def test_keys_and_secret_urls_are_not_kept(site):
    site.run("devices", "set", "freezer", "active=0")
    thingpark = {"DevEUI_uplink": UPLINKS["thingpark"]["DevEUI_uplink"] | {"AppSKey": SECRET}}
    site.ingest(json.dumps(UPLINKS["helium"]), json.dumps(thingpark))
    assert site.reasons() == ["inactive", "encrypted"]
    assert SECRET not in site.run("dead-letters", "list", "--json").stdout


def test_the_webhook_answers_only_once_the_message_is_stored(site):
    server = Server(site)
    hook = bearer(server.token("hook", "--role", "ingest"))
    with closing(sqlite3.connect(site.folder / "rimegate.db")) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        assert server.ask("POST", "/api/uplinks", hook, json=UPLINKS["aws"]).status_code == 503
    assert server.ask("POST", "/api/uplinks?event=up", hook, json=list(UPLINKS.values())).json() == {
        "stored": 1,
        "repeat": 5,
    }
    site.kill()
    assert site.values() == [3.39]


def test_the_webhook_refuses_what_it_should(site):
    server = Server(site)
    cafe = bearer(server.token("cafe", "--role", "ingest", "--source", "cafe"))
    asked = [
        ("", uplink(FRIDGE)),
        ("", uplink()),
        ("", "hello"),
        ("?event=join", "x"),
        ("", "x" * 2**21),
        ("", "x\n" * 2000),
    ]
    statuses = [server.ask("POST", f"/api/uplinks{query}", cafe, data=body).status_code for query, body in asked]
    assert statuses == [200, 403, 400, 200, 413, 413]
    assert {each["name"] for each in site.readings()} == {"fridge"}


def test_metrics_pass_promtool(site):
    server = Server(site, '[[upstream]]\ntype = "file"\nname = "a \\"b\\""\npath = "rimegate.toml/out"')
    site.ingest(uplink(), "hello")
    text = server.get("/metrics").text
    subprocess.run([BIN / "promtool", "check", "metrics"], input=text, text=True, check=True)
    assert 'rimegate_messages_total{input="ingest",outcome="stored"} 1.0' in text
    assert 'rimegate_upstream_backlog{log="readings",upstream="a \\"b\\""} 3.0' in text
    assert server.get("/metrics", bearer(server.token("cafe", "--source", "cafe"))).status_code == 403


class ThingsStack:
    up, down = "v3/cold@ttn/devices/walk-in/up", "v3/cold@ttn/devices/walk-in/down/push"

    def wrap(self, counter, time, data):
        uplink = {"f_port": 2, "f_cnt": counter, "frm_payload": data, "received_at": iso(time)}
        return {"end_device_ids": {"dev_eui": FREEZER}, "uplink_message": uplink}

    def unwrap(self, body):
        [downlink] = body["downlinks"]
        return downlink["f_port"], b64decode(downlink["frm_payload"])


class ChirpStack:
    up, down = (f"application/4e-1/device/{FREEZER.lower()}/{end}" for end in ("event/up", "command/down"))

    def wrap(self, counter, time, data):
        return {"deviceInfo": {"devEui": FREEZER}, "fPort": 2, "fCnt": counter, "data": data, "time": iso(time)}

    def unwrap(self, body):
        assert body["devEui"] == FREEZER.lower()
        return body["fPort"], b64decode(body["data"])


class Network:
    def __init__(self, site, broker, kind, settings=""):
        self.site, self.broker, self.kind, self.listener = site, broker, kind(), broker.listen()
        site.open()  # so that the device has been watched since noon
        site.configure(mqtt_input(broker.url, settings).replace("up/#", "#"))
        site.start().wait_until("inputs", "up")

    def send(self, counter, minutes, hex_=None):
        stored = self.site.json("status")["readings"]
        data = b64encode(bytes.fromhex(hex_ or payload(minutes / 10))).decode()
        self.broker.publish(json.dumps(self.kind.wrap(counter, NOON + minutes * MINUTE, data)), topic=self.kind.up)
        wait_for(lambda: self.site.json("status")["readings"] > stored)

    def downlinks(self):
        return [
            self.kind.unwrap(json.loads(body))
            for topic, body in list(self.listener.messages)
            if topic == self.kind.down
        ]


@pytest.mark.parametrize("kind", [ThingsStack, ChirpStack])
def test_commands_go_through_the_server_and_back_fill_waits_to_be_asked_for(site, broker, kind):
    network = Network(site, broker, kind)
    site.run("devices", "interval", "freezer", "15min")
    for counter in (1, 2, 6):
        network.send(counter, 20 * counter)
    site.run("devices", "send", "freezer", "2601")
    wait_for(lambda: len(network.downlinks()) >= 2)
    assert network.downlinks() == [(1, bytes.fromhex("01000384")), (1, bytes.fromhex("2601"))]
    assert site.reasons() == []


@pytest.mark.parametrize("kind", [ThingsStack, ChirpStack])
def test_a_gap_is_asked_for_once_and_refilled(site, broker, kind):
    network = Network(site, broker, kind, "backfill = true")
    for counter in (1, 2, 5):
        network.send(counter, 20 * counter)
    [(_, request)] = wait_for(network.downlinks)
    code, start, end, _ = struct.unpack(">BIIB", request)
    logged = [minutes for minutes in range(20, 121, 20) if start <= NOON // 1000 + 60 * minutes <= end]
    assert (code, {60, 80} <= set(logged)) == (0x31, True)
    network.send(6, 120)
    records = (struct.pack(">HhHBI", 0x7FFF, 10 * each, 690, 0x41, NOON // 1000 + 60 * each) for each in logged)
    network.send(7, 121, b"".join(records).hex())
    network.send(8, 140)
    site.run("devices", "send", "freezer", "2601")
    wait_for(lambda: len(network.downlinks()) >= 2)
    assert network.downlinks()[1:] == [(1, bytes.fromhex("2601"))]
    assert site.values() == [2, 4, 6, 8, 10, 12, 14]


def test_a_new_box_that_takes_over_a_topic_gets_its_commands(site, broker):
    network = Network(site, broker, ThingsStack)
    network.send(1, 20)
    site.table.write_text(TABLE.replace(FREEZER, STRANGER))
    wait_for(lambda: (site.store.database.refresh(), site.store.devices.holding(STRANGER))[1])  # no command applies it
    message = json.dumps(network.kind.wrap(1, time_ns() // 10**6, BASE64)).replace(FREEZER, STRANGER)
    broker.publish(message, topic=network.kind.up)
    wait_for(lambda: len(site.values()) == 2)
    site.run("devices", "send", "freezer", "2601")
    assert wait_for(network.downlinks) == [(1, bytes.fromhex("2601"))]


def test_a_broker_that_forbids_commands_still_feeds_us(site, new_broker):
    (site.folder / "acl").write_text(f"topic read #\ntopic readwrite {ChirpStack.up}\n")
    network = Network(site, new_broker(f"allow_anonymous true\nacl_file {site.folder}/acl").start(), ChirpStack)
    site.run("devices", "send", "freezer", "2601")
    for counter in (1, 2, 3):
        network.send(counter, 20 * counter)
    assert "input is down" not in site.logged()
