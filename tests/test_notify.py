"""Who is told what, and when."""

import email
import email.policy
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import groupby, takewhile
from threading import Thread

from aiosmtpd.controller import Controller

from firmware_sim.fleet import Fleet
from firmware_sim.formats import wrap
from gateway.errors import StorageError
from gateway.model import Health
from gateway.watch import Watch
from tests.harness import DAY, FRIDGE, HOUR, MINUTE, NOON, free_port, mqtt_upstream, wait_for
from tests.ruled import WARM, Ruled, datalog, notify, probe, sample_triggers

ON_CALL_AND_DEPUTY = WARM + notify() + notify("deputy", 'after = "30min"\nrepeat = "off"')
ALL_WARM = WARM.replace('devices = { name = "freezer" }', "")


def test_the_message_says_which_unit_where_how_warm_and_since_when(site):
    ruled = Ruled(site, WARM + 'for = "30min"\n' + notify(extra="fahrenheit = true"))
    ruled.report(-14, -13, -10)
    assert ruled.sent["on-call"] == [
        (
            "test: Walk-in freezer warm",
            "Walk-in freezer (freezer), Kitchen: warm. probe_temperature was 14 °F (-10 °C) at 2026-03-01 07:40;"
            " the upper limit is 5 °F (-15 °C). Since 2026-03-01 07:00. (Alert 1)\n\n"
            "To acknowledge: rimegate alerts ack 1",
        )
    ]


def test_it_repeats_and_escalates_across_restarts_and_says_when_it_is_over(site):
    ruled = Ruled(site, ON_CALL_AND_DEPUTY)
    ruled.report(-12)
    ruled.report(-8, start=20)
    ruled.restart()
    ruled.until(29)
    assert (len(ruled.titles()), ruled.titles("deputy")) == (1, [])
    ruled.until(31)
    ruled.restart()
    ruled.until(61)
    assert "-8 °C" in ruled.sent["on-call"][-1][1]
    ruled.report(-20, start=100)
    ruled.until(500)
    warm = "Walk-in freezer warm"
    assert ruled.titles() == [warm, f"{warm} is still open", f"{warm} is over"]
    assert ruled.titles("deputy") == [warm, f"{warm} is over"]


def test_an_acknowledgement_stops_repeats_and_escalation_but_closes_nothing(site):
    ruled = Ruled(site, ON_CALL_AND_DEPUTY)
    ruled.report(-12)
    site.run("alerts", "ack", 1)
    ruled.until(500)
    assert (len(ruled.titles()), ruled.alerts("state")) == (1, [("open",)])
    ruled.report(-20, start=520)
    assert (ruled.titles()[1:], ruled.titles("deputy")) == (["Walk-in freezer warm is over"], [])


def test_a_silence_covers_what_ends_within_it_and_only_delays_what_does_not(site):
    ruled = Ruled(site, ON_CALL_AND_DEPUTY)
    ruled.store.alerts.silences.set(ruled.store.devices.find("freezer"), "ana", NOON, 2 * HOUR)
    ruled.report(-12, -20, -12, -12, -12, -12)
    assert (ruled.titles(), len(ruled.alerts())) == ([], 2)
    ruled.until(120)
    assert (ruled.titles(), ruled.titles("deputy")) == (["Walk-in freezer warm"], [])


def test_a_silence_does_not_hide_a_breach_from_before_it(site):
    ruled = Ruled(site, WARM + notify())
    ruled.store.alerts.silences.set(ruled.store.devices.find("freezer"), "ana", NOON, HOUR)
    ruled.take(datalog(-20, -3, -20, first_minute=-90, minute=0))
    ruled.until(70)
    ruled.take(probe(-12, -9000), probe(-20, -8980))
    ruled.settle()
    assert ruled.titles() == [f"Walk-in freezer {each} is already over" for each in ("missed-excursion", "warm")]


def test_a_silence_is_set_listed_and_ended_by_command(site):
    site.run("alerts", "silence", "freezer", "--for", "2h")
    assert "freezer is silenced until" in site.run("alerts", "list").stderr
    site.run("alerts", "silence", "freezer", "--for", "off")
    assert "silenced" not in site.run("alerts", "list").stderr
    assert "--for: 'soon'" in site.run("alerts", "silence", "freezer", "--for", "soon", exit_code=1).stderr


def test_alerts_that_open_together_are_one_message_and_routes_choose_theirs(site):
    routes = notify("cafe", 'devices = { address = "Cafe" }') + notify("grave", 'severity = "critical"')
    ruled = Ruled(site, ALL_WARM + 'severity = "warning"\n' + notify() + routes)
    ruled.take(probe(-12, 0))
    ruled.round()
    site.clock.advance(1000)
    ruled.take(probe(4, 0, FRIDGE))
    ruled.settle()
    assert [ruled.titles(each) for each in ruled.sent] == [["2 alerts"], ["Milk fridge warm"], []]
    with ruled.store.transaction():
        ruled.store.alerts.open("input-down", "feed", site.clock.now(), "input feed is down")
    ruled.settle()
    assert [ruled.titles(each)[-1] for each in ruled.sent] == ["input-down"] * 3


def test_old_history_is_one_summary_however_slowly_it_comes(site):
    ruled = Ruled(site, ON_CALL_AND_DEPUTY)
    for block in range(6):
        minutes = range(-500_000 + block * 2000, -498_000 + block * 2000, 20)
        ruled.take(*(probe(-12 if block in (0, 5) and minute % 100 == 0 else -20, minute) for minute in minutes))
        ruled.round()
        site.clock.advance(1500)
    ruled.settle()
    ruled.until(100)
    [(title, body)] = ruled.sent["on-call"]
    assert (title, body.count("\n"), ruled.titles("deputy")) == ("test: 40 alerts already over", 1, [])
    assert "40 times" in body


def test_a_new_route_hears_of_what_is_open_and_not_of_old_times(site):
    ruled = Ruled(site, WARM)
    ruled.report(-12, -20, -12)
    ruled.restart(WARM + notify())
    ruled.settle()
    assert ruled.titles() == ["Walk-in freezer warm"]


def test_a_missed_breach_reaches_the_first_route_even_if_that_has_a_delay(site):
    ruled = Ruled(site, WARM + notify(extra='after = "5min"') + notify("deputy", 'after = "1h"'))
    ruled.take(datalog(-20, -3, -20, first_minute=-90, minute=0))
    ruled.settle()
    assert (ruled.titles(), ruled.titles("deputy")) == (["Walk-in freezer missed-excursion is already over"], [])


def test_a_database_that_cannot_be_written_is_told_of_at_once(site):
    ruled = Ruled(site, notify())
    ruled.runtime.note_trouble(StorageError("database or disk is full", disk_full=True))
    ruled.settle()
    assert ruled.titles() == ["nothing can be stored"]


def test_a_month_of_forty_units_tells_of_the_three_failures_and_nothing_else(site):
    fleet = Fleet.campus(40, seed=5)
    units = {sensor.name: sensor for sensor in fleet.sensors}
    units["freezer-4"].cabinet.fails_after_s = 9.3 * 86400
    units["fridge-11"].cabinet.fails_after_s = 17.6 * 86400
    units["freezer-17"].dies_after_s = 24.1 * 86400
    fleet.write_table(site.table)
    ruled = Ruled(site, sample_triggers() + notify())
    watch, first_told, brief_warmings = Watch(ruled.store, ruled.config, site.clock), {}, 0
    month = takewhile(lambda frame: frame.elapsed_s < 30 * 86400, fleet.frames())
    for slot, frames in groupby(month, lambda frame: int(frame.elapsed_s // 1200)):
        frames = list(frames)
        brief_warmings += sum(-15 < frame.measured["probe_temperature"] < -5 for frame in frames)
        site.clock.advance(NOON + (slot + 1) * 20 * MINUTE - site.clock.now())
        ruled.take(*(wrap(frame, "campus", NOON / 1000 + frame.elapsed_s) for frame in frames))
        watch.round({"feed": Health(True)})
        ruled.settle()
        for _, body in ruled.sent["on-call"]:
            for line in body.splitlines():
                if line and not line.startswith(("Still open:", "To acknowledge")):
                    first_told.setdefault(line.partition(",")[0], (site.clock.now() - NOON) / DAY)
        ruled.sent["on-call"].clear()
    assert brief_warmings > 1000
    assert list(first_told) == ["Freezer 4 (freezer-4)", "Fridge 11 (fridge-11)", "Freezer 17 (freezer-17)"]
    for told, failed in zip(first_told.values(), (9.3, 17.6, 24.1), strict=True):
        assert 0 < (told - failed) * 24 < 3


class Webhook:
    def __init__(self, exits):
        self.status, self.accepted, self.pings = 503, [], []
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), hook.status
                self.send_response(status)
                self.end_headers()
                if status == 200:
                    hook.accepted.append(body)

            def do_GET(self):
                self.send_response(hook.status)
                self.end_headers()
                hook.pings.append(self.path)

            def log_message(self, *_):
                pass

        server = exits.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        exits.callback(server.shutdown)
        Thread(target=server.serve_forever, daemon=True).start()
        self.address = f"127.0.0.1:{server.server_port}"


class Mailbox:
    def __init__(self):
        self.mails = []

    async def handle_DATA(self, _server, _session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


def test_an_alert_reaches_real_http_and_smtp_servers_through_an_outage_of_each_and_a_kill(site, exits):
    hook, mailbox, smtp_port = Webhook(exits), Mailbox(), free_port()
    (site.folder / "url").write_text(f"json://{hook.address}/hunter2\n")
    mail = notify("mail", url=f"mailto://127.0.0.1:{smtp_port}?from=pi@example.org&to=hunter2@example.org")
    site.configure(WARM + mail + '[[notify]]\nname = "hook"\nurl_file = "url"')
    site.run("devices", "set", "freezer", "displayname=<b>Ice</b> @everyone\r\nBcc: x")
    site.start().ingest(probe(-12, 0))
    wait_for(lambda: "status 503" in site.logged() and "cannot be reached" in site.logged(), 90)
    site.kill()
    site.start()
    hook.status = 200
    wait_for(lambda: hook.accepted, 90)
    smtp = Controller(mailbox, "127.0.0.1", smtp_port)
    smtp.start()
    exits.callback(smtp.stop)
    [letter] = wait_for(lambda: mailbox.mails, 90)
    [post] = hook.accepted
    assert "-12 °C" in post["message"]
    assert "@everyone" not in post["message"]
    assert "Kitchen" in letter.get_body(("plain",)).get_content()
    assert not any("<b>" in part.get_content() for part in letter.walk() if part.get_content_type() == "text/html")
    assert "Bcc" not in letter
    assert "hunter2" not in site.logged() + site.run("alerts", "list", "--all", "--json").stdout


def test_alerts_test_proves_a_route_or_says_why_not(site, exits):
    assert "nobody would be told" in site.run("alerts", "test", exit_code=1).stderr
    hook = Webhook(exits)
    site.configure(notify(url=f"json://{hook.address}/hunter2"))
    assert site.run("alerts", "test", exit_code=1).stdout == "on-call: FAILED: the service answered with status 503\n"
    hook.status = 200
    site.run("alerts", "test", "on-call")
    assert [post["title"] for post in hook.accepted] == ["test: test of on-call"]


def test_the_heartbeat_beats_and_a_dead_upstream_or_heartbeat_is_an_alert(site, exits, new_broker):
    hook, broker = Webhook(exits), new_broker()
    heartbeat = f'[heartbeat]\nurl = "http://{hook.address}/hunter2"\nevery = "100ms"\n'
    site.configure(mqtt_upstream(broker.url) + heartbeat + '[alerts]\nupstream_down_after = "1s"')
    site.start()
    wait_for(lambda: {"upstream-down", "heartbeat-down"} <= {each["rule"] for each in site.json("alerts", "list")})
    hook.status, before = 200, len(hook.pings)
    broker.start()
    wait_for(lambda: site.json("alerts", "list") == [] and len(hook.pings) > before + 2)
    assert set(hook.pings) == {"/hunter2"}
    assert "hunter2" not in site.logged()


def test_a_url_in_the_wrong_key_is_not_quoted_and_a_second_one_is_not_ignored(site):
    for section, advice in (
        ('[[notify]]\nurl_file = "json://127.0.0.1/hush"', "give a URL as url"),
        ('[heartbeat]\nurl_file = "http://127.0.0.1/hush"', "give a URL as url"),
        (notify(url="json://127.0.0.1/a, json://127.0.0.1/hush"), "it must be one URL"),
    ):
        site.configure(section)
        said = site.run("check", exit_code=1).output
        assert advice in said and "hush" not in said


def test_status_shows_routes_and_a_restart_does_not_call_a_dead_one_up(site):
    heartbeat = f'[heartbeat]\nurl = "http://127.0.0.1:{free_port()}/hush"\n'
    site.configure(WARM + notify(url=f"json://127.0.0.1:{free_port()}/hush") + heartbeat)
    site.ingest(probe(-12, 0))
    assert site.json("status")["notify"] == [{"name": "on-call", "state": "stopped", "detail": ""}]
    with site.open().store.transaction():
        site.store.alerts.open("notify-down", "on-call", NOON, "notify on-call is down")
    site.start()
    wait_for(lambda: "cannot be reached" in site.json("status")["notify"][0]["detail"])
    assert [alert["state"] for alert in site.alerts("notify-down")] == ["open"]
    said = site.run("status").output
    assert "Heartbeat: down: Connection refused." in said and "hush" not in said
