import json
import math
import random
import statistics

import pytest

from gateway.store.readings import FOLD_AT
from tests.harness import FREEZER, HOUR, NOON, uplink
from tests.web import aggregate, bearer, history, numbers, serving, stage

PACKAGE = "de.openinc.opentransformations."
SPLIT = {"start": 1000, "end": 4000, "splits": 3}
BY_HAND = {
    "mean": statistics.mean,
    "min": min,
    "max": max,
    "sum": math.fsum,
    "count": len,
    "variance": lambda values: statistics.variance(values) if len(values) > 1 else 0,
    "stdd": lambda values: statistics.stdev(values) if len(values) > 1 else 0,
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory) as server:
        server.site.ingest(uplink())
        server.record("example", numbers((1000, 1), (1500, 2), (1900, 6), (3200, 10)), units={"x": "°C"})
        server.record("meter", numbers((1, 10), (2, 13), (3, 19)))
        server.record("four", numbers((1, 1), (2, 2), (3, 3), (4, 4)))
        runs = [("on", 2), ("on", 3), ("off", 1), ("on", 5)]
        server.record("pump", [(at, {"state": state, "flow": flow}) for at, (state, flow) in enumerate(runs, 1)])
        yield server


def track(server, name, points):
    server.record(name, [(at, {"latitude": lat, "longitude": lon}) for at, (lon, lat) in enumerate(points, 1)])
    return history(name)


def hulls(server, *stages):
    [(_, collection)] = server.rows(*stages)
    assert collection["type"] == "FeatureCollection"
    return [(each["properties"]["clusterSize"], *each["geometry"].values()) for each in collection["features"]]


def test_a_device_is_one_item_in_the_wire_format(server):
    assert server.pipe(history(FREEZER.lower(), source="kitchen")).json() == {
        "status": 200,
        "result": {
            "id": "freezer",
            "name": "Walk-in freezer",
            "meta": {},
            "source": "kitchen",
            "user": "kitchen",
            "values": [{"date": NOON, "value": [2.989, 3.39, 69.0]}],
            "valueTypes": [
                {"type": "Number", "name": "battery", "unit": "V"},
                {"type": "Number", "name": "temperature", "unit": "°C"},
                {"type": "Number", "name": "humidity", "unit": "%"},
            ],
        },
    }


def test_dimensions_keep_their_order_and_go_by_index_or_name(server):
    server.record("grows", [(5, {"temperature": 3.39, "humidity": 69})])
    server.record("grows", [(1, {"adc": 1.5})])
    assert server.rows(history("grows")) == [(1, None, None, 1.5), (5, 3.39, 69, None)]
    for source in (history("grows"), stage("live", source="lab", id="grows", amount=9)):
        for action, dimension in (("dimension_reduce", 1), (f"{PACKAGE}DimensionReduceTransformer", "humidity")):
            assert server.rows(source, stage(action, dimension=dimension)) == [(5, 69)]


def test_a_number_is_an_index_even_among_sensors_named_by_numbers(server):
    server.record("channels", [(1, {"1": 10, "2": 20, "3": 30})])
    for dimension, value in ((1, 20), ("1", 10), ("0", 10), ("3", 30)):
        assert server.rows(history("channels"), stage("dimension_reduce", dimension=dimension)) == [(1, value)]
    assert server.pipe(history("channels"), stage("dimension_reduce", dimension=3)).status_code == 400


def test_a_span_holds_its_start_but_not_its_end_and_the_top_level_one_wins(server):
    assert server.rows(history("four", 2, 4)) == [(2, 2), (3, 3)]
    assert server.rows(history("four", 2, 4), stage("difference"), start=1, end=3) == [(2, 1)]
    assert server.rows(history("four", 7, 9)) == server.rows(history("four", 7, 9), aggregate("min", interval=1)) == []
    assert len(server.rows(history("freezer", "2026-03-01T07:00", "2026-03-01T12:01Z", "kitchen"))) == 1


def test_live_adds_to_the_previous_stage(server):
    live = stage("live", source="lab", id="four", at=3, amount=2)
    assert server.rows(live) == [(2, 2), (3, 3)]
    assert server.rows(stage(f"{PACKAGE}LiveDataSource", source="lab", id="four")) == [(4, 4)]
    assert server.rows(history("meter"), live) == [(1, 10), (2, 13), (2, 2), (3, 19), (3, 3)]
    server.record("ab", [(1, {"a": 1, "b": 2})])
    server.record("ba", [(2, {"b": 20, "a": 10})])
    assert server.rows(history("ab"), history("ba")) == [(1, 2, 1), (2, 20, 10)]


def test_a_reference_picks_rows(server):
    server.record("batches", [(at, {"kg": at, "reference": "AB"[at % 2]}) for at in range(1, 8)])
    live = stage("live", source="lab", id="batches", amount=2, reference="A")
    assert server.rows(live) == [(4, 4, "A"), (6, 6, "A")]
    assert server.pipe(live).json()["result"]["reference"] == "A"
    assert server.rows(history("batches", 2, 7), reference="B") == [(3, 3, "B"), (5, 5, "B")]
    assert server.rows(stage("live", source="lab", id="four", reference="A")) == []


def test_a_reference_may_be_a_batch_number(server):
    file = server.site.folder / "lots.csv"
    file.write_text("time,kg,reference\n2026-01-01 00:00,7,0107\n2026-01-01 00:10,3,0311\n2026-01-01 00:20,9,0107\n")
    server.site.run("csv", "import", file, "--device", "lots")
    for reference, weights in (("0107", [7, 9]), ("A", []), ("nan", [])):
        assert [row[1] for row in server.rows(history("lots", source="test", reference=reference))] == weights


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({}, [(2, 3), (3, 6)]),
        ({"initialValue": 4}, [(1, 6), (2, 3), (3, 6)]),
        ({"laterValuesFirst": True}, [(2, -6), (1, -3)]),
    ],
)
def test_difference(server, params, expected):
    for action in ("difference", "Difference", f"{PACKAGE}DiffTransformer"):
        assert server.rows(history("meter"), stage(action, **params)) == expected


def test_difference_passes_text_through_and_its_reversal_can_be_aggregated(server):
    assert server.rows(history("pump"), stage("difference")) == [(2, "on", 1), (3, "off", -2), (4, "on", 4)]
    backwards = stage("difference", laterValuesFirst=True)
    assert server.rows(history("meter"), backwards, aggregate("sum", interval=1)) == [(1, -3), (2, -6)]


@pytest.mark.parametrize(
    ("operation", "figures"),
    [
        ("MEAN", [3, None, 10]),
        ("variance", [7, None, 0]),
        ("stdd", [2.6457513, None, 0]),
        ("count", [3, 0, 1]),
        ("sum", [9, 0, 10]),
        ("min", [1, None, 10]),
        ("max", [6, None, 10]),
    ],
)
def test_buckets_by_splits_and_by_interval(server, operation, figures):
    expected = [pytest.approx(row) for row in zip((1000, 2000, 3000), figures, strict=True)]
    for cut in (SPLIT, {"interval": 1000}):
        assert server.rows(history("example"), aggregate(operation, **cut)) == expected
        assert server.rows(history("example"), aggregate(operation, **cut, omitEmpty=True)) == expected[::2]


def test_splits_cover_their_span_exactly(server):
    four = history("four")
    assert server.rows(four, aggregate("sum", start=0, end=5, splits=2)) == [(0, 1), (2, 9)]
    assert server.rows(four, aggregate("sum", start=2, end=4, splits=0)) == [(2, 5)]
    assert server.rows(history("four", 2, 3), aggregate("sum", start=0, end=9, splits=3)) == [(0, 2), (3, 0), (6, 0)]


def test_buckets_by_change(server):
    by_change = stage(f"{PACKAGE}InMemAggregation", operations=["sum"])
    assert server.rows(history("pump"), by_change) == [(1, "on", 5), (3, "off", 1), (4, "on", 5)]
    assert server.rows(history("pump"), aggregate("count", "state", interval=4)) == [(0, 3), (4, 1)]


@pytest.mark.parametrize(("centre", "spread"), [(-18, 3), (1e9, 0.01)])
def test_aggregates_agree_with_the_statistics_module(server, centre, spread):
    """Over history and the log's tail, which share buckets, both through SQL and in memory."""
    chance, name, values = random.Random(7), f"random {centre}", {}
    for amount in (FOLD_AT, 500):
        new = {chance.randrange(-40 * HOUR, 40 * HOUR): chance.gauss(centre, spread) for _ in range(amount + 50)}
        server.record(name, numbers(*new.items()))
        values = new | values
    assert 0 < len(server.site.store.tail.rows) < 1000
    start, end, width = -30 * HOUR + 7, 35 * HOUR + 11, HOUR + 13
    split = (end - start) // 37
    cuts = [
        ({"interval": width}, lambda time: time // width * width),
        ({"start": start, "end": end, "splits": 37}, lambda time: start + min((time - start) // split, 36) * split),
    ]
    stored = history(name, start, end)
    for cut, bucket_of in cuts:
        buckets = {}
        for time in sorted(time for time in values if start <= time < end):
            buckets.setdefault(bucket_of(time), []).append(values[time])
        for operation, by_hand in BY_HAND.items():
            tolerance = 1e-9 if operation in ("variance", "stdd") else 1e-13
            expected = [(time, pytest.approx(by_hand(each), tolerance, 0)) for time, each in buckets.items()]
            assert server.rows(stored, aggregate(operation, **cut)) == expected
            assert server.rows(stored, history(name, -(2**42), 1 - 2**42), aggregate(operation, **cut)) == expected
    hours = server.get(f"/qapi/test/lab/timeseries/x for {name} by 1h", **{"from": -3600, "to": 3600 * 5}).json()
    assert len(hours) == 6
    for hour in hours:
        inside = [value for time, value in values.items() if time // HOUR * 3600 == int(hour["name"])]
        expected = [BY_HAND[operation](inside) for operation in ("sum", "count", "min", "max", "stdd")]
        assert list(hour["value"].values()) == pytest.approx(expected, 1e-9, 0)


def test_a_reading_of_a_moment_ago_counts(server):
    """Before a fold, across one, and after it."""
    total = 0
    for amount in (1, 1, FOLD_AT, 1, 1):
        server.record("fresh", numbers(*((time, 1) for time in range(total, total + amount))))
        total += amount
        for operation in ("count", "sum"):
            rows = server.rows(history("fresh"), aggregate(operation, interval=7000))
            assert rows == [(start, min(7000, total - start)) for start in range(0, total, 7000)]


def test_units_are_never_mixed(server):
    for time, unit in enumerate(("°F", "°C", "Deg C")):
        server.record("swapped", numbers((time, 5)), units={"x": unit})
    assert "°F and in °C" in server.pipe(history("swapped"), aggregate("mean", interval=9)).json()["title"]
    assert server.rows(history("swapped", 1), aggregate("mean", interval=9)) == [(0, 5)]
    assert server.pipe(history("swapped", 0, 1)).json()["result"]["valueTypes"][0]["unit"] == "°F"
    assert server.pipe(history("swapped", 0, 1), history("example")).status_code == 400


def test_coordinates(server):
    walk = track(server, "walk", [(8.5, 50), (9, 51), (9, 999)])
    assert server.rows(walk)[0] == (1, 50, 8.5, {"type": "Point", "coordinates": [8.5, 50]})
    assert server.rows(walk, stage(f"{PACKAGE}GeoTransformer", operation="extractCoord")) == [(1, 8.5, 50), (2, 9, 51)]
    assert server.rows(walk, stage("extractCoord", dimension="position")) == [(1, [8.5, 50]), (2, [9, 51])]
    [(_, position, name)] = server.rows(stage("positions", source="cafe"))
    assert (position["coordinates"], name) == ([-76.4, 42.6], "fridge")


def test_k_means(server):
    square = track(server, "square", [(0, 0), (2, 0), (2, 2), (0, 2), (1, 1)])
    result = server.pipe(square, stage("geo", operation="clusterkmeans", clusters=1)).json()["result"]
    assert (result["id"], result["name"]) == ("square.clustered", "Clusters: square")
    assert result["valueTypes"] == [{"type": "Geo", "name": "cluster", "unit": ""}]
    hull = {"type": "Polygon", "coordinates": [[[0, 0], [2, 0], [2, 2], [0, 2], [0, 0]]]}
    feature = {"type": "Feature", "geometry": hull, "properties": {"clusterSize": 5}}
    assert result["values"] == [{"date": 1, "value": [{"type": "FeatureCollection", "features": [feature]}]}]
    assert len(server.rows(square, stage("clusterkmeans", clusters=1), stage("extractcoord"))) == 5
    assert "sklearn" not in open(f"/proc/{server.site.daemon.pid}/maps").read()  # noqa: PTH123, SIM115


def test_dbscan_measures_metres_on_the_ellipsoid(server):
    """At 60° north, 0.001° is 55.80 m eastwards and 111.41 m northwards. A sphere would make the first 55.60 m."""
    near, far = 0.001 * 55.5 / 55.8, 0.001 * 55.9 / 55.8
    triangle, line = [(10, 60), (10 + near, 60), (10, 60.0004)], [(20, 60), (20 + near, 60)]
    noise = [(40, 60), (40 + far, 60), (50, 60), (50, 60.001)]
    points = track(server, "north", [*triangle, *line, (30, 60), (30, 60), *noise])
    assert hulls(server, points, stage("clusterdbscan", epsilon=55.75, minpoints=2)) == [
        (3, "Polygon", [[list(each) for each in (*triangle, triangle[0])]]),
        (2, "LineString", [list(each) for each in line]),
        (2, "Point", [30, 60]),
    ]


def test_dbscan_refuses_too_many_pairs(server):
    crowd = track(server, "crowd", [(at / 1e6, 0) for at in range(3200)])
    assert "10,000,000 pairs" in server.pipe(crowd, stage("clusterdbscan", epsilon=1000, minpoints=2)).json()["title"]


@pytest.mark.parametrize(
    ("mistake", "status", "parameter"),
    [
        (stage("nonsense"), 400, "action"),
        ({"params": {}}, 400, "action"),
        (history("nothing"), 404, "id"),
        (history("freezer"), 404, "id"),
        (history("pump"), 400, "id"),
        (history("four", 5, 5), 400, "end"),
        (history("four", "yesterday"), 400, "start"),
        (history("four", 0, 10**30), 400, "end"),
        (stage("historical", source="lab", id="four", end=1), 400, "start"),
        (stage("live", source="lab", id="four", amount=0), 400, "amount"),
        (stage("difference", laterValueFirst=True), 400, "laterValueFirst"),
        (stage("dimension_reduce"), 400, "dimension"),
        (stage("dimension_reduce", dimension=1), 400, "dimension"),
        (stage("dimension_reduce", dimension=-1), 400, "dimension"),
        (aggregate("median", interval=1), 400, "operation"),
        (aggregate("mean", interval=0), 400, "interval"),
        (aggregate("mean"), 400, "interval"),
        (aggregate("mean", splits=3), 400, "start"),
        (aggregate("mean", start=0, end=2, splits=3), 400, "splits"),
        (aggregate("mean", start=0, end=10**9, splits=10**6), 400, "splits"),
        (stage("transform_aggregation", operations=["sum"]), 400, "operations"),
        (stage("clusterdbscan", epsilon=5), 400, "minpoints"),
        (stage("extractcoord"), 400, "operation"),
    ],
)
def test_a_mistake_names_its_stage_and_parameter(server, mistake, status, parameter):
    reply = server.pipe(history("four"), mistake)
    assert (reply.status_code, reply.json()["status"]) == (status, status)
    assert reply.json()["details"] == {"stage": 1, "action": mistake.get("action"), "parameter": parameter}
    assert reply.json()["title"].startswith("stage 1")
    assert f" {parameter}: " in reply.json()["title"]


def test_any_chain_of_stages_gives_an_item_or_a_named_mistake(server):
    chance = random.Random(3)
    server.record("mixed", numbers((1, "text"), (2, 1.5e308), (3, 1.5e308), (4, -1.5e308), (5, 2**63 - 1)))
    server.record("unheard", [])
    track(server, "trail", [(1, 1), (2, 2)])
    times = [-(2**47), -1, 0, 2, 1000, 4000, 2**53]
    choices = {
        "source": ["lab"],
        "id": ["example", "pump", "mixed", "unheard", "trail"],
        "start": times[:4],
        "end": times[3:],
        "at": times,
        "amount": [1, 3],
        "reference": [None] * 5 + ["A"],
        "dimension": [0, 0, 1, 2, "x"],
        "operation": list(BY_HAND),
        "operations": [[], ["count"], ["stdd", "count"]],
        "splits": [-1, 1, 3],
        "interval": [1, 1000, 2**47],
        "omitEmpty": [True, False],
        "initialValue": [None, 1e308],
        "laterValuesFirst": [True, False],
    }
    sources = ["historical source id start end reference", "live source id at amount reference"]
    others = [
        "positions source",
        "dimension_reduce dimension",
        "difference initialValue laterValuesFirst",
        "transform_aggregation operation dimension interval omitEmpty",
        "transform_aggregation operation dimension interval start end",
        "transform_aggregation operation dimension splits start end omitEmpty",
        "transform_aggregation operations",
        "extractcoord",
        "extractcoord dimension",
    ]
    answered = 0
    for _ in range(600):
        forms = map(str.split, [chance.choice(sources), *chance.choices(sources + others, k=chance.randrange(4))])
        stages = [stage(action, **{name: chance.choice(choices[name]) for name in names}) for action, *names in forms]
        reply = server.pipe(*stages)
        assert reply.status_code in (200, 400), stages
        if result := reply.json().get("result"):
            answered += 1
            assert all(len(row["value"]) == len(result["valueTypes"]) for row in result["values"])
        else:
            assert "stage" in reply.json()["details"]
    assert answered > 200


def test_a_request_that_is_no_pipeline(server):
    lonely = json.dumps({"stages": [stage("difference")]})
    for body in ("", "not json", "[]", "{}", '{"stages": []}', '{"stages": [1]}', '{"stages":' + "[" * 9000, lonely):
        assert server.ask("POST", "/api/transform/pipe", data=body).status_code == 400


def test_no_stage_reads_another_source(server):
    lab = bearer(server.token("lab", "--source", "lab"))
    for other in (
        history("freezer", source="kitchen"),
        history("nothing", source="kitchen"),
        stage("positions", source="kitchen"),
    ):
        assert server.pipe(other, history("four"), headers=lab).status_code == 403
        assert server.pipe(history("four"), other, headers=lab).status_code == 403
    assert server.pipe(history("four"), headers=lab).status_code == 200


def test_the_command_answers_as_the_server_does(server):
    stages, file = [history("example"), aggregate("mean", **SPLIT)], server.site.folder / "query.json"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        file.write_text(json.dumps({"stages": stages}), encoding)
        assert json.loads(server.site.run("query", file).stdout) == server.pipe(*stages).json()
    mistake = json.dumps({"stages": [history("nothing")]})
    assert "stage 0 (historical), id:" in server.site.run("query", "-", stdin=mistake, exit_code=1).output
