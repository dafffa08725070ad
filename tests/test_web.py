"""The lists, the limits, and the OpenAPI description."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from gateway.errors import StorageError
from gateway.store.database import OutOfTime
from gateway.store.readers import AT_ONCE, MOST_WAITING, Busy, Readers
from gateway.store.readings import FOLD_AT
from gateway.web.routes import ROUTES
from gateway.web.sending import MOST_UNSENT
from gateway.web.server import MOST_CONNECTIONS
from tests.harness import NOON, uplink, wait_for
from tests.web import Server, aggregate, bearer, history, numbers, serving, stage

ENDLESS = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n FROM numbers) SELECT count(*) FROM numbers"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory) as server:
        server.record("long", numbers(*((second * 1000, 1) for second in range(100_001))), "bulk")
        server.record("few", [(time, {"a": time, "b": -time}) for time in range(0, 20_000, 1000)], "bulk")
        server.record("also", numbers(*((time, 0) for time in range(FOLD_AT - 45))), "other")
        server.record("few", [(time, {"a": time, "b": -time}) for time in range(500, 20_000, 1000)])
        server.record("few", [(time, {"a": time, "b": -time}) for time in range(700, 9000, 1000)])
        server.site.ingest(uplink())
        yield server


def test_readings_are_paged_without_gaps_or_repeats(server):
    bulk = bearer(server.token("bulk", "--source", "bulk"))
    pages = list(server.pages("/api/readings?limit=7&to=1970-01-01T00:00:15Z", bulk))
    exported = server.site.readings("--to", "1970-01-01T00:00:15Z")
    assert [each for page in pages for each in page] == [each for each in exported if each["name"] != "also"]
    assert {len(page) for page in pages[:-1]} == {7}
    [reading] = server.get("/api/readings", sensor="humidity", device="freezer", **{"from": "2026-03-01"}).json()
    assert reading["value"] == 69


def test_devices_and_alerts_are_paged(server):
    assert [each for page in server.pages("/api/devices?limit=2") for each in page] == server.site.json(
        "devices", "list"
    )
    store = server.site.store
    with store.transaction():
        for number in range(5):
            store.alerts.open(
                f"rule {number}", store.devices.find("few"), NOON, "warm", closed=NOON if number else None
            )
    pages = server.pages("/api/alerts?all=true&limit=2&device=few")
    assert [[alert["rule"][-1] for alert in page] for page in pages] == [["4", "3"], ["2", "1"], ["0"]]
    assert [alert["rule"] for alert in server.get("/api/alerts", device="few").json()] == ["rule 0"]


def test_a_mistake_in_a_query_string_is_named(server):
    for name, value in (("limit", 0), ("limit", 10_001), ("from", "then"), ("after", "x"), ("devise", "few")):
        reply = server.get("/api/readings", **{name: value})
        assert reply.status_code == 400
        assert name in reply.json()["title"]
    assert server.get("/api/readings", **{"from": "1801011200000"}).status_code == 400  # not the year 1801
    assert server.get("/api/readings", **{"from": "999999999y"}).status_code == 200


def test_a_span_the_wrong_way_round_is_refused(server):
    assert server.get("/api/readings", **{"from": "1h", "to": "2h"}).json()["details"] == {"parameter": "to"}


def test_replies_that_nobody_takes_cannot_fill_the_memory(server, exits):
    server.record("wordy", numbers(*((time, "x" * 4000) for time in range(MOST_UNSENT * 2 // 5 // 4000))), "wordy")
    pipeline = {"stages": [history("wordy", source="wordy")]}
    untaken = [server.ask("POST", "/api/transform/pipe", json=pipeline, stream=True) for _ in range(3)]
    assert [exits.enter_context(reply).status_code for reply in untaken] == [200, 200, 429]
    assert server.get("/api/readings", device="wordy", limit=3000).status_code == 429
    assert server.get("/api/devices").status_code == 200
    untaken[0].close()
    wait_for(lambda: server.pipe(*pipeline["stages"]).status_code == 200)
    assert untaken[1].json()["status"] == 200


def test_limits_are_named(server):
    long = history("long", source="bulk")
    server.record("wide", [(time, {f"s{n}": 1 for n in range(time % 200, 200, 200)}) for time in range(2600)])
    server.record("notes", numbers(*((time, "x" * 200_000) for time in range(81))), "notes")
    for stages, limit in (
        ([history("notes", source="notes")], "16,000,000 characters"),
        ([long], "100,000 rows"),
        ([history("wide")], "500,000 values"),
        ([long, aggregate("mean", interval=1)], "100,000 buckets"),
        ([long, aggregate("mean", interval=1, omitEmpty=True)], "100,000 buckets"),
        ([long, *[stage("difference")] * 32], "1 to 32"),
        ([history("x" * 70_000)], "65,536 bytes"),
    ):
        reply = server.pipe(*stages)
        assert reply.status_code in (400, 413)
        assert limit in reply.json()["title"]
    assert server.rows(long, aggregate("count", interval=10**9)) == [(0, 100_001)]
    assert len(server.rows(history("few", source="bulk"), aggregate("max", interval=1, omitEmpty=True))) == 49
    assert "100,000 buckets" in server.get("/qapi/test/bulk/timeseries/x for long by 1s?from=0&to=999999").text


def test_silent_connections_make_room(server, exits):
    address = "127.0.0.1", server.port
    silent = [exits.enter_context(socket.create_connection(address, 30)) for _ in range(MOST_CONNECTIONS + 20)]
    assert server.get("/api/devices").status_code == 200
    assert silent[0].recv(1) == b""


def test_a_reader_takes_no_write_lock_and_cannot_write(site):
    async def scenario():
        readers = Readers(site.open().store, 600)
        with site.store.transaction():
            site.take(uplink())
            assert await readers.run(lambda store: store.readings.head()) == 0
        with pytest.raises(StorageError, match="readonly"):
            await readers.run(lambda store: store.database.execute("DELETE FROM reading_log"))
        await readers.close()

    asyncio.run(scenario())


def test_a_reader_gives_up_at_its_deadline_and_can_be_used_again(site):
    async def scenario():
        readers = Readers(site.open().store, 0.3)
        with pytest.raises(OutOfTime):
            await readers.run(lambda store: store.database.value(ENDLESS))
        readers._limit_s = 600
        site.take(uplink())
        assert await readers.run(lambda store: store.readings.head()) == 3
        started = threading.Event()
        endless = asyncio.create_task(readers.run(lambda store: (started.set(), store.database.value(ENDLESS))))
        await asyncio.to_thread(started.wait)
        assert site.take(uplink(time=NOON - 1))["stored"] == 1  # intake goes on beside it
        await readers.close()
        with pytest.raises(Busy, match="stopping"):
            await endless

    asyncio.run(scenario())


def test_only_so_many_readers_wait(site):
    async def scenario():
        readers, release = Readers(site.open().store, 600), threading.Event()
        tasks = [asyncio.create_task(readers.run(lambda _: release.wait())) for _ in range(AT_ONCE + MOST_WAITING)]
        await asyncio.sleep(0)
        with pytest.raises(Busy):
            await readers.run(id)
        release.set()
        assert all(await asyncio.gather(*tasks))
        await readers.close()

    asyncio.run(scenario())


def test_the_time_limit_ends_a_clustering_child(site):
    (site.folder / "sklearn.py").write_text("import time\ntime.sleep(600)")
    server = Server(site, 'query_timeout = "1s"', env={"PYTHONPATH": str(site.folder)})
    reply = server.pipe(stage("positions", source="cafe"), stage("clusterkmeans", clusters=1))
    assert (reply.status_code, "time limit" in reply.text) == (422, True)
    assert not any(file.read_text() for file in Path(f"/proc/{site.daemon.pid}/task").glob("*/children"))


def test_without_the_geo_extra_the_reply_says_how_to_install_it(site):
    (site.folder / "sitecustomize.py").write_text("import sys\nsys.modules['sklearn'] = None")
    server = Server(site, env={"PYTHONPATH": str(site.folder)})
    reply = server.pipe(stage("positions", source="cafe"), stage("clusterkmeans", clusters=1))
    assert (reply.status_code, "pip install '.[geo]'" in reply.text) == (400, True)


def test_the_server_starts_without_the_query_machinery():
    heavy = "{'jwt', 'cryptography', 'gateway.query', 'numpy'}"
    subprocess.run(
        [sys.executable, "-c", f"import sys, gateway.web; assert not {heavy} & set(sys.modules)"], check=True
    )


@pytest.mark.parametrize(("role", "choice"), [("operator", ""), ("ingest", "--include-path /api/uplinks")])
def test_schemathesis_finds_no_server_error(server, tmp_path, role, choice):
    described = server.get("/api/openapi.json").json()
    assert sum(map(len, described["paths"].values())) == len(ROUTES)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = f"--checks {checks} --phases fuzzing --max-examples 20 --seed 1 --generation-database none {choice}"
    (tmp_path / "openapi.json").write_text(json.dumps(described))
    command = [Path(sys.executable).with_name("schemathesis"), "run", "openapi.json", "--url", server.url]
    authorised = [*command, *options.split(), "-H", f"Authorization: Bearer {server.token(role, '--role', role)}"]
    result = subprocess.run(authorised, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
