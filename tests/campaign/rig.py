"""One site with every input, three upstreams, rules and secrets, and the daemon that runs on it."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from random import Random
from threading import Event

from firmware_sim.fleet import Fleet
from firmware_sim.lorawan import Label
from gateway.web.routes import ROUTES
from tests.campaign.servers import Broker, Sink
from tests.campaign.sources import SOURCES
from tests.harness import Site, free_port, wait_for

PATIENCE_S = 180
_CONFIG = """
site = "campaign"
devices = {{ file = "devices.csv", link_readings = ["f_counter"] }}
web = {{ listen = "127.0.0.1:{rig.web_port}", query_timeout = "{query_timeout}s" }}
heartbeat = {{ url = "http://{sink}/ping/{heartbeat}", every = "10s" }}
notify = [{{ url = "json://{sink}/notify/{notify}", severity = "critical" }}]
filter = [{{ type = "ewma", sensor = "probe_temperature", output = "smooth", alpha = 0.3 }}]
trigger = [
  {{ name = "warm", sensor = "probe_temperature", above = -18, release = -20, severity = "warning" }},
  {{ name = "drifting", sensor = "smooth", above = -18.5, release = -19.5, severity = "warning" }},
  {{ name = "lasting", devices = {{ name = {dated} }}, sensor = "smooth", above = -19.5, for = "30min" }},
]
input = [
  {{ type = "mqtt", url = "{rig.feed.line.url}", username = "gateway", password = "{feed}", topics = {topics} }},
  {{ type = "serial", port = "bridge", baud = {baud} }},
  {{ type = "concentrator", listen = "127.0.0.1:{rig.radio_port}", region = "US915", backfill = false, power = {dbm} }},
  {{ type = "csv", file = "logs/logger*.csv", name = "logger", device = "csv", sampling = "{sampling}s" }},
]
upstream = [
  {{ type = "mqtt", url = "{rig.cloud.line.url}", username = "gateway", password = "{cloud}", batch = {batch} }},
  {{ type = "http", url = "http://{sink}/in/{{log}}", token = "{http}", batch = {posted} }},
  {{ type = "file", path = "out/readings.jsonl" }},
]
"""
SETTINGS = {  # a change of one makes a reload stop a part and start it again
    "query_timeout": (30, 31),
    "topics": (["up/#"], ["up/#", "more/#"]),
    "baud": (115200, 57600),
    "dbm": (20, 19),
    "sampling": (0.2, 0.3),
    "batch": (250, 7),
    "posted": (1000, 100),
}


def fleet_of(seed):
    """A freezer for each source, since defrosts keep the rules busy."""
    sensors = Fleet.campus(2 * len(SOURCES), seed).sensors[::2]
    for sensor, name in zip(sensors, SOURCES, strict=True):
        sensor.name = name
    return Fleet(sensors, seed)


class Rig:
    def __init__(self, folder, exits, seed, frames=None, env=None):
        """`frames` has what each source is to send. Without it, they go on until they are stopped."""
        folder.mkdir()
        self.folder, self.exits, self._env, self.over = folder, exits, env or {}, Event()
        self.site, self.said, fleet, random = Site(folder, exits), [], fleet_of(seed), Random(seed)
        self.secrets = {
            name: random.randbytes(12).hex() for name in ("outsider", "feed", "cloud", "http", "notify", "heartbeat")
        }
        self.feed, self.cloud = (
            Broker(folder / name, exits, {"gateway": self.secrets[name], "outsider": self.secrets["outsider"]})
            for name in ("feed", "cloud")
        )
        self.consumed, self.sink = self.cloud.consume(), Sink(exits)
        self.web_port, self.radio_port = free_port(), free_port()
        self.sources = {
            each.name: SOURCES[each.name](self, each, frames[each.name] if frames else each.frames(fleet.interval_s))
            for each in fleet.sensors
        }
        fleet.write_table(self.site.table, keys=True)
        for sensor in fleet.sensors:
            keys = Label(sensor.dev_eui).columns()
            self.secrets |= {f"{name} of {sensor.name}": key for name, key in keys.items() if name != "devaddr"}
        (folder / "out").mkdir()
        self.settings = {key: values[0] for key, values in SETTINGS.items()}
        self.configure()
        (folder / "commands.toml").write_text(self.site.config.read_text())  # which no fault mistypes
        for role in ("ingest", "operator"):
            self.secrets[role] = self.site.run("token", "create", role, "--role", role).stdout.strip()
        exits.callback(self.over.set)

    def configure(self, more=""):
        dated = [name for name, kind in SOURCES.items() if kind.is_dated]
        sink = f"127.0.0.1:{self.sink.server_port}"
        self.site.config.write_text(
            _CONFIG.format(rig=self, sink=sink, dated=dated, **self.settings | self.secrets) + more
        )

    def spawn(self, under=()):
        command = [*under, sys.executable, "-m", "gateway", "-c", self.site.config, "run"]
        with self.site.log.open("ab") as log:
            self._log_from = log.tell()
            self.daemon = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | self._env)
        self.exits.enter_context(self.daemon)
        self.exits.callback(self.daemon.kill)

    def start(self, under=()):
        self.spawn(under)
        wait_for(lambda: "] running " in self.logged(), PATIENCE_S)

    def logged(self):
        """By this run of the daemon, which must not have ended by itself."""
        with self.site.log.open() as log:
            log.seek(self._log_from)
            text = log.read()
        assert self.daemon.poll() is None, f"the daemon ended by itself:\n{text[-3000:]}"
        return text

    def end(self, signal):
        self.logged()
        self.daemon.send_signal(signal)
        return self.daemon.wait(PATIENCE_S)

    def command(self, *arguments, stdin=""):
        command = [sys.executable, "-m", "gateway", "-c", self.folder / "commands.toml", *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, f"{arguments}: {done.stderr}"
        self.said += [done.stdout, done.stderr]
        return done.stdout

    def ask(self, method, path, body=None):
        with closing(HTTPConnection("127.0.0.1", self.web_port, timeout=30)) as connection:
            token = self.secrets["ingest" if body else "operator"]
            connection.request(method, path, body, {"Authorization": f"Bearer {token}"})
            reply = connection.getresponse()
            self.said.append(f"{reply.headers}{reply.read().decode(errors='replace')}")
            return reply.status

    def status(self):
        return self.site.json("status")

    def wait_until_listening(self):
        """A broker queues nothing before the first subscription."""

        def is_listening():
            self.sources["confirmed"].call()
            return self.logged().count("input is up") >= 4 and "web is up" in self.logged()

        wait_for(is_listening, PATIENCE_S)

    @contextmanager
    def playing(self, pause_s):
        """Without a pause, each source sends all that it has."""
        stop = Event()
        with ThreadPoolExecutor(len(self.sources)) as pool:
            plays = [pool.submit(source.play, pause_s, stop) for source in self.sources.values()]
            try:
                yield
                if pause_s:
                    stop.set()
                for play in plays:
                    play.result(PATIENCE_S)
            except BaseException:
                stop.set()
                self.over.set()
                raise

    def delivered(self, log):
        """What each upstream's far end holds."""
        stem = "readings.jsonl" if log == "readings" else f"readings.{log}.jsonl"
        lines = [line for file in (self.folder / "out").glob(f"{stem}*") for line in file.read_text().splitlines()]
        batches = {"mqtt": list(self.consumed), "http": list(self.sink.accepted)}
        return {"file": [json.loads(line) for line in lines]} | {
            name: [item for where, body in each if where.endswith(f"/{log}") for item in json.loads(body)]
            for name, each in batches.items()
        }

    def show_everything(self):
        """Has the commands and routes that tell something tell it."""
        for route in ROUTES:
            if route.method == "GET":
                self.ask("GET", re.sub(r"{.*?}", "confirmed", route.path))
        for words in ("check", "status", "devices list", "devices show confirmed", "dead-letters list --json"):
            self.said.append(self.site.run(*words.split()).output)
        self.said += [self.site.run("export", "--format", each).output for each in ("jsonl", "csv")]

    def everything_told(self):
        files = [self.site.log, *(self.folder / "out").iterdir()]
        sent = [f"{topic} {body}" for topic, body in self.consumed] + [str(body) for _, body in self.sink.accepted]
        return "\n".join([*self.said, *sent, *(file.read_text() for file in files)])
