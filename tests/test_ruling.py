"""Rules on the way from an uplink to an alert."""

from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.ruling import limits_of
from tests.harness import DAY, FREEZER, FRIDGE, HOUR, MINUTE, NOON, STRANGER, Site, iso, mqtt_input, uplink, wait_for
from tests.ruled import WARM, Ruled, datalog, probe

PATIENT = WARM + 'for = "45min"\n'
CHAIN = """
[[filter]]
type = "derivative"
sensor = "smooth"
output = "slope"
per = "1h"
[[filter]]
type = "ewma_irregular"
sensor = "probe_temperature"
output = "smooth"
tau = "30min"
[[filter]]
type = "leaky_bucket"
output = "chatter"
leak = 2
per = "1h"
[[metric]]
type = "count"
sensor = "probe_temperature"
output = "reports"
every = "1h"
[[trigger]]
name = "rising"
sensor = "slope"
above = 5
release = 0
[[trigger]]
name = "sparse"
devices = { name = "freezer" }
sensor = "reports"
below = 1
[[trigger]]
name = "chatty"
sensor = "chatter"
above = 3
"""


def at(minute):
    return iso(NOON + minute * MINUTE)


def test_fault_15_a_restart_remembers_that_a_threshold_was_tripped(site, broker):
    site.configure(mqtt_input(broker.url) + WARM + 'message = "Too warm"\nrelease_message = "Cold again"')
    for minute, value in enumerate([-12, -16, -18]):
        site.start().wait_until("inputs", "up")
        broker.publish(probe(value, minute))
        wait_for(lambda value=value: value in site.values("probe_temperature"))
        site.kill()
        assert [alert["state"] for alert in site.alerts("warm")] == ["closed" if value == -18 else "open"]
    [alert] = site.alerts("warm")
    expected = {"opened": at(0), "closed": at(2), "value": -12, "message": "Too warm", "outcome": "Cold again"}
    assert expected.items() <= alert.items()
    assert not alert["end_unknown"]


def test_fault_6_a_missing_probe_value_is_an_alert_and_the_built_in_sensor_never_stands_in(site):
    site.configure(WARM)
    site.ingest(*(uplink(time=NOON + n * 20 * MINUTE, hex_="cba4089801c2007fff7fff") for n in range(4)))
    [alert] = site.json("alerts", "list")
    assert (alert["rule"], alert["name"], alert["opened"]) == ("missing-value", "freezer", at(40))
    assert "probe_temperature" in alert["message"]
    site.ingest(probe(-20, 80))
    assert site.json("alerts", "list") == []


def test_a_value_is_missing_when_frames_hold_nothing_or_only_suspect_values(site):
    ruled = Ruled(site, WARM)
    ruled.report(-20, 85, -20, None, -20)
    assert ruled.alerts() == []
    ruled.report(85, 85, 85, -20, start=100)
    for minute in range(180, 280, 20):
        ruled.until(minute)
        ruled.take(uplink(time=NOON + minute * MINUTE, hex_="00"))
    assert ruled.alerts("rule", "state") == [("missing-value", "closed"), ("missing-value", "open")]
    ruled.restart("")
    assert ruled.alerts("outcome")[-1] == ("the value is no longer watched",)


def test_a_value_that_is_still_missing_is_raised_again_once_the_device_is_back_in_service(site):
    ruled = Ruled(site, WARM)
    ruled.report(None, None, None)
    for active in (0, 1):
        site.run("devices", "set", "freezer", f"active={active}")
    ruled.report(None, None, None, start=60)
    assert ruled.alerts("rule", "state") == [("missing-value", "closed"), ("missing-value", "open")]


def test_fault_16_a_breach_whose_sensor_died_can_be_acknowledged_and_closed(site):
    site.configure('[[trigger]]\nname = "warm"\nsensor = "probe_temperature"\nabove = 8')
    site.ingest(probe(12, 0, FRIDGE))
    site.run("devices", "replace", "fridge", STRANGER)
    site.run("alerts", "ack", 1, "--by", "ana", "--note", "moved the stock")
    [alert] = site.json("alerts", "list")
    assert (alert["acknowledged"]["by"], alert["acknowledged"]["note"]) == ("ana", "moved the stock")
    assert "ana" in site.run("alerts", "list").stdout
    site.run("alerts", "close", 1, "--by", "ben", "--note", "the sensor died")
    [alert] = site.alerts("warm")
    assert (alert["state"], alert["end_unknown"]) == ("closed", True)
    assert [(each["action"], each["by"]) for each in alert["actions"]] == [("acknowledged", "ana"), ("closed", "ben")]
    assert "closed already" in site.run("alerts", "close", 1, "--note", "again", exit_code=1).stderr
    assert "one line" in site.run("alerts", "ack", 1, "--by", "a\udcff", exit_code=1).stderr
    assert "no alert" in site.run("alerts", "ack", 10**30, exit_code=1).stderr


def test_a_breach_that_goes_on_after_being_closed_by_hand_is_raised_again(site):
    site.configure(WARM)
    site.ingest(probe(-12, 0))
    site.run("alerts", "close", 1, "--note", "looks fine")
    site.ingest(probe(-11, 20))
    assert [alert["state"] for alert in site.alerts("warm")] == ["closed", "open"]


def test_a_release_after_a_silence_leaves_the_end_unknown(site):
    site.configure(WARM)
    site.ingest(probe(-12, 0), probe(-20, 600))
    assert [(alert["state"], alert["end_unknown"]) for alert in site.alerts("warm")] == [("closed", True)]


def test_what_the_old_sensor_measured_on_a_desk_does_not_count(site):
    ruled = Ruled(site, WARM)
    ruled.report(-20, 22)
    site.run("devices", "replace", "freezer", STRANGER, "--at", at(10))
    ruled.round()
    assert ruled.alerts("outcome") == [("the sensor was replaced",)]
    ruled.report(-12, start=40, box=STRANGER)
    assert ruled.alerts("state", "deviceid")[1:] == [("open", STRANGER)]


def test_late_backfilled_and_future_readings_neither_disturb_nor_deafen(site):
    ruled = Ruled(site, PATIENT)
    ruled.until(100)
    ruled.take(probe(-20, 0), probe(-12, 365 * 24 * 60), probe(-12, 20), probe(-12, 40))
    ruled.take(probe(-20, 30), datalog(-20, first_minute=50, minute=51), probe(-12, 60), probe(-12, 80))
    assert ruled.alerts("rule", "since", "opened", "state") == [("warm", at(20), at(80), "open")]


def test_a_clock_that_steps_back_does_not_deafen(site):
    ruled = Ruled(site, WARM)
    ruled.report(-20)
    site.clock.wall -= 6 * HOUR
    ruled.settle()
    ruled.take(probe(-12, -359))
    assert ruled.alerts("rule") == [("warm",)]


def test_backfill_shows_a_missed_breach_once_however_it_arrives(site):
    ruled = Ruled(site, PATIENT)
    ruled.report(-20)
    ruled.report(-20, start=200)
    ruled.take(datalog(-12, -20, -14, first_minute=20, minute=201))  # a defrost, and the start of a thaw
    assert ruled.alerts() == []
    ruled.take(datalog(-9, -4, -6, first_minute=80, minute=202))
    assert ruled.alerts("rule", "opened", "end_unknown") == [("missed-excursion", at(60), True)]
    ruled.take(datalog(-19, -20, -20, first_minute=140, minute=203))
    keys = "rule", "state", "opened", "closed", "value", "end_unknown"
    assert ruled.alerts(*keys) == [("missed-excursion", "closed", at(60), at(140), -4, False)]


def test_backfill_within_a_live_alert_adds_nothing(site):
    ruled = Ruled(site, WARM)
    ruled.report(-12)
    ruled.report(-10, start=40)
    ruled.take(datalog(-11, first_minute=20, minute=41))
    assert ruled.alerts("rule", "state") == [("warm", "open")]


def test_derived_series_are_stored_in_the_same_batch_and_metrics_tick_alone(site):
    ruled = Ruled(site, CHAIN)
    ruled.take(probe(-20, 0))
    ruled.until(40)
    ruled.take(probe(-20, 20), probe(-5, 40))
    assert [each["unit"] for each in site.readings("--sensor", "slope")] == ["°C/h"] * 3
    assert ruled.alerts("rule", "opened") == [("rising", at(40))]
    ruled.until(121)
    assert site.values("reports", "--device", "freezer") == [3, 0]
    assert ruled.alerts("rule", "opened")[1:] == [("sparse", at(120))]


def test_idle_rules_write_nothing(site):
    ruled = Ruled(site, PATIENT)
    ruled.report(-20)
    before = ruled.store.database.value("SELECT total_changes()")
    for minute in range(1, 60):
        ruled.until(minute)
    assert ruled.store.database.value("SELECT total_changes()") == before


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.sampled_from([1, 20, 20, 70]), st.sampled_from([None, -20, -16, -12, -12, 0]), st.booleans()),
        min_size=8,
        max_size=16,
    )
)
def test_restarts_at_any_points_change_no_alert(tmp_path_factory, steps):
    def outcome(with_restarts):
        with ExitStack() as exits:
            ruled, minute = Ruled(Site(tmp_path_factory.mktemp("site"), exits), PATIENT + CHAIN), 0
            for wait, value, restarts in steps:
                if restarts and with_restarts:
                    ruled.restart()
                ruled.report(value, start=(minute := minute + wait))
                ruled.until(minute + 0.5)
            return ruled.store.alerts.items(closed_too=True), sorted(map(str, ruled.store.history.readings()))

    assert outcome(with_restarts=True) == outcome(with_restarts=False)


def test_a_reload_keeps_a_rule_it_leaves_alone_and_closes_the_others_alerts(site):
    others = WARM.replace('"warm"', '"gone"') + WARM.replace('"warm"', '"moved"')
    ruled = Ruled(site, PATIENT + others)
    ruled.report(-12, -12)
    ruled.restart(PATIENT + 'message = "new words"\n' + WARM.replace('"warm"', '"moved"').replace("-15", "-5"))
    ruled.report(-12, -12, start=40)
    assert ruled.alerts("rule", "since", "outcome") == [
        ("gone", at(0), "the rule was removed"),
        ("moved", at(0), "the rule was changed"),
        ("warm", at(0), None),
    ]


def test_limits_have_their_dates_and_the_first_reach_back(site):
    site.ingest(probe(-20, -9000))
    site.configure(WARM)

    def limits(start=NOON - 365 * DAY, end=NOON + DAY):
        found = limits_of(site.store, site.settings, site.store.devices.find("freezer"), start, end)
        return [(each.above, each.timeout, each.since, each.until) for each in found]

    site.open()
    assert limits() == [(-15, None, None, None)]
    ruled = Ruled(site, WARM)
    for sections in (WARM, PATIENT.replace("-15", "-12"), ""):
        site.clock.advance(HOUR)
        ruled.restart(sections)
    assert limits() == [(-15, None, None, NOON + 2 * HOUR), (-12, 45 * MINUTE, NOON + 2 * HOUR, NOON + 3 * HOUR)]
    assert limits(NOON + 2 * HOUR) == limits()[1:]


def test_a_profile_switches_rules_on_while_running(site):
    ruled = Ruled(site, WARM.replace('name = "freezer"', 'Profile = ["freezer", "chest"]'))
    ruled.report(-12)
    assert "applies to no device" in site.run("check").stderr
    site.run("devices", "set", "freezer", "profile=Freezer")
    ruled.report(-12, start=20)
    assert ruled.alerts("opened") == [(at(20),)]


def test_rules_try_gives_what_a_live_run_did_and_changes_nothing(site):
    values = [-20, -12, -20, -12, -11, -3, -16, -18, -12, -12, -12, -12]
    site.ingest(*(probe(value, 20 * number) for number, value in enumerate(values)))
    site.configure(PATIENT + CHAIN)
    before = site.readings(), site.json("alerts", "list", "--all")
    tried = site.json("rules", "try")
    assert (site.readings(), site.json("alerts", "list", "--all")) == before
    assert [(each["since"], each["closed"], each["peak"]) for each in tried if each["rule"] == "warm"] == [
        (at(60), at(140), -3),
        (at(160), None, -12),
    ]
    assert "warm" not in site.run("rules", "try", "--from", at(100), "--to", at(200)).stdout
    for file in site.folder.glob("rimegate.db*"):
        file.unlink()
    site.ingest(*(probe(value, 20 * number) for number, value in enumerate(values)))
    keys = "rule", "deviceid", "opened", "closed", "value", "message"
    live = site.json("alerts", "list", "--all")
    assert sorted([each[key] or "" for key in keys] for each in live) == sorted(
        [each[key] or "" for key in keys] for each in tried
    )


def test_a_devices_alerts_by_span_and_by_page(site):
    ruled = Ruled(site, WARM)
    ruled.report(-12, -20, -12, -20, -12)
    alerts, freezer = ruled.store.alerts, ruled.store.devices.holding(FREEZER)
    assert [each.id for each in alerts.of_device(freezer, NOON + 30 * MINUTE, NOON + 80 * MINUTE)] == [2]
    assert [each.id for each in alerts.page(limit=2)] == [3, 2]
    assert [each.id for each in alerts.page(state="closed", device=freezer, before=2)] == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CHAIN.replace('"probe_temperature"\noutput = "smooth"', '"slope"\noutput = "smooth"'), "in the cycle"),
        (CHAIN.replace('output = "chatter"', 'output = "slope"'), "two filters or metrics make 'slope'"),
        (CHAIN.replace('"30min"', '"0s"'), "tau: it must be above zero"),
        (WARM * 2, "two are called 'warm'"),
        (WARM + "below = 3", "give this or below"),
        (WARM.replace("-17", "-10"), "release: it cannot be higher than above"),
        (WARM.replace("-15", "nan"), "ordinary numbers"),
        (WARM + "for = 45", "for: write it as text"),
        (WARM + 'severity = "high"', "use one of: info, warning, critical"),
        (WARM.replace('"warm"', '"offline"'), "a built-in alert"),
        (WARM.replace("{ name", "{ appkey"), "is a secret"),
        ('[[metric]]\ntype = "mean"\noutput = "m"\nevery = "1h"', "sensor: missing"),
        ('[[notify]]\nname = "a"', "give this or url_file"),
        ('[[notify]]\nurl = ""\nurl_file = "url"', "and not both"),
        ('[[notify]]\nurl = "ntfi://hunter2"', "Apprise does not understand it"),
        ('[[notify]]\nurl_file = "absent"', "cannot read the secret"),
        ('[heartbeat]\nurl = "file:///hunter2"', "[heartbeat] url: it must be one URL"),
    ],
)
def test_a_mistake_in_a_rule_or_route_is_named(site, text, message):
    site.configure(text)
    output = site.run("check", exit_code=1).stderr
    assert message in output
    assert "hunter2" not in output


def test_the_daemon_ticks_metrics_and_follows_a_reload(site):
    metric = '[[metric]]\ntype = "count"\ndevices = { name = "freezer" }\noutput = "reports"\nevery = "200ms"\n'
    site.configure(metric + '[[trigger]]\nname = "quiet"\nsensor = "reports"\nbelow = 0')
    site.start()
    wait_for(lambda: site.alerts("quiet"))
    site.configure(metric)
    wait_for(lambda: [alert["outcome"] for alert in site.alerts("quiet")] == ["the rule was removed"])
    assert set(site.values("reports")) == {0}


def test_a_trigger_for_all_asks_an_unwatched_device_only_for_what_it_has_had(site):
    ruled = Ruled(site, WARM.replace('devices = { name = "freezer" }', ""))
    site.run("devices", "set", "freezer", "offline_after=off")
    ruled.report(None, None, None, None)
    assert ruled.alerts() == []
    ruled.report(-20, None, None, None, start=100)
    assert ruled.alerts("rule") == [("missing-value",)]
