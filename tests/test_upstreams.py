"""What every upstream must do, then what is particular to each."""

import json
import signal
from pathlib import Path

import pytest

from gateway.delivery import review_cursors
from gateway.store import readings
from tests.far_ends import FarBroker, FarFile, FarHttp, FarInflux, FarVictoria, identities
from tests.harness import DAY, DEVICES, FRIDGE, NOON, RETIRED, Site, iso, mqtt_upstream, payload, uplink, wait_for


@pytest.fixture(params=[FarBroker, FarFile, FarHttp, FarInflux, FarVictoria])
def far(request, site, new_broker, exits):
    far = request.param(site, new_broker, exits)
    site.configure(far.config)
    return far


@pytest.fixture
def far_broker(site, new_broker, exits):
    far = FarBroker(site, new_broker, exits)
    site.configure(far.config)
    return far


def uplinks(count):
    return (uplink(time=NOON + n) for n in range(count))


def backlog(site):
    return site.json("status")["upstreams"][0]["backlog"]["readings"]


def peak_mib(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def test_all_three_logs_arrive_and_awkward_names_stay_whole(site, far):
    site.configure(far.config, DEVICES + 'offline_after = "1s"')
    site.run("devices", "set", "freezer", 'name=Walk-in 2, "Bäckerei" a=b\\c')
    site.run("devices", "set", "fridge", "partnumber=")
    level = [{"name": "level, in tank", "value": 1e-7, "unit": "m / s"}]
    site.start().ingest(uplink(), uplink(RETIRED), uplink(FRIDGE, sensors=level))
    wait_for(lambda: len(far.holds()) == 4 and far.count("alerts") and far.count("dead-letters"))
    assert far.holds() == identities(site.readings())


@pytest.mark.parametrize("far", [FarBroker, FarFile, FarHttp], indirect=True)
def test_items_are_as_the_commands_show_them(site, far):
    site.configure(far.config, DEVICES + 'offline_after = "1s"')
    site.start().ingest(uplink(), uplink(RETIRED))
    wait_for(lambda: len(far.items()) == 3 and far.items("alerts") and far.items("dead-letters"))
    assert far.items() == [{"seq": seq} | reading for seq, reading in enumerate(site.readings(), 1)]
    assert far.items("alerts")[0] in site.json("alerts", "list")
    assert far.items("dead-letters") == site.json("dead-letters", "list")


def test_nothing_is_lost_to_an_outage_and_a_kill_nor_doubled_by_a_restart(site, far):
    far.set_reachable(False)
    site.start().ingest(*uplinks(100))
    site.wait_until("upstreams", "down")
    site.kill()
    assert backlog(site) == 300
    site.start()
    far.set_reachable(True)
    wait_for(lambda: backlog(site) == 0)
    site.stop()
    site.start().ingest(uplink(FRIDGE))
    wait_for(lambda: len(far.holds()) >= 303)
    assert far.holds() == identities(site.readings())


def test_an_upstream_gets_what_is_new_to_it_and_older_history_on_request(site, far):
    site.configure()
    site.ingest(uplink(time=NOON - DAY), *uplinks(400))
    site.configure(far.config)
    site.ingest(uplink(FRIDGE, NOON + DAY))
    site.start()
    wait_for(lambda: len(far.holds()) >= 3)
    assert {name for _, name, *_ in far.holds()} == {"fridge"}
    site.run("upstream", "resend", "cloud", "--from", iso(NOON), "--to", iso(NOON + DAY))
    wait_for(lambda: len(far.holds()) >= 1203)
    assert far.holds() == identities(site.readings("--from", iso(NOON)))


def test_a_resend_waits_for_the_daemon_and_has_no_seq(site, far_broker):
    site.configure()
    site.ingest(uplink())
    site.configure(far_broker.config)
    site.run("upstream", "resend", "clod", "--from", "2026-01-01", exit_code=1)
    site.run("upstream", "resend", "cloud", "--from", "1h", exit_code=1)
    site.run("upstream", "resend", "cloud", "--from", "2026-01-01")
    site.start()
    assert wait_for(far_broker.items) == site.readings()


def test_three_sites_with_the_same_names_share_a_broker_and_a_database(site, new_broker, exits):
    broker, database = FarBroker(site, new_broker, exits), FarInflux(site, new_broker, exits)
    stored = []
    for name in ("north", "south", "east"):
        (site.folder / name).mkdir()
        gateway = Site(site.folder / name, exits)
        gateway.configure(broker.config + database.config.replace("cloud", "database"))
        gateway.config.write_text(gateway.config.read_text().replace('"test"', f'"{name}"'))
        gateway.start().ingest(*uplinks(50))
        stored += gateway.readings()
    wait_for(lambda: len(broker.holds()) >= 450 and len(database.holds()) >= 450)
    assert broker.holds() == database.holds() == identities(stored)
    assert [body for topic, body in broker.listener.messages if topic.endswith("status")] == [b"online"] * 3


def test_a_broker_that_goes_silent_loses_nothing(site, far_broker):
    site.start().wait_until("upstreams", "up")
    far_broker.relay.is_silent = True
    site.ingest(*uplinks(30))
    wait_for(lambda: far_broker.relay.swallowed > 1000)
    assert backlog(site) == 90
    far_broker.relay.is_silent = False
    wait_for(lambda: {each["seq"] for each in far_broker.items()} == set(range(1, 91)))


def test_a_long_backlog_takes_flat_memory_and_an_alert_goes_first(site, far_broker):
    site.configure(far_broker.config, DEVICES + 'offline_after = "1s"')
    far_broker.set_reachable(False)
    site.ingest(*uplinks(24_000))
    site.start()
    wait_for(lambda: site.alerts("offline"))
    before = peak_mib(site.daemon)
    far_broker.set_reachable(True)
    wait_for(lambda: backlog(site) == 0 and b'"seq":72000' in far_broker.listener.messages[-1][1])
    assert [each["seq"] for each in far_broker.items()] == list(range(1, 72_001))
    assert [topic for topic, _ in far_broker.listener.messages[:2]] == ["rimegate/test/status", "rimegate/test/alerts"]
    assert peak_mib(site.daemon) - before < 15


def test_a_refused_publish_is_not_sent_and_holds_up_no_other_log(site, new_broker):
    acl = site.folder / "acl"
    acl.write_text("topic read #\ntopic readwrite rimegate/test/dead-letters\n")
    broker = new_broker(f"allow_anonymous true\nacl_file {acl}").start()
    listener = broker.listen()
    site.configure(mqtt_upstream(broker.url))
    site.start().ingest(uplink(), uplink(RETIRED))
    wait_for(lambda: listener.items("dead-letters") and "readings refused: Not authorized" in site.logged())
    assert backlog(site) == 3
    acl.write_text("topic read #\ntopic readwrite rimegate/test/readings\n")
    broker.process.send_signal(signal.SIGHUP)
    site.ingest(uplink(RETIRED, NOON + 1), uplink(FRIDGE))
    wait_for(lambda: len(listener.items()) >= 6)


def test_one_denied_topic_does_not_have_the_others_sent_over_and_over(site, new_broker):
    acl = site.folder / "acl"
    acl.write_text("topic read #\ntopic readwrite rimegate/#\ntopic readwrite freezer/readings\n")
    broker = new_broker(f"allow_anonymous true\nacl_file {acl}\nlog_type all\nlog_dest file {site.folder}/said").start()
    listener = broker.listen()
    site.configure(mqtt_upstream(broker.url, 'topic = "{name}/readings"'))
    site.ingest(uplink(), uplink(FRIDGE))
    site.start()
    wait_for(lambda: (site.folder / "said").read_text().count("Denied PUBLISH") >= 6)
    assert len(listener.items()) <= 6


def test_an_item_too_large_for_the_broker_blocks_nothing(site, new_broker):
    broker = new_broker("allow_anonymous true\nmax_packet_size 1000").start()
    listener = broker.listen()
    site.configure(mqtt_upstream(broker.url))
    site.run("devices", "set", "fridge", "address=" + "x" * 1500)
    site.ingest(uplink(FRIDGE), *uplinks(5))
    site.start()
    wait_for(lambda: len(listener.items()) == 15)
    assert site.reasons() == ["refused"] * 3


def test_topics_from_columns_stay_text_and_the_will_says_offline(site, broker):
    listener = broker.listen()
    site.configure(mqtt_upstream(broker.url, 'topic = "{site}/{address}/{name}/{sensor}"\nbatch = 1'))
    site.run("devices", "set", "freezer", "address=A/+#\t{name}")
    site.start().ingest(uplink(hex_=payload(-20)))
    wait_for(lambda: len(listener.messages) == 4)
    topic, body = listener.messages[2]
    assert (topic, json.loads(body)["value"]) == ("test/A____{name}/freezer/temperature", -20)
    site.kill()
    wait_for(lambda: listener.messages[-1] == ("rimegate/test/status", b"offline"))
    assert listener.messages[0] == ("rimegate/test/status", b"online")


def test_a_line_torn_by_a_power_cut_is_mended(site):
    site.configure(FarFile.config)
    (site.folder / "out").mkdir()
    (site.folder / "out/readings.jsonl").write_text('{"seq":0}\n{"seq":1,"si')
    site.start().ingest(uplink())
    wait_for(lambda: backlog(site) == 0)
    assert [each["seq"] for each in FarFile(site, None, None).items()] == [0, 1, 2, 3]


def test_an_upstream_that_left_the_config_keeps_its_backlog_for_a_week(site, monkeypatch):
    monkeypatch.setattr(readings, "FOLD_AT", 1)
    site.configure(FarFile.config)
    store = site.open().store
    for message in uplinks(3):
        site.take(message)
    for days, kept, state in ((0, 9, "open"), (6, 9, "open"), (7, 3, "closed")):
        review_cursors(store, [], NOON + days * DAY)
        store.trim()
        assert len(store.readings.after(0, 1000)[0]) == kept
        assert [alert["state"] for alert in site.alerts("upstream-removed")] == [state]
    site.take(uplink(FRIDGE))
    assert [each["seq"] for each in store.readings.after(9, 1000)[0]] == [10, 11, 12]
