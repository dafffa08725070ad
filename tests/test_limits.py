"""Input past each door's limit, and floods within it, against processes whose memory and CPU time are capped."""

import io
import re
import resource
import subprocess
import zipfile
from http.client import HTTPConnection
from pathlib import Path

import pytest
from openpyxl import Workbook

from firmware_sim.formats import TOPICS
from firmware_sim.lorawan import Label
from firmware_sim.wires import Pty
from tests.harness import FREEZER, NOON, TABLE, free_port, is_listening, mqtt_input, payload, uplink, wait_for
from tests.radio import concentrator, frame, pull_data, push_data, udp_client, write_table

MIB = 1024 * 1024


def capped():
    """CPU time, which a busy machine does not use up."""
    resource.setrlimit(resource.RLIMIT_DATA, (300 * MIB, 300 * MIB))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def peak_mib(site):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{site.daemon.pid}/status").read_text())[1]) / 1024


def counted(site, outcome):
    return site.json("status")["inputs"][0]["messages"].get(outcome, 0)


def refusal(site, *arguments):
    assert site.spawn(*arguments, preexec_fn=capped, stdout=subprocess.DEVNULL).wait(120) == 1, site.logged()
    assert "Traceback" not in site.logged()
    return site.logged()


def test_a_huge_mqtt_message_is_never_held_and_is_acknowledged(site, broker):
    site.configure(mqtt_input(broker.url))
    site.start(preexec_fn=capped).wait_until("inputs", "up")
    before = peak_mib(site)
    broker.publish(b"x" * 40 * MIB, topic="up/" + "x" * 65_000)
    broker.publish('{"a":' * 50_000, uplink(), topic="up/application/" + "x" * 65_000)
    wait_for(site.values)
    assert peak_mib(site) - before < 15
    site.stop()
    site.start()
    broker.publish(uplink(time=NOON + 1))
    wait_for(lambda: len(site.values()) == 2)
    assert site.reasons() == ["too-large", "malformed"]


def test_a_flood_of_unknown_devices_and_topics_leaves_memory_flat(site, broker):
    site.configure(mqtt_input(broker.url).replace("up/#", "#"))
    site.start(preexec_fn=capped).wait_until("inputs", "up")
    client, peaks = broker.client(lambda client: client.max_inflight_messages_set(500)), []
    for start in range(0, 10_000, 2000):
        for number in range(start, start + 2000):
            topic = f"{number:02000}/" + TOPICS["chirpstack"].format(dev_eui=FREEZER.lower())
            client.publish(topic, uplink(FREEZER if number % 2 else f"{number:016X}"), qos=1)
        wait_for(lambda start=start: counted(site, "unknown") == start / 2 + 1000)
        peaks.append(peak_mib(site))
    assert peaks[-1] - peaks[1] < 4, peaks


def test_an_endless_serial_line_is_cut(site):
    site.configure('[[input]]\ntype = "serial"\nport = "bridge"\n')
    with Pty(site.folder / "bridge") as bridge:
        site.start(preexec_fn=capped).wait_until("inputs", "up")
        before = peak_mib(site)
        bridge.write(f"{FREEZER},".encode())
        for _ in range(400):
            bridge.write(b"ab" * 32 * 1024)
        bridge.write(f"\n{FREEZER},{payload()}\n".encode())
        wait_for(site.values)
    assert site.reasons() == ["too-large"]
    assert peak_mib(site) - before < 10


def test_a_flood_of_forwarders_and_neighbours_leaves_memory_flat(site, exits):
    write_table(site)
    site.configure(concentrator(port=(port := free_port())))
    site.start(preexec_fn=capped)
    wait_for(lambda: "no packet forwarder" in site.logged())
    client, peaks = udp_client(port, exits), []
    for number in range(4000):
        neighbour = frame(1, session=Label(f"{number:016X}").abp)
        for datagram in (pull_data(number.to_bytes(8)), push_data(neighbour, number.to_bytes(8), pad="x" * 2000)):
            client.send(datagram)
            client.recv(99)
        if number % 1000 == 999:
            peaks.append(peak_mib(site))
    client.send(push_data(frame(1)))
    wait_for(site.values)
    assert peaks[-1] - peaks[0] < 1, peaks


def test_http_bodies_and_headers(site):
    site.configure(f'[web]\nlisten = "127.0.0.1:{(port := free_port())}"')
    token = site.run("token", "create", "server", "--role", "ingest").stdout.strip()
    site.start(preexec_fn=capped)
    wait_for(lambda: is_listening(port))

    def post(body, **headers):
        connection = HTTPConnection("127.0.0.1", port, timeout=120)
        try:
            connection.request("POST", "/api/uplinks", body, {"Authorization": f"Bearer {token}"} | headers)
            return connection.getresponse().status
        except ConnectionError:
            return "hung up"
        finally:
            connection.close()

    before = peak_mib(site)
    assert post(b"x" * 64 * 1024 for _ in range(800)) in (413, "hung up")
    assert post(b"", **{"Content-Length": str(2**40)}) == 413
    assert post(b"", Padding="x" * 4 * MIB) in (400, "hung up")
    assert [post(each * (MIB // len(each))) for each in (b"{\n", b'{"a":[\n', b"{}")] == [413] * 3
    assert post(b'{"a":' * 200_000) == 400
    assert post(uplink()) == 200
    assert peak_mib(site) - before < 25


@pytest.mark.parametrize(
    ("piece", "times", "reason"),
    [(b"x" * MIB, 20, "too-large"), (b'{"a":' * 1000, 1000, "too-large"), (b"{\n", 60_000, "malformed")],
    ids=["one line", "nested", "broken"],
)
def test_ingest(site, piece, times, reason):
    with (site.folder / "saved").open("wb") as file:
        file.writelines([piece] * times)
    assert f"{reason}: " in refusal(site, "ingest", site.folder / "saved")
    (site.folder / "saved").unlink()


@pytest.mark.parametrize(
    ("text", "words"),
    [(None, "may have 1 MiB"), ("a = " + "[" * 100_000, "nested too deeply"), ("a = " + "9" * 100_000, "digits")],
    ids=["endless", "nested", "number"],
)
def test_config(site, text, words):
    site.config.unlink()
    site.config.write_text(text) if text else site.config.symlink_to("/dev/zero")
    assert words in refusal(site, "check")


def workbook(far_cell=None):
    book, saved = Workbook(), io.BytesIO()
    for line in TABLE.splitlines():
        book.active.append(line.split(","))
    if far_cell:
        book.active[far_cell] = "oops"
    book.save(saved)
    return saved.getvalue()


def zip_bomb():
    """Under 2 MB, with one cell of 400 MiB."""
    saved, good = io.BytesIO(), zipfile.ZipFile(io.BytesIO(workbook()))
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb:
        for name in good.namelist():
            head, found, tail = good.read(name).partition(b"Kitchen")
            with bomb.open(name, "w") as part:
                part.writelines([head, *[b"x" * MIB] * 400 * bool(found), tail])
    return saved.getvalue()


TABLES = {
    "large": (lambda: b"x" * 33 * MIB, "may have 32 MiB"),
    "rows": (lambda: b"deviceid\n" + b"a\n" * 15 * MIB, "100,000 rows"),
    "cells": (lambda: b"deviceid" + b"," * 30 * MIB + b"a", "2,000,000 cells"),
    "columns": (lambda: b"deviceid" + b"".join(b",c%d" % n for n in range(200_000)) + b"\na", "500 columns"),
    "wide and long": (lambda: b"deviceid" + b"," * 900_000 + b"\na" * 90_000, "2,000,000 cells"),
    "zip bomb": (zip_bomb, "too large"),
    "last cell": (lambda: workbook("XFD1048576"), "too large"),
    "far cell": (lambda: workbook("Z100000"), "too large"),
}


@pytest.mark.parametrize("kind", TABLES)
def test_device_table(site, kind):
    content, words = TABLES[kind]
    site.table.write_bytes(content())
    assert words in refusal(site, "check")


def test_a_spreadsheets_million_empty_rows_are_no_rows(site):
    site.table.write_text(TABLE + ",,,,,,\n" * 1_000_000)
    assert len(site.json("devices", "list")) == 3


@pytest.mark.parametrize(("piece", "times"), [(b"1", 40 * MIB), (b",", 40 * MIB), (b'"1\n', 20_001)])
def test_logger_file(site, piece, times):
    row = piece * times
    rows = [b"2026-03-01T12:%02d:00Z,%d.5\n" % (minute, minute) for minute in range(20)]
    (site.folder / "log.csv").write_bytes(b"".join([b"time,temperature\n", *rows[:-1], row, b"\n", rows[-1]]))
    command = site.spawn("csv", "import", site.folder / "log.csv", "--device", "room", preexec_fn=capped)
    assert command.wait(120) == 0, site.logged()
    assert len(site.values()) == 20
    assert set(site.reasons()) == {"bad-row"}
