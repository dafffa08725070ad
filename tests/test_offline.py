import pytest

from gateway.model import Health
from gateway.watch import Watch
from tests.harness import DAY, DEVICES, FREEZER, FRIDGE, HOUR, MINUTE, NOON, STRANGER, iso, mqtt_input, uplink, wait_for


class Monitored:
    """The daemon's watch, on a clock that moves a minute at a time."""

    def __init__(self, site):
        self.site, self.inputs = site, {"feed": Health(True), "other": Health(True)}
        site.configure(devices=DEVICES + 'offline_after = "60min"')
        self.restart()

    def restart(self, after=0):
        self.site.clock.advance(after)
        self.watch = Watch(self.site.open().store, self.site.settings, self.site.clock)
        self.watch.round(self.inputs)

    def minutes_pass(self, minutes, talking=()):
        for _ in range(minutes):
            self.site.clock.advance(MINUTE)
            self.site.store.database.refresh()
            self.watch.round(self.inputs)
            if talking:
                self.hear(*talking)

    def hear(self, *boxes, input_="feed"):
        self.site.take(*(uplink(box, None) for box in boxes), input_=input_)

    def offline(self):
        return [(alert["name"], alert["opened"], alert["state"]) for alert in self.site.alerts("offline")]


@pytest.fixture
def monitored(site):
    return Monitored(site)


def test_silence_raises_one_alert_which_a_restart_neither_forgets_nor_repeats(monitored):
    monitored.hear(FREEZER)
    monitored.minutes_pass(50)
    monitored.restart()
    monitored.minutes_pass(9)
    assert monitored.offline() == []
    monitored.minutes_pass(1)
    both = [("freezer", iso(NOON + HOUR), "open"), ("fridge", iso(NOON + HOUR), "open")]
    assert monitored.offline() == both
    monitored.restart()
    monitored.minutes_pass(200)
    assert monitored.offline() == both


def test_the_alert_closes_on_return_and_the_next_silence_is_timed_afresh(monitored):
    monitored.minutes_pass(70, talking=[FRIDGE])
    monitored.hear(FREEZER)
    monitored.minutes_pass(61, talking=[FRIDGE])
    assert monitored.offline() == [
        ("freezer", iso(NOON + HOUR), "closed"),
        ("freezer", iso(NOON + 130 * MINUTE), "open"),
    ]


def test_a_long_stop_is_one_notice_and_no_storm(site):
    fleet = [f"A8404100000001{number:02X}" for number in range(40)]
    site.table.write_text("deviceid,partnumber\n" + "".join(f"{box},lht65n\n" for box in fleet))
    monitored = Monitored(site)
    monitored.minutes_pass(10, talking=fleet)
    monitored.restart(after=3 * HOUR)
    monitored.minutes_pass(20)
    monitored.minutes_pass(45, talking=fleet[1:])
    assert [(each["rule"], each["name"]) for each in site.json("alerts", "list", "--all")] == [
        ("monitoring-gap", None),
        ("offline", fleet[0]),
    ]


def test_the_timer_pauses_while_the_devices_own_input_is_down(monitored):
    monitored.hear(FREEZER)
    monitored.hear(FRIDGE, input_="other")
    monitored.minutes_pass(29)
    monitored.inputs["feed"] = Health(False, "unplugged")
    monitored.minutes_pass(300)
    assert [name for name, *_ in monitored.offline()] == ["fridge"]
    monitored.inputs["feed"] = Health(True)
    monitored.minutes_pass(31)
    assert monitored.offline()[1:] == [("freezer", iso(NOON + 360 * MINUTE), "open")]
    assert [alert["state"] for alert in monitored.site.alerts("input-down")] == ["closed"]


def test_stale_data_is_stored_but_hides_nothing(monitored):
    monitored.minutes_pass(60, talking=[FRIDGE])
    monitored.site.take(uplink(time=NOON - 3 * DAY), retained=True)
    monitored.site.take(uplink(time=NOON + 3 * DAY), retained=True)
    assert len(monitored.site.values("temperature", "--device", "freezer")) == 2
    assert monitored.offline() == [("freezer", iso(NOON + HOUR), "open")]


def test_a_future_date_counts_from_its_arrival_and_only_once(monitored):
    for _ in range(6):
        monitored.site.take(uplink(time=NOON + 365 * DAY))
        monitored.minutes_pass(10, talking=[FRIDGE])
    assert monitored.offline() == [("freezer", iso(NOON + HOUR), "open")]


@pytest.mark.parametrize("step", [6 * HOUR, -6 * HOUR])
def test_a_step_of_the_clock_neither_raises_nor_hides_an_alert(monitored, step):
    monitored.hear(FREEZER)
    monitored.site.clock.wall += step
    monitored.minutes_pass(55, talking=[FRIDGE])
    assert monitored.offline() == []
    monitored.minutes_pass(70, talking=[FRIDGE])
    assert [name for name, *_ in monitored.offline()] == ["freezer"]


def test_a_devices_own_limit_and_message_win(monitored):
    monitored.site.run("devices", "set", "freezer", "offline_after=5min", "offline_message=Check the walk-in")
    monitored.site.run("devices", "set", "fridge", "offline_after=off")
    monitored.minutes_pass(100)
    [alert] = monitored.site.alerts("offline")
    assert (alert["opened"], alert["message"]) == (iso(NOON + 5 * MINUTE), "Check the walk-in")


@pytest.mark.parametrize(
    "command",
    [
        ["remove", "fridge"],
        ["set", "fridge", "active=0"],
        ["set", "fridge", "offline_after=off"],
        ["replace", "fridge", STRANGER],
    ],
)
def test_a_dead_sensor_stops_alerting_once_it_is_dealt_with(monitored, command):
    monitored.minutes_pass(60, talking=[FREEZER])
    monitored.site.run("devices", *command)
    monitored.minutes_pass(2)
    assert [state for *_, state in monitored.offline()] == ["closed"]


def test_the_daemon_raises_and_closes_the_alert(site, broker):
    site.configure(mqtt_input(broker.url), DEVICES + 'offline_after = "1s"')
    site.start()
    wait_for(lambda: len(site.alerts("offline")) == 2)
    broker.publish(uplink(time=None))
    wait_for(lambda: site.alerts("offline")[0]["state"] == "closed")
    wait_for(lambda: "alert closed: heard again" in site.logged())


def test_an_alert_closed_by_hand_stays_closed_until_the_next_silence(monitored):
    monitored.minutes_pass(60, talking=[FRIDGE])
    monitored.site.run("alerts", "close", 1, "--note", "a new sensor is on order")
    monitored.restart()
    monitored.minutes_pass(100, talking=[FRIDGE])
    assert [state for *_, state in monitored.offline()] == ["closed"]
    monitored.hear(FREEZER)
    monitored.minutes_pass(61, talking=[FRIDGE])
    assert [state for *_, state in monitored.offline()] == ["closed", "open"]
