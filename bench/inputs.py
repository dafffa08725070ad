"""What an uplink costs through each input, at 40 and at 10,000 devices: python -m bench.inputs [UPLINKS]

A real daemon with the sample config's triggers takes them as fast as it can. The figure is its processor time, after
each device has been heard once.
"""

import json
import os
import socket
import sys
import time
from base64 import b64encode
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

from tabulate import tabulate

from bench.downlink import call_until_answered, datagram
from firmware_sim.fleet import Fleet
from firmware_sim.formats import wrap
from firmware_sim.lorawan import Label
from tests.harness import Mosquitto, Site, free_port, is_listening, mqtt_input, wait_for
from tests.ruled import sample_triggers

HOST, INTERVAL_S = "127.0.0.1", 1200
START_S = time.time() - 30 * 86_400


def as_json(frame, format_):
    return wrap(frame, format_, START_S + frame.elapsed_s)


def mqtt(format_):
    def connect(site, exits):
        broker = Mosquitto(site.folder / "broker", exits, "allow_anonymous true\nmax_inflight_messages 1000").start()
        yield mqtt_input(broker.url)
        site.wait_until("inputs", "up")
        yield lambda frames: broker.publish(*(as_json(each, format_) for each in frames))

    return connect


def webhook(per_request):
    def connect(site, exits):
        port = free_port()
        yield f'[web]\nlisten = "{HOST}:{port}"\n'
        token = site.run("token", "create", "bench", "--role", "ingest").stdout.strip()
        wait_for(lambda: is_listening(port))

        def send(frames):
            with closing(HTTPConnection(HOST, port)) as connection:
                for at in range(0, len(frames), per_request):
                    body = "\n".join(as_json(each, "chirpstack") for each in frames[at : at + per_request])
                    connection.request("POST", "/api/uplinks", body.encode(), {"Authorization": f"Bearer {token}"})
                    connection.getresponse().read()

        yield send

    return connect


def serial(site, exits):
    near, far = os.openpty()
    yield f'[[input]]\ntype = "serial"\nport = "{os.ttyname(far)}"\n'
    site.wait_until("inputs", "up")
    yield lambda frames: [os.write(near, as_json(each, "lines").encode() + b"\n") for each in frames]


def concentrator(site, exits):
    port = free_port()
    yield f'[[input]]\ntype = "concentrator"\nregion = "US915"\nlisten = "{HOST}:{port}"\n'
    forwarder = exits.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    forwarder.connect((HOST, port))
    forwarder.settimeout(10)
    call_until_answered(forwarder, 1)

    def send(frames):
        for frame in frames:
            phy = Label(frame.dev_eui).abp.uplink(frame.f_cnt, 2, frame.payload, 0)
            radio = {"freq": 904.1, "stat": 1, "datr": "SF7BW125", "rssi": -90, "data": b64encode(phy).decode()}
            forwarder.send(datagram(0, 1, json.dumps({"rxpk": [radio]}).encode()))
            while forwarder.recv(999)[3] != 1:  # its PUSH_ACK
                pass

    yield send


INPUTS = {
    "MQTT, ChirpStack": mqtt("chirpstack"),
    "MQTT, The Things Stack": mqtt("tts"),
    "Webhook, one a request": webhook(1),
    "Webhook, 500 a request": webhook(500),
    "Serial lines": serial,
    "Concentrator, a commit each": concentrator,
}


def microseconds(connect, fleet, frames):
    with TemporaryDirectory() as folder, ExitStack() as exits:
        site = Site(Path(folder), exits)
        fleet.write_table(site.table, keys=True)
        steps = connect(site, exits)
        site.configure(next(steps) + sample_triggers(), '[devices]\nfile = "devices.csv"')
        store = site.start().open().store
        send = next(steps)

        def taken():
            store.database.refresh()
            return sum(sum(each.values()) for each in store.counts.all().values())

        spent = []
        for part in (frames[: len(fleet.sensors)], frames[len(fleet.sensors) :]):
            goal = taken() + len(part)
            send(part)
            wait_for(lambda goal=goal: taken() >= goal, 300)
            spent.append(time.clock_gettime(~site.daemon.pid << 3 | 2))
        assert store.dead_letters.head() == 0
        return round((spent[1] - spent[0]) / len(part) * 1e6)


def main(uplinks=20_000):
    columns = {}
    for devices in (40, 10_000):
        fleet = Fleet.campus(devices, seed=1, loss=0, repeats=0)
        turns = (divmod(number, devices) for number in range(devices + uplinks))
        frames = [fleet.sensors[index].measure(turn * INTERVAL_S, turn) for turn, index in turns]
        columns[f"{devices} devices"] = [microseconds(each, fleet, frames) for each in INPUTS.values()]
    print(tabulate({"µs an uplink": list(INPUTS), **columns}, "keys"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
