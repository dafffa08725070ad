"""A machine with no clock battery: it boots slow, its clock steps either way, or it never sees NTP."""

import pytest

from gateway.delivery import review_cursors
from gateway.model import Health, Message
from gateway.store import spans
from gateway.watch import Watch
from tests.far_ends import FarFile
from tests.harness import DAY, FREEZER, FRIDGE, HOUR, MINUTE, NOON, iso, payload, uplink
from tests.ruled import WARM, Ruled, notify
from tests.test_backfill import Box

PATIENT = WARM + 'for = "45min"\n'
SMOOTH = '[[filter]]\ntype = "ewma"\nsensor = "probe_temperature"\noutput = "smooth"\nalpha = 0.5\n'
COUNT = '[[metric]]\ntype = "count"\ndevices = { name = "freezer" }\noutput = "reports"\nevery = "30min"\n'
either_way = pytest.mark.parametrize("error", [-6 * HOUR - 7, 6 * HOUR + 7], ids=["slow", "fast"])
either_feed = pytest.mark.parametrize("own_times", [False, True], ids=["stamped", "dated"])


class Pi(Ruled):
    """It keeps the true time beside its own. Its freezer and fridge report every twenty minutes."""

    def __init__(self, site, sections, error=0, own_times=False, standing="doubtful"):
        self.true, self.own_times, self.probe, self.boxes = NOON, own_times, -20, [FREEZER, FRIDGE]
        site.clock.wall += error
        site.clock.is_trusted, site.clock.is_known = standing != "doubtful", standing != "unknown"
        super().__init__(site, sections)

    def restart(self, sections=None):
        self.watch = None
        super().restart(sections)

    def round(self):
        self.watch = self.watch or Watch(self.store, self.config, self.clock)
        self.watch.round({"feed": Health(True)})
        super().round()

    def hear(self):
        time = self.true if self.own_times else None
        self.take(*(uplink(box, time, hex_=payload(22, self.probe)) for box in self.boxes))

    def run_to(self, minute):
        while self.true < NOON + minute * MINUTE:
            self.true += MINUTE
            self.clock.advance(MINUTE)
            self.round()
            if (self.true - NOON) % (20 * MINUTE) == 0:
                self.hear()

    def synchronise(self):
        self.clock.wall, self.clock.is_trusted, self.clock.is_known = self.true, True, True

    def power_cut(self, length, behind):
        self.watch.beat()
        self.true += length
        self.clock.reboot(self.true - behind)
        self.clock.is_trusted = False
        self.restart()

    def minute_of(self, condition):
        """The true minute at which it first holds."""
        for minute in range((self.true - NOON) // MINUTE, 1500):
            self.run_to(minute)
            if condition():
                return minute
        pytest.fail("it never held")

    def stored(self, sensor="probe_temperature"):
        readings = self.site.readings("--device", "freezer", "--sensor", sensor)
        return [(each["time"], each.get("flags")) for each in readings]


def at(*minutes, flags=None):
    return [(iso(NOON + minute * MINUTE), flags) for minute in minutes]


@either_way
@pytest.mark.parametrize("standing", ["doubtful", "unknown"])
def test_two_uplinks_before_the_step_are_redated_and_nothing_is_raised(site, error, standing):
    pi = Pi(site, PATIENT + SMOOTH, error, standing=standing)
    pi.probe = -10
    pi.run_to(41)
    assert [flags for _, flags in pi.stored()] == [["clock"] if standing == "doubtful" else None] * 2
    sent = pi.store.readings.after(0, 100)[0]
    pi.synchronise()
    pi.run_to(79)
    assert pi.alerts() == []
    assert pi.stored() == pi.stored("smooth") == at(20, 40, flags=["clock"]) + at(60)
    assert pi.store.readings.after(0, 100)[0][: len(sent)] == sent
    pi.run_to(80)
    assert pi.alerts("rule", "since") == [("warm", iso(NOON + 20 * MINUTE))]


@either_way
@either_feed
@pytest.mark.parametrize("seen_by", ["a round", "an uplink", "a restart"])
def test_every_timer_runs_its_length_across_a_step(site, error, own_times, seen_by):
    def story(error):
        pi, minutes = Pi(site_for(error), PATIENT + COUNT, error, own_times), []
        pi.run_to(41)
        pi.probe, pi.boxes = -10, [FREEZER]
        pi.run_to(79)
        pi.true += MINUTE
        pi.clock.advance(MINUTE)
        pi.synchronise()
        {"a round": pi.round, "an uplink": list, "a restart": pi.restart}[seen_by]()
        pi.hear()
        for rule in ("offline", "warm"):
            minutes.append(pi.minute_of(lambda rule=rule: (rule,) in pi.alerts("rule")))
        pi.probe = None
        minutes.append(pi.minute_of(lambda: ("missing-value",) in pi.alerts("rule")))
        assert len(pi.stored("reports")) <= 6
        return minutes, pi.alerts("rule", "name")

    def site_for(error):
        (folder := site.folder / str(error)).mkdir()
        return type(site)(folder, site._exits)

    assert story(error) == story(0)


@either_way
@either_feed
def test_missing_value_is_timed_across_a_step(site, error, own_times):
    pi = Pi(site, WARM, error, own_times)
    pi.run_to(41)
    pi.probe = None
    pi.run_to(65)
    pi.synchronise()
    assert pi.minute_of(pi.alerts) == 100


@either_way
def test_a_feed_with_right_times_works_for_as_long_as_our_clock_is_wrong(site, error):
    pi = Pi(site, PATIENT, error, own_times=True)
    pi.run_to(200)
    pi.probe = -10
    assert pi.minute_of(pi.alerts) == 280
    pi.synchronise()
    pi.run_to(300)
    assert pi.stored() == at(*range(20, 301, 20))
    assert pi.alerts("rule", "opened") == [("warm", iso(NOON + 280 * MINUTE))]


@either_way
def test_escalation_and_repeats_keep_their_delays_and_the_alert_is_redated(site, error):
    pi = Pi(site, WARM + notify() + notify("deputy", 'after = "30min"'), error)
    pi.probe = -10
    pi.run_to(25)
    pi.synchronise()
    pi.loop.run_until_complete(pi.routes[1].look())
    assert pi.minute_of(lambda: pi.titles("deputy")) == 52
    assert pi.minute_of(lambda: len(pi.titles()) > 1) == 82
    assert pi.alerts("opened") == [(iso(NOON + 20 * MINUTE),)]


@either_way
def test_a_silence_lasts_as_long_as_was_asked(site, error):
    pi = Pi(site, WARM + notify(), error)
    pi.store.alerts.silences.set(pi.store.devices.find("freezer"), "ana", pi.clock.now(), HOUR)
    pi.probe = -10
    pi.run_to(25)
    pi.synchronise()
    assert pi.minute_of(pi.titles) == 61


@either_way
def test_a_message_that_arrived_before_the_step_and_is_stored_after_it(site, error):
    pi = Pi(site, "", error)
    message = Message("feed", uplink(time=None, hex_=payload(22, -20)).encode(), pi.clock.now())
    pi.synchronise()
    pi.runtime.intake.take([message])
    assert pi.stored() == at(0)


def test_the_step_shows_how_long_the_power_was_off(site):
    pi = Pi(site, "", standing="synchronised")
    pi.run_to(30)
    pi.power_cut(6 * HOUR + 10 * MINUTE, behind=6 * HOUR)
    pi.run_to(430)
    assert pi.alerts() == []
    pi.synchronise()
    pi.run_to(600)
    assert pi.alerts("rule", "opened", "closed") == [
        ("monitoring-gap", iso(NOON + HOUR // 2), iso(NOON + 400 * MINUTE))
    ]
    assert pi.stored()[:3] == at(20) + at(420, flags=["clock"]) + at(440)


def test_a_boot_behind_the_last_readings_is_neither_deaf_nor_late(site):
    pi = Pi(site, PATIENT, standing="synchronised")
    pi.probe = -10
    pi.run_to(41)
    pi.power_cut(0, behind=6 * HOUR)
    assert pi.minute_of(pi.alerts) == 80


def test_a_synchronised_clocks_readings_stay_and_a_suspend_is_no_step(site):
    pi = Pi(site, "", standing="synchronised")
    pi.run_to(21)
    pi.clock.wall += HOUR
    pi.clock.is_known = False
    pi.run_to(41)
    pi.clock.wall += 9 * HOUR
    pi.clock.asleep += 9 * HOUR
    pi.run_to(45)
    assert (pi.stored(), pi.alerts()) == (at(20, 100), [])


def test_a_wrong_step_is_undone_by_the_right_one(site):
    pi = Pi(site, "", standing="unknown")
    pi.run_to(21)
    pi.clock.wall -= 50 * HOUR
    pi.run_to(41)
    pi.synchronise()
    pi.run_to(60)
    assert (pi.stored(), pi.alerts()) == (at(20, 40, flags=["clock"]) + at(60), [])


@pytest.mark.parametrize("error", [-HOUR, HOUR])
def test_moving_survives_restarts_and_overwrites_nothing(site, error, monkeypatch):
    monkeypatch.setattr(spans, "_ROWS_AT_ONCE", 3)
    pi = Pi(site, "", error)
    pi.run_to(200)
    taken = 20 if error > 0 else 200
    pi.take(uplink(time=NOON + taken * MINUTE, hex_=payload(22, -5)))
    pi.synchronise()
    pi.round()
    while pi.store.meta.get("moves"):
        pi.restart()
    moved = at(*(minute for minute in range(20, 201, 20) if minute != taken), flags=["clock"])
    assert pi.stored() == sorted([*moved, *at(taken), (iso(NOON + taken * MINUTE + 1), ["clock"])])


def test_a_box_fitted_by_a_fast_clock_is_still_heard_after_the_step(site):
    pi = Pi(site, "", standing="synchronised")
    site.run("devices", "replace", "freezer", "A840410000000009", "--at", iso(NOON))
    pi.store.database.refresh()
    pi.clock.wall -= 6 * HOUR
    assert pi.runtime.intake.take([Message("feed", uplink("A840410000000009", None).encode(), pi.clock.now())]) == {
        "stored": 1
    }


def test_a_site_that_never_sees_ntp_backfills_by_its_own_clock(site):
    site.clock.is_trusted = False
    box = Box(site)
    for _ in range(5):
        box.report()
    box.answer(box.report(lost=2))
    assert site.values() == list(range(8))
    assert all("clock" in each["flags"] for each in site.readings())
    site.clock.reboot(site.clock.now())
    assert [box.report(lost=lost) for lost in (1, 1)][-1][:1] == b"\x30", "its clock is set before anything is asked"


def warm_through_a_power_cut(site, rule):
    pi = Pi(site, rule, standing="synchronised")
    pi.run_to(21)
    pi.probe = -10
    pi.run_to(61)
    pi.power_cut(6 * HOUR, behind=6 * HOUR)
    return pi


def test_an_alert_that_outlasts_a_power_cut_ends_at_its_true_time(site):
    pi = warm_through_a_power_cut(site, WARM)
    pi.run_to(446)
    pi.store.alerts.acknowledge(1, "night shift", pi.clock.now())
    pi.probe = -20
    pi.run_to(466)
    pi.synchronise()
    pi.run_to(470)
    [alert] = site.alerts("warm")
    times = alert["opened"], alert["acknowledged"]["time"], alert["closed"]
    assert times == tuple(iso(NOON + minute * MINUTE) for minute in (40, 446, 460))


def test_a_breach_from_before_a_power_cut_keeps_its_start(site):
    pi = warm_through_a_power_cut(site, PATIENT)
    pi.run_to(466)
    pi.synchronise()
    pi.run_to(470)
    assert [(each["since"], each["opened"]) for each in site.alerts("warm")] == [
        (iso(NOON + 40 * MINUTE), iso(NOON + 460 * MINUTE))
    ]


@pytest.mark.parametrize("behind", [4 * HOUR, 6 * HOUR + 5000, 6 * HOUR + 20 * MINUTE, -2 * DAY])
def test_an_outage_gets_its_true_length_whatever_the_clock_showed_at_the_boot(site, behind):
    pi = Pi(site, WARM, standing="synchronised")
    pi.run_to(61)
    pi.power_cut(6 * HOUR, behind)
    pi.run_to(446)
    pi.synchronise()
    pi.run_to(450)
    [gap] = site.alerts("monitoring-gap")
    assert (gap["opened"], gap["closed"]) == (iso(NOON + 61 * MINUTE), iso(NOON + 421 * MINUTE))
    assert "for 6 h" in gap["message"]


def test_a_step_does_not_end_the_week_of_an_upstream_that_left_the_config(site):
    pi = Pi(site, FarFile.config, error=-8 * DAY)
    pi.restart("")
    review_cursors(pi.store, [], pi.clock.now())
    pi.synchronise()
    pi.run_to(1)
    review_cursors(pi.store, [], pi.clock.now())
    assert pi.alerts("rule", "state") == [("upstream-removed", "open")]


def test_a_step_of_a_clock_that_was_right_shows_no_outage(site):
    pi = Pi(site, WARM, standing="synchronised")
    pi.power_cut(MINUTE, behind=0)
    pi.synchronise()
    pi.run_to(30)
    pi.clock.wall += 6 * HOUR
    pi.run_to(35)
    assert site.alerts("monitoring-gap") == []
