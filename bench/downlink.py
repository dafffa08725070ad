"""How soon a downlink leaves after its uplink: the real daemon, UDP on loopback, every uplink confirmed.

python bench/downlink.py [--rate 100] [--seconds 20] [--devices 400] [--forwarders 2]
"""

import argparse
import json
import select
import socket
import subprocess
import sys
import time
from base64 import b64decode, b64encode
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from firmware_sim.fleet import Fleet
from firmware_sim.lorawan import Label

GOAL_MS = 400
CONFIG = '[devices]\nfile = "devices.csv"\n[[input]]\ntype = "concentrator"\nregion = "US915"\nlisten = "127.0.0.1:{}"'


def datagram(kind, forwarder, body=b""):
    return bytes([2, 0, 0, kind]) + forwarder.to_bytes(8) + body


def uplinks(fleet, count):
    """Each with its session. A frame's number is also its tmst, which its answer gives back."""
    for number in range(count):
        counter, index = divmod(number, len(fleet.sensors))
        sensor = fleet.sensors[index]
        session = Label(sensor.dev_eui).abp
        phy = session.uplink(counter, 2, sensor.measure(counter * 1200, counter).payload, 0x80, confirmed=True)
        radio = {"tmst": number, "freq": 904.1, "stat": 1, "datr": "SF7BW125", "rssi": -90, "lsnr": 5}
        yield session, json.dumps({"rxpk": [radio | {"data": b64encode(phy).decode()}]}).encode()


def call_until_answered(client, forwarder):
    for _ in range(300):
        try:
            client.send(datagram(2, forwarder))
            return client.recv(999)
        except (ConnectionError, TimeoutError):
            time.sleep(0.1)
    sys.exit("the daemon does not answer")


def measure(clients, frames, rate):
    sent, latencies, began = [], [], time.perf_counter()
    while len(latencies) < len(frames) and time.perf_counter() < began + len(frames) / rate + 3:
        wait_s = began + len(sent) / rate - time.perf_counter() if len(sent) < len(frames) else 0.1
        if wait_s <= 0:
            sent.append(time.perf_counter())
            for forwarder, client in enumerate(clients):
                client.send(datagram(0, forwarder, frames[len(sent) - 1][1]))
        for client in select.select(clients, [], [], max(0, wait_s))[0]:
            answer, now = client.recv(999), time.perf_counter()
            if answer[3] == 3:
                txpk = json.loads(answer[4:])["txpk"]
                number = txpk["tmst"] % 1_000_000
                assert frames[number][0].downlink(b64decode(txpk["data"]), 0).ack
                latencies.append(1000 * (now - sent[number]))
    return sorted(latencies) + [float("inf")] * (len(frames) - len(latencies))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in (("--rate", 100), ("--seconds", 20), ("--devices", 400), ("--forwarders", 2)):
        parser.add_argument(option, type=int, default=default)
    options = parser.parse_args()
    fleet = Fleet.campus(options.devices)
    frames = list(uplinks(fleet, options.rate * options.seconds))
    with ExitStack() as exits:
        folder = Path(exits.enter_context(TemporaryDirectory()))
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            address = probe.getsockname()
        fleet.write_table(folder / "devices.csv", keys=True)
        (folder / "rimegate.toml").write_text(CONFIG.format(address[1]))
        command = [sys.executable, "-m", "gateway", "-c", folder / "rimegate.toml", "run"]
        exits.callback(exits.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).terminate)
        clients = [exits.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(options.forwarders)]
        for forwarder, client in enumerate(clients):
            client.connect(address)
            client.settimeout(1)
            call_until_answered(client, forwarder)
        latencies = measure(clients, frames, options.rate)
    median, p99 = (latencies[int(share * len(latencies))] for share in (0.5, 0.99))
    print(
        f"{len(frames)} uplinks at {options.rate}/s through {options.forwarders} forwarder(s): median {median:.1f} ms,"
        f" 99th percentile {p99:.1f} ms, worst {latencies[-1]:.1f} ms, {latencies.count(float('inf'))} unanswered"
    )
    sys.exit(p99 > GOAL_MS)


if __name__ == "__main__":
    main()
