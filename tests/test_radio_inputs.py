"""The real daemon, on real sockets and ptys."""

import json
import os
import socket
import subprocess
import sys
from itertools import islice
from pathlib import Path
from random import Random
from threading import Event

import pytest

from firmware_sim.fleet import Fleet
from firmware_sim.lorawan import Label
from firmware_sim.modems import MODELS, Modem
from firmware_sim.wires import Pty
from tests.harness import FREEZER, STRANGER, free_port, payload, wait_for
from tests.radio import LABEL, concentrator, frame, pull_data, push_data, txpk, udp_client, write_table


def start(site):
    port = free_port()
    write_table(site)
    site.configure(concentrator(port=port))
    site.start()
    wait_for(lambda: "no packet forwarder has called" in site.run("status").stdout)
    return port


def counts(site):
    return site.json("status")["inputs"][0]["messages"]


def test_a_sensor_made_of_lora_packet_joins_sends_and_reads_the_ack(site):
    port = start(site)
    site.run("devices", "interval", "freezer", "10min")
    command = ["node", Path(__file__).with_name("lora_packet_sensor.js"), str(port), FREEZER, LABEL.app_key.hex()]
    modules = {"NODE_PATH": str(Path(sys.prefix, "node_modules"))}
    found = json.loads(subprocess.check_output([*command, payload(-18.5)], env=os.environ | modules, timeout=60))
    assert found == {"accept_signed": True, "answer_signed": True, "ack": True, "command": "01000258"}
    assert site.values() == [-18.5]
    assert LABEL.app_key.hex() not in site.logged().lower()


@pytest.mark.parametrize("version", [1, 2])
def test_kill_9_at_the_moment_of_an_answer_loses_no_reading_and_reuses_no_counter(site, exits, version):
    port, counters = start(site), []
    for counter in (1, 2):
        up, down = udp_client(port, exits), udp_client(port, exits)
        down.send(pull_data(version=version))
        assert down.recv(999) == bytes([version, 3, 4, 4])
        up.send(push_data(frame(counter, confirmed=True), version=version))
        answer = down.recv(999)
        site.kill()
        assert (up.recv(999), answer[0]) == (bytes([version, 1, 2, 1]), version)
        counters.append(LABEL.abp.downlink(txpk(answer)["phy"], 0).f_cnt)
        if counter == 1:
            downs = site.logged().count("no packet forwarder")
            site.start()
            wait_for(lambda downs=downs: site.logged().count("no packet forwarder") > downs)
    assert (counters, site.values()) == ([0, 1], [1, 2])


def test_bad_datagrams_and_neighbours_are_counted_and_stop_nothing(site, exits):
    client, random = udp_client(start(site), exits), Random(1)
    head = push_data(b"")[:12]
    bad = [
        b"",
        b"\3" * 20,
        head + b"[]",
        head + b'{"rxpk":[7]}',
        head + b'{"a":' + b"[" * 60_000,
        random.randbytes(999),
    ]
    for datagram in (*bad, push_data(frame(1), stat=-1), push_data(frame(1, session=Label(STRANGER).abp))):
        client.send(datagram)
    client.send(push_data(frame(2)))
    wait_for(lambda: counts(site) == {"noise": 7, "foreign": 1, "stored": 1})
    assert (site.values(), site.reasons()) == ([2], [])
    site.wait_until("inputs", "up")


def test_a_port_that_is_taken_is_named_and_tried_again(site):
    with socket.socket(type=socket.SOCK_DGRAM) as other:
        other.bind(("127.0.0.1", 0))
        site.configure(concentrator(port=other.getsockname()[1]))
        site.start()
        wait_for(lambda: "already in use" in site.run("status").stdout)
    wait_for(lambda: "no packet forwarder" in site.run("status").stdout)


def modem_input(dialect, port="modem"):
    return f'[[input]]\ntype = "serial"\nport = "{port}"\ndialect = "{dialect}"\nfrequency = 903.9\nsf = 9\n'


def test_each_modem_is_set_up_and_heard_and_set_up_again_after_it_restarts(site, exits):
    fleet = Fleet.campus(len(MODELS), loss=0, repeats=0)
    fleet.write_table(site.table, keys=True)
    site.configure("".join(modem_input(model, port=model) for model in MODELS))
    modems = {model: exits.enter_context(Modem(site.folder / model, model, 903.9, 9)) for model in MODELS}
    site.start()
    sent = []
    for (model, modem), sensor in zip(modems.items(), fleet.sensors, strict=True):
        for each in islice(sensor.frames(1200), 3):
            if each.f_cnt == 2 and model in ("rak3172", "rn2483", "reyax"):
                modem.restart()
            wait_for(modem.listening.is_set)
            modem.send(each, "", Event())
            sent.append(each.measured["temperature"])
            wait_for(lambda: site.values() == sent)
    assert {each["state"] for each in site.json("status")["inputs"]} == {"up"}
    assert sum(each["rssi"] is not None for each in site.json("devices", "list")) == 4


def test_a_modem_of_another_dialect_or_a_silent_one_is_reported(site):
    site.configure(modem_input("reyax", "silent") + modem_input("la66", "other"))
    with Pty(site.folder / "silent"), Modem(site.folder / "other", "rak3172"):
        site.start()
        wait_for(lambda: all(words in site.run("status").stdout for words in ("does not answer", "refused AT+FRE")))


def test_bare_hex_on_a_serial_line(site):
    write_table(site)
    site.configure('[[input]]\ntype = "serial"\nport = "bridge"\n')
    with Pty(site.folder / "bridge") as bridge:
        site.start().wait_until("inputs", "up")
        heard = (frame(1), frame(1, session=Label(STRANGER).abp), b"\xff" * 16)
        bridge.write(b"ready\r\n" + b"".join(phy.hex().encode() + b"\r\n" for phy in heard))
        wait_for(lambda: counts(site) == {"stored": 1, "foreign": 1, "noise": 2})
    assert (site.values(), site.reasons()) == ([1], [])


def test_the_simulators_forwarder_reaches_the_daemon(site):
    simulator = [Path(sys.executable).with_name("rimegate-sim"), "--devices", "2", "--loss", "0", "--speed", "600"]
    subprocess.run([*simulator, "--write-table", site.table], check=True)
    site.configure(concentrator("EU868", port := free_port()))
    site.start()
    with subprocess.Popen([*simulator, "--forwarder", f"127.0.0.1:{port}", "--region", "EU868", "--abp"]) as forwarder:
        try:
            wait_for(lambda: [each["state"] for each in site.json("devices", "list")] == ["healthy"] * 2)
        finally:
            forwarder.terminate()
    assert forwarder.returncode == 0


def test_cryptography_is_loaded_only_for_raw_frames():
    code = "import sys, gateway.daemon, gateway.status, gateway.inputs.serial; sys.exit('cryptography' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
