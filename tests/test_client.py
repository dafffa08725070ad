import re
import socket
import statistics
import time
from urllib.parse import quote

import pandas as pd
import pytest

from gateway import client
from gateway.client import (
    Count,
    DataPoint,
    DataQuery,
    Extract,
    Max,
    Mean,
    MetadataQuery,
    Min,
    OnTimeExtractor,
    Progress,
    Scale,
    StdDev,
    StopsExtractor,
    Sum,
    Template,
    VectorList,
    wire,
)
from gateway.client import TimeseriesCollectionFeatureCoordinateExtractor as Windows
from gateway.client import TimeseriesFeatureCoordinateExtractor as WindowsBack
from tests.harness import FREEZER, SHARED, needs_shared_data
from tests.web import numbers, serving

SERIES = [(600, 40), (660, 40), (720, 160), (840, 240)]
AWKWARD = "a/b? #1 for 100% by|é"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory) as server:
        for name, points in {
            "d1": SERIES,
            AWKWARD: SERIES,
            "pair": [(600, 30), (630, 50)],
            "edge": [(630, 1), (650, 2), (810, 4), (830, 8), (1000, 16)],
            "motor": [(600, 1), (660, 1), (720, 0), (780, 1)],
            "recent": [(int(time.time()) - 600, 5)],
        }.items():
            server.record(name, numbers(*((ts * 1000, value) for ts, value in points), sensor="A"))
        server.record("other", numbers((1, "text"), sensor="B"))
        base = f"http://tester:{server.jwt}@127.0.0.1:{server.port}"
        server.jets, server.qapi = f"{base}/jets/streams/test/lab/devices", f"{base}/qapi/test/lab"
        yield server


def query(server, *names, template="A for lab|{name} by 1min", **options):
    options = {"qapi_url": server.qapi, "period": "1min", "interval": 300, "_from": 600, "_to": 900} | options
    devices = [{"name": name} for name in names or ["d1"]]
    return DataQuery(templates={"a": Template(template)}, key=lambda row: row["name"], input_data=devices, **options)


def series(data_query):
    return [(vector.key, vector.timeseries("a")) for vector in data_query.get()]


def test_the_wire_format(server):
    reply = server.get(f"/qapi/test/lab/timeseries/{quote('A for pair by 1min')}?from=600&to=900&period=60s")
    statistics_ = {"sum": 80, "cnt": 2, "min": 30, "max": 50, "stddev": pytest.approx(14.142136)}
    assert reply.json() == [{"name": "600", "value": statistics_}]
    [row] = server.get("/jets/streams/test/kitchen/devices").json()
    assert (row["deviceId"], row["name"], "appkey" in row) == (FREEZER, "freezer", False)


def test_templates():
    assert Template("A for {X}|{Y} by 1min")({"X": "site1", "Y": 7}) == "A for site1|7 by 1min"
    with pytest.raises(KeyError):
        Template("{X}")({})
    with pytest.raises(ValueError, match="not closed"):
        Template("A for {X by 1min")


def test_metadata(server):
    seen = []
    rows = MetadataQuery(server.jets, ["pair", "nothing", "freezer", AWKWARD], lambda *step: seen.append(step)).get()
    assert not seen
    assert [(row["deviceId"], row["source"]) for row in rows] == [("pair", "lab"), (AWKWARD, "lab")]
    assert seen == [(1, 4), (2, 4)]


def test_subintervals_count_back_and_each_has_its_own_readings(server):
    assert series(query(server, "d1", "edge", "other", _to=1000, interval=180)) == [
        ("d1:820", [(840, 240)]),
        ("d1:640", [(660, 40), (720, 160)]),
        ("edge:820", [(780, 8)]),
        ("edge:640", [(600, 2), (780, 4)]),
        ("other:820", []),
        ("other:640", []),
    ]


def test_it_asks_once_for_each_device_and_template(server, monkeypatch):
    asked, seen, urlopen = [], [], wire.urlopen
    monkeypatch.setattr(wire, "urlopen", lambda request, **rest: asked.append(request) or urlopen(request, **rest))
    assert len(series(query(server, "d1", "pair", interval=60, progress=lambda *step: seen.append(step)))) == 10
    assert len(asked) == 2
    assert seen == [(done, 10) for done in range(1, 11)]


@pytest.mark.parametrize(
    ("aggregation", "value"),
    {"sum": 80, "avg": 40, "val": 40, "cnt": 2, "max": 50, "min": 30, "stddev": statistics.stdev([30, 50])}.items(),
)
def test_aggregations(server, aggregation, value):
    assert series(query(server, "pair", aggregation=aggregation)) == [("pair:600", [(600, pytest.approx(value))])]


def test_a_name_stays_text(server):
    for template in ("A for lab|{name} by 1min", "A for {name} by 60s"):
        assert series(query(server, AWKWARD, template=template)) == [(f"{AWKWARD}:600", SERIES)]


def test_relative_times(server):
    vectors = list(query(server, "recent", _from=-3600, _to=0, interval=3600).get())
    assert list(Extract(Windows(-3600, 0, 1800, 1800, {"a": {"sum": Sum()}}))(vectors)) == [{"sum": 0}, {"sum": 5}]


def test_split(server):
    halves = query(server, split=lambda points: [points[:2], points[2:]])
    assert series(halves) == [("d1:600:a", SERIES[:2]), ("d1:600:a", SERIES[2:])]


def test_mistakes_are_named_and_tell_no_secret(server):
    for options in ({"_to": 600}, {"interval": 0}, {"aggregation": "median"}, {"qapi_url": "file:///x"}):
        with pytest.raises(ValueError):
            query(server, **options)
    for options, reason in (
        ({"period": "5min"}, "400: period"),
        ({"template": "A of d1"}, "400: query"),
        ({"template": "B for other by 1min"}, "is text"),
        ({"template": "Z for d1 by 1min"}, "has a sensor 'Z'"),
        ({"template": "A for kitchen|d1 by 1min"}, "404: query"),
        ({"qapi_url": server.qapi.replace("/test/", "/elsewhere/")}, "404: site"),
        ({"qapi_url": server.qapi.replace("tester:", "other:")}, "401"),
    ):
        with pytest.raises(ValueError, match=reason) as refusal:
            series(query(server, **options))
        assert server.jwt not in str(refusal.value)


def test_a_silent_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(OSError, match="timed out"):
        next(MetadataQuery(f"http://127.0.0.1:{silent.getsockname()[1]}/jets", ["d1"], timeout=0.1).get())


def test_windows(server):
    vectors = list(query(server).get())
    assert repr(vectors[0].timeseries("a")[0]) == "(600, 40.00)"

    def extracted(extractor):
        return VectorList(Extract(extractor)(vectors))

    assert extracted(Windows(600, 900, 120, 120, {"a": {"f": Scale(1 / 80, Sum())}}))["f"] == [1, 2]
    assert extracted(Windows(600, 900, 120, 60, {"a": {"f": Sum()}}))["f"] == [80, 200, 160, 240]
    backwards = extracted(WindowsBack(120, 120, "a", {"f": Sum()}))
    assert [(row.key, row.start, row.end, row["f"]) for row in backwards] == [
        ("d1:600", 721, 841, 240),
        ("d1:600", 601, 721, 200),
    ]
    assert not list(Extract(WindowsBack(120, 120, "a", {"f": Sum()}))(query(server, "other").get()))
    with pytest.raises(ValueError, match="'f'"):
        Windows(600, 900, 60, 60, {"a": {"f": Sum()}, "b": {"f": Max()}})


def test_value_extractors_and_pandas(server):
    features = {
        "sum": (Sum(), 3, 0),
        "scaled": (Scale(2, Sum()), 6, 0),
        "stops": (StopsExtractor(), 1, 0),
        "on": (OnTimeExtractor(), 120, 0),
        "count": (Count(), 4, 0),
        "mean": (Mean(), 0.75, None),
        "scaled mean": (Scale(4, Mean()), 3, None),
        "min": (Min(), 0, None),
        "max": (Max(), 1, None),
        "stddev": (StdDev(), 0.5, None),
    }
    extract = Extract(Windows(600, 1080, 240, 240, {"a": {name: each[0] for name, each in features.items()}}))
    rows = VectorList(extract(query(server, "motor").get()))
    assert rows == [{name: each[at] for name, each in features.items()} for at in (1, 2)]
    assert StdDev()([DataPoint(0, 5)]) == 0
    for frame in (pd.DataFrame(rows), pd.DataFrame(extract(query(server, "motor").get()))):
        assert (list(frame.columns), list(frame["on"])) == (list(features), [120, 0])


def test_progress(capsys):
    for done in range(1, 24):
        Progress("Data")(done, 23)
    assert capsys.readouterr().out == "Data 10/23\nData 20/23\nData 23/23\n"


@needs_shared_data
def test_the_published_twml_code_runs(server):
    text = (SHARED.parent / "sources" / "twml-queries.txt").read_text()
    blocks = re.findall(
        r"^ ?(meta_query = .*?\n\)|data_query = .*?\n  \)|vectors = .*?\(vectors\)\)\))", text, re.M | re.S
    )
    code = "\n".join(blocks).replace("\n extractor1", "\nextractor1").replace("\n vectors_1", "\nvectors_1")
    code = (
        code.replace("your-jets-url", server.jets).replace("your-qapi-url", server.qapi).replace("          ...\n", "")
    )
    code = re.sub(r"query\d\.\.\.", "A for {source}|{deviceId} by 1min", code)
    names = vars(client) | {"devices": ["d1"], "interval": 300, "_from_": 600, "_to_": 900, "window": 120}
    exec(code, names)
    assert names["vectors_1"]["scaled_sum"] == [1, 2]
