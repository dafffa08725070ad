"""What tests drive the product with: real brokers and daemons, and a site whose clock they turn by hand."""

import json
import os
import random
import shutil
import socket
import struct
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from threading import Thread

import pytest
from click.testing import CliRunner
from paho.mqtt.client import CallbackAPIVersion, Client

from gateway import config, site
from gateway.cli import main
from gateway.clock import Clock
from gateway.intake import Intake
from gateway.model import Message

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not SHARED.exists(), reason="other people's data is not at hand")

FREEZER, FRIDGE, RETIRED, STRANGER = (f"A84041000000000{n}" for n in range(1, 5))
TABLE = f"""deviceid,name,displayname,address,manufacturer,partnumber,active
{FREEZER},freezer,Walk-in freezer,Kitchen,dragino,lht65n,1
{FRIDGE},fridge,Milk fridge,Cafe,dragino,lht65,1
{RETIRED},retired,Old fridge,Store,dragino,lht65,0
"""
DEVICES = '[devices]\nfile = "devices.csv"\nlink_readings = []\n'
NOON = 1_772_366_400_000  # 2026-03-01T12:00Z
MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000


def iso(millis):
    return datetime.fromtimestamp(millis / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def payload(temperature=3.39, probe=None):
    """2.989 V and 69 %."""
    external = 0x7FFF if probe is None else round(probe * 100)
    return struct.pack(">HhHBhH", 0xCBAD, round(temperature * 100), 690, 1, external, 0x7FFF).hex()


def uplink(deviceid=FREEZER, time=NOON, counter=None, hex_=None, port=2, **data):
    """In the campus feed's format."""
    data = {"f_port": port, "payload_hex": payload() if hex_ is None else hex_, **data}
    if time is not None:
        data["rx_timestamp"] = iso(time)
    radio = {"f_counter": counter, "rssi": {"value": -101}, "snr": {"value": 4.5}}
    return json.dumps({"device_eui": deviceid, "radio": radio, "data": data})


def wait_for(condition, seconds=30):
    """The limit only ends a failing test: none passes or fails by its speed."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


_claims = deque(maxlen=100)


def free_port():
    """For TCP or UDP. Below the ports that the kernel hands out, and claimed by name, so none is taken meanwhile."""
    while True:
        port, claim = random.SystemRandom().randrange(20_000, 32_000), socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0rimegate-tests-{port}")
            socket.create_server(("127.0.0.1", port)).close()
            with socket.socket(type=socket.SOCK_DGRAM) as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        if len(_claims) == _claims.maxlen:
            _claims.popleft().close()
        _claims.append(claim)
        return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class HandClock(Clock):
    def __init__(self, now=NOON):
        self.wall, self.steady, self.is_trusted = now, 0, True
        self.asleep, self.boot_id, self.is_known = 0, "first", True

    def now(self):
        return self.wall

    def monotonic(self):
        return self.steady

    def slept(self):
        return self.asleep

    def standing(self):
        return "doubtful" if not self.is_trusted else "synchronised" if self.is_known else "unknown"

    def reboot(self, wall):
        self.wall, self.steady, self.asleep, self.boot_id = wall, 0, 0, f"after {self.boot_id}"

    def advance(self, millis):
        self.wall += millis
        self.steady += millis


class Site:
    """A folder with a config and a device table, used through commands, a daemon, or in this process."""

    def __init__(self, folder, exits):
        self.folder, self._exits = folder, exits
        self.config, self.table, self.log = folder / "rimegate.toml", folder / "devices.csv", folder / "log"
        self.clock, self.daemon, self.store = HandClock(), None, None
        self.table.write_text(TABLE)
        self.configure()

    def configure(self, sections="", devices=DEVICES):
        self.config.write_text(f'site = "test"\ntimezone = "America/New_York"\n{devices}\n{sections}')

    def run(self, *arguments, exit_code=0, stdin=None):
        arguments = ["-c", str(self.config), *map(str, arguments)]
        result = CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def ingest(self, *messages, exit_code=0):
        file = self.folder / "uplinks.jsonl"
        file.write_text("\n".join(messages))
        return self.run("ingest", file, exit_code=exit_code).stdout

    def readings(self, *options):
        return [json.loads(line) for line in self.run("export", *options).stdout.splitlines()]

    def values(self, sensor="temperature", *options):
        return [reading["value"] for reading in self.readings("--sensor", sensor, *options)]

    def reasons(self):
        return [letter["reason"] for letter in self.json("dead-letters", "list")]

    def alerts(self, rule):
        return [alert for alert in self.json("alerts", "list", "--all") if alert["rule"] == rule]

    def open(self):
        """Opens the store in this process, on the hand-turned clock. Doing it again is a restart."""
        if self.store:
            self.store.close()
        else:
            self._exits.callback(lambda: self.store.close())
        self.settings = config.load(self.config)
        self.store = site.open_store(self.settings, self.clock)
        self.intake = Intake(self.store, self.settings, self.clock)
        return self

    def take(self, *bodies, input_="feed", retained=False):
        return self.intake.take([Message(input_, body.encode(), self.clock.now(), retained) for body in bodies])

    def spawn(self, *arguments, env=None, **options):
        with self.log.open("ab") as log:
            command = [sys.executable, "-m", "gateway", "-c", self.config, *arguments]
            process = subprocess.Popen(command, stderr=log, env=os.environ | (env or {}), **options)
        self._exits.enter_context(process)
        self._exits.callback(process.kill)
        return process

    def start(self, **options):
        """Starts the daemon, and waits until it runs."""
        starts = self.logged().count("running ")
        self.daemon = self.spawn("run", **options)
        wait_for(lambda: self.logged().count("running ") > starts or self.daemon.poll() is not None)
        assert self.daemon.poll() is None, self.logged()
        return self

    def kill(self):
        self.daemon.kill()
        self.daemon.wait()

    def stop(self):
        self.daemon.terminate()
        assert self.daemon.wait(30) == 0, self.logged()

    def logged(self):
        return self.log.read_text() if self.log.exists() else ""

    def wait_until(self, heading, state, name=None):
        """For one of `status`'s inputs or upstreams."""

        def found():
            parts = self.json("status")[heading]
            return next((each for each in parts if each["state"] == state and name in (None, each["name"])), None)

        return wait_for(found)


class Mosquitto:
    def __init__(self, folder, exits, settings="allow_anonymous true"):
        self.folder, self._exits, self.port = folder, exits, free_port()
        self.url, self.settings = f"mqtt://127.0.0.1:{self.port}", settings
        folder.mkdir()

    def start(self):
        conf = self.folder / "mosquitto.conf"
        as_this_user = "user root\n" * (os.geteuid() == 0)
        conf.write_text(f"{as_this_user}max_queued_messages 0\nlistener {self.port} 127.0.0.1\n{self.settings}\n")
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        self.process = self._exits.enter_context(subprocess.Popen([program, "-c", conf], stderr=subprocess.DEVNULL))
        self._exits.callback(self.process.kill)
        wait_for(lambda: is_listening(self.port))
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def client(self, prepare=None):
        client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        if prepare:
            prepare(client)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self._exits.callback(client.disconnect)
        wait_for(client.is_connected)
        return client

    def publish(self, *messages, topic="up/1", qos=1, retain=False, prepare=None):
        client = self.client(prepare)
        for info in [client.publish(topic, message, qos, retain) for message in messages]:
            info.wait_for_publish(30)
        client.disconnect()

    def listen(self, prepare=None):
        return Listener(self.client(prepare))


class Listener:
    def __init__(self, client):
        self.messages, granted = [], []
        client.on_message = lambda _client, _data, message: self.messages.append((message.topic, message.payload))
        client.on_subscribe = lambda *_: granted.append(True)
        client.subscribe("#", 1)
        wait_for(lambda: granted)

    def items(self, log="readings"):
        return [item for topic, body in list(self.messages) if topic.endswith(f"/{log}") for item in json.loads(body)]


class Relay:
    """Stands between the daemon and a broker. It can be shut, or swallow everything while staying connected."""

    def __init__(self, port, exits):
        self.is_open, self.is_silent, self.swallowed = True, False, 0
        self._target, self._server = port, exits.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while near := self._server.accept()[0]:
                if not self.is_open:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self._target))
                for ends in ((near, far), (far, near)):
                    Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if self.is_silent:
                    self.swallowed += len(data)
                else:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        source.close()


def mqtt_input(url, extra=""):
    return f'[[input]]\ntype = "mqtt"\nname = "feed"\nurl = "{url}"\ntopics = ["up/#"]\n{extra}\n'


def mqtt_upstream(url, extra=""):
    return f'[[upstream]]\ntype = "mqtt"\nname = "cloud"\nurl = "{url}"\n{extra}\n'
