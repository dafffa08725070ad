import json

import pytest

from tests.far_ends import FarHttp, FarInflux, FarVictoria, identities
from tests.harness import FRIDGE, NOON, mqtt_upstream, payload, uplink, wait_for


@pytest.fixture
def far(site, exits):
    far = FarHttp(site, None, exits)
    site.configure(far.config)
    return far


@pytest.fixture
def influx(site, exits):
    return FarInflux(site, None, exits)


def test_busy_and_broken_servers_are_tried_again_and_redirects_are_not_followed(site, far):
    answers = iter([429, 500, 503, 408, 302, 404])
    far.answer = lambda *_: next(answers, 204)
    site.start().ingest(uplink())
    wait_for(lambda: len(far.items()) == 3)
    assert {path for path, _ in far.requests} == {"/in/readings"}
    assert site.reasons() == []


def test_wrong_credentials_hold_the_backlog_and_raise_an_alert(site, far):
    far.answer = lambda headers, _: 204 if headers["Authorization"] == "Bearer right-token" else 401
    (site.folder / "token").write_text("wrong-token\n")
    site.configure(far.config + 'token_file = "token"')
    site.start().ingest(uplink())
    wait_for(lambda: site.alerts("upstream-denied"))
    assert far.items() == []
    (site.folder / "token").write_text("right-token\n")
    wait_for(lambda: len(far.items()) == 3 and site.alerts("upstream-denied")[0]["state"] == "closed")
    assert (len(site.alerts("upstream-denied")), site.reasons()) == (1, [])
    assert "-token" not in site.logged()


def test_a_brokers_refusal_of_the_login_raises_the_same_alert(site, new_broker):
    site.configure(mqtt_upstream(new_broker("allow_anonymous false").start().url))
    site.start()
    assert "Not authorized" in wait_for(lambda: site.alerts("upstream-denied"))[0]["message"]


def test_one_refused_item_becomes_a_dead_letter_and_blocks_nothing(site, far):
    far.answer = lambda _, items: 422 if any(item.get("value") == 13 for item in items) else 204
    site.ingest(*(uplink(time=NOON + n, hex_=payload(n)) for n in range(20)))
    site.start()
    wait_for(lambda: far.items("dead-letters"))
    assert far.holds() == identities(each for each in site.readings() if each["value"] != 13)
    assert (site.reasons(), site.alerts("upstream-refusing")) == (["refused"], [])


def test_a_silent_server_does_not_hold_up_a_stop(site, far):
    far.relay.is_silent = True
    site.start().ingest(uplink())
    wait_for(lambda: far.relay.swallowed)
    site.stop()
    assert site.json("status")["upstreams"][0]["backlog"]["readings"] == 3


def test_a_missing_database_is_waited_for_and_a_point_of_the_wrong_type_is_set_aside(site, influx):
    influx.write(f'humidity,site=other value="wet" {NOON}000000')
    site.configure(influx.config.replace('database = "cold"', ""))
    site.start().ingest(uplink())
    wait_for(lambda: "database is required" in site.logged())
    site.configure(influx.config)
    wait_for(lambda: site.reasons() == ["refused"])
    assert [sensor for place, _, sensor, *_ in influx.holds() if place == "test"] == ["battery", "temperature"]


def test_users_text_cannot_add_a_tag_a_field_or_a_line(site, influx):
    site.configure(influx.config.replace('"\ndatabase = "cold"', '/write?db=cold&precision=s"') + 'tags = ["address"]')
    site.run("devices", "set", "fridge", "partnumber=", "address=x\\,evil=1 value=9\nevil value=1\\")
    site.start().ingest(uplink(FRIDGE, sensors=[{"name": "#1", "value": 5}]))
    [point] = wait_for(lambda: list(influx.points()))
    assert (point["sensor"], point["address"], point["value"]) == ("sensor#1", "x_,evil=1 value=9 evil value=1_", 5)
    assert point["time"] == site.readings()[0]["time"]


def test_a_rate_limit_within_a_window_doubles_nothing_and_stops_nothing(site, far):
    far.answer = lambda *_: 429 if len(far.requests) % 4 == 3 else 204
    site.configure(far.config + "batch = 5")
    site.ingest(*(uplink(time=NOON + n) for n in range(20)))
    site.start()
    wait_for(lambda: len(far.items()) >= 60)
    assert [each["seq"] for each in far.items()] == list(range(1, 61))


def test_a_refusal_late_in_a_window_doubles_nothing(site, far):
    far.answer = lambda _, items: 422 if any(item.get("value") == 13 for item in items) else 204
    site.configure(far.config + "batch = 5")
    site.ingest(*(uplink(time=NOON + n, hex_=payload(n)) for n in range(20)))
    site.start()
    wait_for(lambda: far.items("dead-letters"))
    assert far.holds() == identities(each for each in site.readings() if each["value"] != 13)


def test_a_server_that_refuses_everything_raises_an_alert_and_the_backlog_waits(site, far):
    far.answer = lambda *_: 400
    site.ingest(*(uplink(time=NOON + n) for n in range(100)))
    site.start()
    wait_for(lambda: "readings refused" in site.logged())
    assert "upstream resend" in site.alerts("upstream-refusing")[0]["message"]
    far.answer = lambda *_: 204
    wait_for(lambda: far.items("dead-letters") and site.alerts("upstream-refusing")[0]["state"] == "closed")
    wait_for(lambda: site.json("status")["upstreams"][0]["backlog"]["readings"] == 0)
    set_aside = {json.loads(each["message"]).get("seq") for each in site.json("dead-letters", "list")} - {None}
    assert set_aside in (set(range(1, 11)), set(range(1, 12)))  # the server may mend between a refusal and its probe
    assert {each["seq"] for each in far.items()} == set(range(1, 301)) - set_aside


def test_a_long_run_of_refused_readings_does_not_block_good_ones(site, far):
    far.answer = lambda _, items: 422 if any(item["name"] == "fridge" and "seq" in item for item in items) else 204
    site.ingest(*(uplink(FRIDGE, NOON + n) for n in range(10)))
    site.start().wait_until("upstreams", "down")
    site.ingest(uplink())
    wait_for(lambda: far.count("dead-letters") == 30)
    assert {each["seq"] for each in far.items()} == {31, 32, 33}


def test_the_denied_alert_closes_though_another_log_is_not_taken(site, far):
    far.answer = lambda *_: 401
    site.start().ingest(uplink())
    wait_for(lambda: site.alerts("upstream-denied"))
    far.answer = lambda headers, _: 204 if headers["Rimegate-Log"] == "readings" else 404
    wait_for(lambda: site.alerts("upstream-denied")[0]["state"] == "closed", 15)


def test_a_url_may_be_in_a_file_and_is_never_quoted(site, far):
    far.answer, far.reply = lambda *_: 404, "Cannot POST /in/readings/hook-secret, nor with query-secret"
    config, url = far.config.split("url = ")
    (site.folder / "url").write_text(url.strip('"\n') + "/hook-secret?code=query-secret\n")
    site.configure(config + 'url_file = "url"')
    site.start().ingest(uplink())
    assert "Cannot POST" in site.wait_until("upstreams", "down")["detail"]
    assert "-secret" not in site.logged()
    far.answer = lambda *_: 204
    (site.folder / "url").write_text(url.strip('"\n'))
    wait_for(lambda: ("/in/readings", 204) in far.requests)
    (site.folder / "url").write_text("hook-secret")
    assert "url_file: write" in site.run("check", exit_code=1).stderr


def test_a_bucket_is_written_to_at_version_2s_address(site, exits):
    far = FarVictoria(site, None, exits)  # which answers there too
    site.configure(far.config + 'bucket = "cold store"\norg = "campus"\ntoken = "any"')
    site.start().ingest(uplink())
    wait_for(lambda: far.holds() == identities(site.readings()))
