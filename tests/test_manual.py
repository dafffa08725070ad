"""The manual's examples, taken from its pages and run. test_docs.py loads the TOML ones."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from textwrap import dedent

import pytest

from firmware_sim.lorawan import Label
from gateway import config
from tests.harness import DAY, FREEZER, FRIDGE, HOUR, NOON, free_port, payload, uplink, wait_for
from tests.radio import Air, concentrator, frame
from tests.test_docs import FENCED, PAGES, code_spans
from tests.web import Server, history, numbers, stage

# How each shell line, or other block, begins that no test here can run.
NOT_RUN = (
    "make demo",
    "make test",
    "make campaign",
    "sudo systemd/install.sh",
    "sudoedit /etc/rimegate/",
    "sudo systemctl stop rimegate",
    "sudo systemctl start rimegate",
    "AT+NJM=0",  # typed into a sensor
    "inputs ──▶",  # a diagram
)
BIN = Path(sys.executable).parent
TEXT = {path.name: text for path, text in PAGES.items()}
EUI = "A84041F100000001"
PAGES_RUN = set()


def examples(page):
    for language, body in FENCED.findall(TEXT[page]):
        body = dedent(body)
        if language == "sh":
            body = "".join(line for line in body.splitlines(keepends=True) if not line.startswith(NOT_RUN))
        if body and language != "toml" and not body.startswith(NOT_RUN):
            yield body


def first_config(page):
    return next(body for language, body in FENCED.findall(TEXT[page]) if language == "toml")


def runs(page):
    """Gives a test the page's examples. It unpacks them all, so a new one fails it."""
    PAGES_RUN.add(page)
    return pytest.mark.parametrize("shown", [list(examples(page))], ids=[page])


def localised(example, places):
    """With the test's own servers and files in place of the manual's. It may name no others."""
    named = re.findall(r"\w+://[^/\s'\"]+|[\w.]*[a-z.][\w.]*:\d{4,5}\b|(?<=[\s=@<>])/\w[\w/]*/", example)
    assert set(named) <= set(places)
    for theirs, ours in places.items():
        example = example.replace(theirs, ours)
    return example


def names_after(page, words):
    """What the rest of that section names in code, leaving out all but the first column of a table."""
    section = TEXT[page].partition(words)[2].partition("\n#")[0]
    return set(code_spans(re.sub(r"^(\|.*?\|).*", r"\1", section, flags=re.MULTILINE)))


def last_hour():
    """Its start, for the examples that count back from now."""
    return (int(time.time() * 1000) // HOUR - 1) * HOUR


def key_sheet(site):
    keys = Label(EUI).columns()
    cells = [EUI, *(keys[each] for each in ("appkey", "devaddr", "appskey", "nwkskey"))]
    (site.folder / "keys.csv").write_text(f"DEV EUI,APP KEY,DEV ADDR,APPSKEY,NETSKEY\n{','.join(cells)}\n")


class Shell:
    """Bash in the site's folder. Its path has only our programs and curl, and any failure ends it."""

    def __init__(self, site, exits):
        self._folder, self._exits, self.places = site.folder, exits, {}
        (path := site.folder / "bin").mkdir()
        for program in (BIN / "rimegate", BIN / "rimegate-sim", Path(shutil.which("curl"))):
            (path / program.name).symlink_to(program)
        (path / ".curlrc").write_text('fail\nnoproxy = "*"\n')
        self._env = os.environ | {"PATH": str(path), "CURL_HOME": str(path), "RIMEGATE_CONFIG": str(site.config)}

    def start(self, script):
        script = localised(script, self.places).replace("sudo rimegate ", "rimegate ")
        process = subprocess.Popen(
            [shutil.which("bash"), "-euo", "pipefail", "-c", script],
            cwd=self._folder,
            env=self._env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # or a password would be asked of the terminal
        )
        self._exits.enter_context(process)
        self._exits.callback(process.kill)
        return process

    def __call__(self, script, typed=""):
        process = self.start(script)
        printed, _ = process.communicate(typed, timeout=120)
        assert process.returncode == 0, script
        return printed


@pytest.fixture
def sh(site, exits):
    return Shell(site, exits)


@pytest.fixture
def server(site, sh):
    server = Server(site)
    sh.places["http://127.0.0.1:8080"] = server.url
    return server


def test_every_example_is_run_or_listed():
    assert {page for page in TEXT if any(examples(page))} == PAGES_RUN
    lines = [line.strip() for text in TEXT.values() for _, body in FENCED.findall(text) for line in body.splitlines()]
    assert [start for start in NOT_RUN if not any(line.startswith(start) for line in lines)] == []


@runs("README.md")
def test_readme(shown, sh):
    [status] = shown
    assert "Devices: 3." in sh(status)


@runs("alerts.md")
def test_alerts(shown, capsys):
    code, output = shown
    exec(code, {})
    assert capsys.readouterr().out == output


@runs("api.md")
def test_api(shown, sh, site, server):
    curl, refusal, pipeline, result, buckets = shown
    hour = last_hour()
    server.record("freezer", numbers((hour, -19), (hour + 1, -18.2), sensor="temperature"), units={"temperature": "°C"})
    server.record("freezer", numbers((hour + HOUR, 40), sensor="humidity"))
    assert json.loads(sh(curl))[-1] == site.readings()[-1]

    mistake = server.pipe(history("freezer", source="kitchen"), stage("dimension_reduce"))
    assert mistake.json() == json.loads(refusal)

    result = json.loads(result.replace(str(NOON), str(hour)))
    assert server.ask("POST", "/api/transform/pipe", data=pipeline).json() == result
    assert json.loads(site.run("query", "-", stdin=pipeline).stdout) == result

    server.record("fridge", numbers((600_000, 30), (630_000, 50)))
    reply = server.get("/qapi/test/cafe/timeseries/x for fridge by 1min", **{"from": 600, "to": 660})
    assert reply.json() == json.loads(buckets)


@runs("client.md")
def test_client(shown, server):
    [code] = shown
    server.record("freezer", numbers((last_hour() - DAY // 2, -18), sensor="temperature"))
    url = server.url.replace("//", f"//notebook:{server.token('notebook')}@")
    exec(localised(code, {"http://notebook:TOKEN@gateway:8080": url, "/campus/": "/test/"}), names := {})
    assert names["frame"].dropna().to_dict("records") == [{"mean": -18, "warmest": -18}]


@runs("csv.md")
def test_logger_files(shown, sh, site):
    [commands] = shown
    (site.folder / "fridge.csv").write_text("Time,Temperature (°C)\n2026-03-01 12:00,4.5\n2026-03-01 12:10,4.7\n")
    assert "[[input]]" in sh(commands)
    assert site.values("temperature", "--device", "fridge") == [4.5, 4.7]


@runs("dashboard.md")
def test_dashboard(shown, sh, site, server):
    add_user, reports = shown
    sh(add_user, typed="correct horse\n" * 2)
    assert server.login("ada").status_code == 200

    site.run("devices", "set", "fridge", "name=Walk-in 2")
    site.ingest(uplink(FREEZER, NOON, hex_=payload(-18.5)), uplink(FRIDGE, last_hour(), hex_=payload(4.25)))
    sh(reports)
    assert "18.5" in (site.folder / "march.html").read_text()
    assert "4.25" in (site.folder / "walk-in.csv").read_text()


@runs("devices.md")
def test_devices(shown, sh, site):
    table, commission, swap = shown
    site.table.write_text("deviceid\n")
    key_sheet(site)
    sh(commission)
    commissioned = site.json("devices", "list")
    (site.folder / "table.csv").write_text(table)
    site.run("devices", "import", site.folder / "table.csv")
    assert site.json("devices", "list") == commissioned  # both ways make the same row

    sh(swap)
    device = site.json("devices", "show", "freezer-1")
    assert (device["partnumber"], device["fittings"][0]["until"]) == ("lht65s", "2026-03-01T14:30:00.000Z")


@runs("inputs.md")
def test_inputs(shown, sh, site, server):
    webhook, codec = shown
    (site.folder / "uplink.json").write_text(uplink())
    assert f"`{json.dumps(json.loads(sh(webhook)))}`" in TEXT["inputs.md"]
    assert site.values() == [3.39]

    site.run("devices", "set", "fridge", "name=tank")
    (site.folder / "codecs").mkdir()
    (site.folder / "codecs/ldds75.js").write_text("function Decoder(bytes) { return {distance: bytes[3]}; }")
    assert "249" in sh(codec)
    site.ingest(uplink(FRIDGE, hex_="0d0800f900"))
    assert site.values("distance") == [249]


@runs("radio.md")
def test_radio(shown, sh, site):
    forwarder, import_keys, accept_restart, downlinks = shown
    site.configure(first_config("radio.md"))  # read for its default port, and never started
    settings = json.loads(f"{{{forwarder}}}")
    addresses = {f"{settings['server_address']}:{settings[f'serv_port_{way}']}" for way in ("up", "down")}
    assert addresses == {str(config.load(site.config).inputs["concentrator"].listen)}

    key_sheet(site)
    sh(import_keys)
    site.run("devices", "set", EUI, "name=freezer-1")
    air = Air(site)
    for counter in (19264, 1):
        air.send(frame(counter, session=Label(EUI).abp))
    sh(accept_restart)
    assert site.values() == [64, 1]

    site.run("devices", "queue", "freezer-1", "--clear")
    assert "a801" in sh(downlinks)
    assert [each["payload"][:2] for each in site.json("devices", "queue", "freezer-1")] == ["01", "31", "a8"]


@runs("service.md")
def test_service(shown, site, server):
    [scrape] = shown
    (site.folder / "rimegate.jwt").write_text(server.jwt)
    places = {"/etc/prometheus/": f"{site.folder}/", "127.0.0.1:8080": f"127.0.0.1:{server.port}"}
    (file := site.folder / "prometheus.yml").write_text(localised(scrape, places))
    subprocess.run([BIN / "promtool", "check", "config", file], check=True)

    served = re.findall(r"^# TYPE rimegate_(\w+)", server.get("/metrics").text, re.MULTILINE)
    assert {*served, "process_..."} == names_after("service.md", "| `rimegate_...` | Labels |")


@runs("simulator.md")
def test_simulator(shown, sh, site):
    live, past_week = shown
    *prepare, for_ever = live.splitlines()
    sh("\n".join(prepare))
    port = free_port()
    sh.places["127.0.0.1:1700"] = f"127.0.0.1:{port}"
    site.configure(concentrator(port=port))
    site.start()
    simulator = sh.start(f"exec {for_ever}")
    heard = {"joining", "healthy"}
    wait_for(lambda: simulator.poll() or any(each["state"] in heard for each in site.json("devices", "list")))
    simulator.terminate()
    assert simulator.wait() == 0
    site.stop()

    for file in site.folder.glob("rimegate.db*"):
        file.unlink()
    site.configure(first_config("alerts.md"))
    assert re.search(r"freezer-warm +freezer-1 ", sh(past_week))


@runs("storage.md")
def test_storage(shown, sh, site):
    backup, restore = shown
    sh.places["/mnt/usb/"] = f"{site.folder}/"
    site.ingest(uplink())
    sh(backup)
    site.ingest(uplink(time=NOON + HOUR))
    sh(restore)
    assert site.values() == [3.39]


@runs("upstreams.md")
def test_upstreams(shown, site, exits):
    reading, point = shown
    posted = []

    class Influx(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.extend(self.rfile.read(int(self.headers["Content-Length"])).decode().splitlines(keepends=True))
            self.send_response(204)
            self.end_headers()

    influx = exits.enter_context(HTTPServer(("127.0.0.1", 0), Influx))
    influx.timeout = 0.05
    site.configure(
        f'[[upstream]]\ntype = "influx"\nname = "history"\nurl = "http://127.0.0.1:{influx.server_port}"\n'
        '[[upstream]]\ntype = "file"\nname = "archive"\npath = "out.jsonl"\n'
        '[[trigger]]\nname = "warm"\nsensor = "temperature"\nabove = 0'
    )
    site.config.write_text(site.config.read_text().replace('"test"', '"campus"'))
    site.table.write_text(site.table.read_text().replace(f"{FREEZER},freezer", f"{EUI},freezer-1"))
    site.ingest(uplink(EUI, hex_=payload(probe=-19.45)), "not an uplink")
    site.start()

    def is_delivered():
        influx.handle_request()
        return not any(count for each in site.json("status")["upstreams"] for count in each["backlog"].values())

    wait_for(is_delivered)
    assert point in posted

    def sent(suffix):
        return [json.loads(line) for line in (site.folder / f"out{suffix}.jsonl").read_text().splitlines()]

    assert json.loads(reading) in [each | {"seq": 812} for each in sent("") if each["seq"]]
    assert set(sent(".dead-letters")[0]) == names_after("upstreams.md", "A dead letter has")
    assert set(sent(".alerts")[0]) == names_after("alerts.md", "In JSON an alert has")
