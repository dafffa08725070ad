"""The far end of each kind of upstream. Each has a `config`, can be made unreachable, and tells what it `holds`."""

import json
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from tests.harness import Relay, free_port, is_listening, iso, mqtt_upstream, wait_for

BIN = Path(sys.executable).parent


def identities(readings):
    return sorted((each["site"], each["name"], each["sensor"], each["time"], each["value"]) for each in readings)


class FarEnd:
    def set_reachable(self, reachable):
        self.relay.is_open = reachable

    def holds(self):
        return identities(self.items())

    def count(self, log):
        return len(self.items(log))


class FarBroker(FarEnd):
    def __init__(self, site, new_broker, exits):
        self.broker = broker = new_broker().start()
        self.listener, self.relay = broker.listen(), Relay(broker.port, exits)
        self.config, self.items = mqtt_upstream(self.relay.url), self.listener.items


class FarFile(FarEnd):
    config = '[[upstream]]\ntype = "file"\nname = "cloud"\npath = "out/readings.jsonl"\n'

    def __init__(self, site, new_broker, exits):
        self._folder = site.folder / "out"

    def set_reachable(self, reachable):
        self._folder.unlink() if reachable else self._folder.touch()

    def items(self, log="readings"):
        file = self._folder / ("readings.jsonl" if log == "readings" else f"readings.{log}.jsonl")
        return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []


class FarHttp(FarEnd):
    """`answer` gives the status for a request's headers and items."""

    def __init__(self, site, new_broker, exits):
        self.answer, self.requests, self._accepted = lambda headers, items: 204, [], []
        self.reply, far = "", self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                items = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                far.requests.append((self.path, status := far.answer(self.headers, items)))
                far._accepted += [(self.headers["Rimegate-Log"], item) for item in items if status == 204]
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(far.reply.encode() * (status != 204))

            def log_message(self, *_):
                pass

        server = exits.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        exits.callback(server.shutdown)
        self.relay = Relay(server.server_port, exits)
        url = self.relay.url.replace("mqtt", "http") + "/in/{log}"
        self.config = f'[[upstream]]\ntype = "http"\nname = "cloud"\nurl = "{url}"\n'

    def items(self, log="readings"):
        return [item for kind, item in list(self._accepted) if kind == log]


class FarDatabase(FarEnd):
    def start(self, site, exits, command, keys=""):
        quiet = subprocess.DEVNULL
        exits.callback(exits.enter_context(subprocess.Popen(command, stdout=quiet, stderr=quiet)).kill)
        wait_for(lambda: is_listening(self.port))
        self.relay = Relay(self.port, exits)
        self.config = (
            f'[[upstream]]\ntype = "influx"\nname = "cloud"\nurl = "{self.relay.url.replace("mqtt", "http")}"\n{keys}\n'
        )

    def post(self, path, **form):
        with urlopen(Request(f"http://127.0.0.1:{self.port}{path}", urlencode(form).encode())) as reply:
            return reply.read()

    def holds(self):
        points = (each for each in self.points() if not each["sensor"].startswith("rimegate_"))
        return identities(points)

    def count(self, log):
        return sum(each["sensor"] == "rimegate_" + log[:-1].replace("-", "_") for each in self.points())


class FarInflux(FarDatabase):
    def __init__(self, site, new_broker, exits):
        self.port, folder = free_port(), site.folder / "influx"
        (site.folder / "influx.conf").write_text(
            f'reporting-enabled = false\nreporting-disabled = true\nbind-address = "127.0.0.1:{free_port()}"\n'
            f'[meta]\ndir = "{folder}/meta"\n[data]\ndir = "{folder}/data"\nwal-dir = "{folder}/wal"\n'
            f'[monitor]\nstore-enabled = false\n[http]\nbind-address = "127.0.0.1:{self.port}"\n'
        )
        self.start(site, exits, [BIN / "influxd", "-config", site.folder / "influx.conf"], 'database = "cold"')
        self.post("/query", q="CREATE DATABASE cold")

    def write(self, line):
        urlopen(f"http://127.0.0.1:{self.port}/write?db=cold", line.encode()).close()

    def points(self):
        [result] = json.loads(self.post("/query", db="cold", epoch="ms", q="SELECT * FROM /.*/ GROUP BY *"))["results"]
        for series in result.get("series", []):
            for values in series["values"]:
                row = dict(zip(series["columns"], values, strict=True))
                value = row.get("text") or row.get("value")
                yield series["tags"] | row | {"sensor": series["name"], "time": iso(row["time"]), "value": value}


class FarVictoria(FarDatabase):
    def __init__(self, site, new_broker, exits):
        self.port = free_port()
        options = [f"-httpListenAddr=127.0.0.1:{self.port}", f"-storageDataPath={site.folder}/victoria"]
        self.start(
            site, exits, [BIN / "victoria-metrics", *options, "-retentionPeriod=100y", "-dedup.minScrapeInterval=1ms"]
        )

    def points(self):
        self.post("/internal/force_flush")
        for line in self.post("/api/v1/export", **{"match[]": '{__name__=~".+_(value|id)"}', "start": 1}).splitlines():
            series = json.loads(line)
            sensor = series["metric"]["__name__"].rpartition("_")[0]
            for time, value in zip(series["timestamps"], series["values"], strict=True):
                yield series["metric"] | {"sensor": sensor, "time": iso(time), "value": value}
