"""Joins, counters, answers and the downlink queue, on the hand-turned clock."""

from random import Random

import pytest

from firmware_sim.lorawan import Label
from gateway.codecs import lht65
from gateway.lorawan.regions import Rate
from gateway.model import Message
from tests.harness import DAY, HOUR, STRANGER
from tests.radio import (
    ACK,
    ADR,
    ADR_ACK_REQUEST,
    FAR,
    LABEL,
    NEAR,
    Air,
    concentrator,
    frame,
    pull_data,
    push_data,
    write_table,
)

NO_BACKFILL = "backfill = false"
WRONG = "F" * 32


@pytest.fixture
def air(site):
    write_table(site)
    return Air(site, "EU868", NO_BACKFILL)


def test_a_sensor_joins_and_its_old_session_holds_until_the_new_one_is_used(air, site):
    answer = air.send(LABEL.join_request(1), tmst=2**32 - 1)
    assert (answer["tmst"], answer["freq"], answer["ipol"]) == (4_999_999, 868.1, True)
    old = LABEL.join_accept(answer["phy"], 1).session
    air.send(frame(0, 1, old))
    new = air.join(2).session
    air.switch_on()
    for phy in (frame(1, 2, old), frame(0, 3, new), frame(2, 4, old), frame(1, 5, new)):
        air.send(phy)
    assert (site.values(), site.reasons(), air.state()) == ([1, 2, 3, 5], [], "healthy")


def test_the_state_tells_why_a_sensor_gives_no_readings(air, site):
    assert air.state() == "never heard"
    assert air.join(7) and air.state() == "joining"
    assert air.join(3) and air.join(5) and air.state() == "keeps joining"
    air.switch_on()
    assert not air.join(3) and air.state() == "nonce reused"
    site.run("devices", "set", "freezer", f"appkey={WRONG}")
    assert not air.join(9, rssi=-117)
    assert site.json("devices", "show", "freezer").items() >= {"state": "wrong key", "rssi": -117}.items()


def test_a_mistyped_session_key_gives_no_random_readings_and_the_right_one_recovers_them(air, site):
    site.run("devices", "set", "freezer", f"nwkskey={WRONG}")
    air.send(frame(0))
    assert air.state() == "wrong key"
    site.run("devices", "set", "freezer", f"nwkskey={LABEL.columns()['nwkskey']}", f"appskey={WRONG}")
    for counter in range(1, 41):
        air.send(frame(counter))
    site.run("dead-letters", "replay")
    assert (air.state(), site.readings(), set(site.reasons())) == ("wrong key", [], {"wrong-key"})
    site.run("devices", "set", "freezer", f"appskey={LABEL.columns()['appskey']}")
    air.send(frame(41))
    site.run("dead-letters", "replay")
    assert (air.state(), site.values(), site.reasons()) == ("healthy", list(range(1, 42)), [])


def test_what_tells_nothing_about_the_appskey_is_held_back_while_it_is_in_doubt(air, site):
    nonsense, probe_id, status = "cbf67000ffe0017fff7fff", "cbf601020304200100ffff", "0b014101ff0bf6"
    for counter, (port, hex_) in enumerate([(2, nonsense), (2, probe_id), (5, status)]):
        air.send(LABEL.abp.uplink(counter, port, bytes.fromhex(hex_)))
    assert (site.readings(), site.reasons()) == ([], ["wrong-key"] * 3)


def test_random_bytes_seldom_make_sense():
    random = Random(0)
    assert sum(lht65.makes_sense(random.randbytes(11), 2) is not False for _ in range(20_000)) < 120


def test_noise_in_a_signal_strength_costs_no_reading(air, site):
    site.intake.take([Message("bridge", frame(1).hex().encode() + b",-9\xff,\xfe", site.clock.now())])
    assert site.values() == [1]


@pytest.mark.parametrize("counters", [(65534, 65535, 65537), (200_000, 200_001, 230_000)])
def test_counters_have_32_bits_across_a_restart_of_the_gateway(air, site, counters):
    for counter in counters:
        air.switch_on()
        air.send(frame(counter))
    assert site.values() == [counter % 100 for counter in counters]
    assert site.json("devices", "show", "freezer")["f_counter"] == counters[-1]


def test_replayed_forged_and_foreign_frames_leave_no_trace_but_a_count(air, site):
    joined = air.join(1).session
    for session in (LABEL.abp, joined):
        for counter in (1, 2, 3, 1, 3):
            air.send(frame(counter, session=session))
    air.send(frame(4)[:-1] + b"\0")
    for phy in (frame(1, session=Label(STRANGER).abp), Label(STRANGER).join_request(1), b"not LoRaWAN"):
        air.send(phy)
    assert (site.values(), site.reasons(), air.state()) == ([1, 2, 3] * 2, [], "healthy")
    assert site.json("devices", "unknown") == site.json("alerts", "list", "--all") == []
    assert air.board.counts == {"foreign": 2, "noise": 1}
    assert site.json("status")["inputs"][0]["messages"].items() >= {"replayed": 2, "repeat": 2, "forged": 1}.items()


def test_a_restarted_counter_is_one_alert_and_one_command_recovers_its_frames(air, site):
    for counter in (19264, 0, 0, 1):
        air.send(frame(counter))
    [alert] = site.alerts("counter-restart")
    assert "restarted" in alert["message"] and air.state() == "counter restarted"
    site.run("dead-letters", "replay")
    assert (site.values(), site.reasons()) == ([64], ["counter-restart"] * 2)
    site.run("devices", "accept-restart", "freezer")
    assert air.state() == "healthy"
    for counter in (19263, 2):  # a recording from before, and the sensor
        air.send(frame(counter))
    assert (site.values(), site.reasons()) == ([64, 0, 1, 2], [])
    assert [each["state"] for each in site.alerts("counter-restart")] == ["closed"]
    assert "no restart" in site.run("devices", "accept-restart", "freezer", exit_code=1).stderr


def test_an_old_recording_is_not_recovered_with_a_later_restart(air, site):
    for counter in (500, 7, 501):
        air.send(frame(counter))
    assert [each["state"] for each in site.alerts("counter-restart")] == ["closed"]
    air.send(frame(2))
    site.run("devices", "accept-restart", "freezer")
    assert site.values() == [0, 1, 2]


def test_frames_held_back_stay_recoverable_when_the_new_counter_overtakes_the_old(air, site):
    for counter, temperature in ((2, 1), (0, 2), (1, 3), (2, 4), (3, 5)):
        air.send(frame(counter, temperature))
    site.run("devices", "accept-restart", "freezer")
    assert site.values() == [1, 2, 3, 4, 5]


def test_a_device_may_be_allowed_to_restart(air, site):
    site.run("devices", "set", "freezer", "accept_restarts=yes")
    for counter in (19264, 0, 1):
        air.send(frame(counter))
    assert (site.values(), len(site.alerts("counter-restart"))) == ([64, 0, 1], 1)


def test_dead_letters_are_readable_after_a_new_join_and_hold_no_key(air, site):
    site.run("devices", "set", "freezer", "active=0")
    sessions = []
    for nonce in (1, 2):
        sessions.append(air.join(nonce).session)
        air.send(frame(0, nonce, sessions[-1]))
    commands = (("dead-letters", "list"), ("devices", "show", "freezer"), ("devices", "list"), ("status",))
    shown = "".join(site.run(*command, "--json").stdout for command in commands).lower()
    assert not any(key.hex() in shown for key in (LABEL.app_key, sessions[0].nwk_s_key, sessions[0].app_s_key))
    site.run("devices", "set", "freezer", "active=1")
    site.run("dead-letters", "replay")
    assert site.values() == [1, 2]


def test_saved_frames_can_be_ingested(air, site):
    lines = frame(1).hex(), f"{frame(2).hex()};n/a;", f"{frame(3).hex().upper()},-99,2.5"
    assert "3 stored" in site.ingest(*lines)
    assert site.json("devices", "show", "freezer")["rssi"] == -99


def test_a_saved_frames_signal_may_have_a_decimal_comma(air, site):
    site.ingest(f"{frame(1).hex()};-99;2,5")
    assert site.json("devices", "show", "freezer").items() >= {"rssi": -99, "snr": 2.5}.items()


def test_copies_are_one_uplink_answered_through_the_best_concentrator(air, site):
    phy = frame(1, commands=b"\2", confirmed=True)
    for datagram in (pull_data(FAR), pull_data(NEAR), push_data(phy, FAR, freq=868.1, lsnr=-9.0, rssi=-120)):
        air.deliver(datagram)
    air.deliver(push_data(phy, NEAR, freq=868.1, tmst=77))
    [answer] = air.answers()
    assert (answer["through"], answer["tmst"]) == (NEAR, 1_000_077)
    assert LABEL.abp.downlink(answer["phy"], 0).commands == bytes([2, 20, 2])
    air.deliver(push_data(phy, FAR, freq=868.1))
    assert (air.answers(), site.values(), site.json("devices", "show", "freezer")["rssi"]) == ([], [1], -90)


def test_a_frame_that_a_modem_heard_first_is_still_answered(air, site):
    phy = frame(1, confirmed=True)
    site.take(phy.hex(), input_="modem")
    assert air.ask(phy, after=50).ack
    assert site.values() == [1]


def test_retries_are_acknowledged_with_new_counters_but_not_for_ever(air, site):
    answers = []
    for _ in range(12):
        air.switch_on()
        answers.append(air.ask(frame(1, confirmed=True), after=3000))
    assert [(each.f_cnt, each.ack) for each in answers if each] == [(counter, True) for counter in range(8)]
    assert site.values() == [1]


def test_only_what_asks_is_answered_and_the_time_only_from_a_trusted_clock(air):
    assert air.ask(frame(1)) is None
    assert not air.ask(frame(2, flags=ADR | ADR_ACK_REQUEST)).ack
    assert air.ask(frame(3, commands=b"\x08")).commands == b""
    told = air.ask(LABEL.abp.uplink(4, 0, b"\x0d")).commands
    assert int.from_bytes(told[1:5], "little") == air.clock.now() // 1000 - 315_964_782
    air.clock.is_trusted = False
    assert air.ask(frame(5, commands=b"\x0d")) is None


@pytest.mark.parametrize(("extra", "mask"), [("", "0300020071030000ff01"), ("sub_band = 3", "03000400710300ff0011")])
def test_an_abp_sensor_is_told_the_sub_band_until_it_agrees(site, extra, mask):
    write_table(site, rx_delay="5")
    air = Air(site, extra=extra)
    assert air.send(frame(0))["tmst"] == 5_001_000
    assert air.ask(frame(1)).commands.hex() == mask
    assert air.ask(frame(2, commands=b"\3\7\3\7")) is None
    assert ("hears sub-band 2" in air.board.health().detail) == bool(extra)


def test_a_refused_downlink_moves_to_rx2_and_then_back_into_the_queue(air, site):
    site.run("devices", "interval", "freezer", "10min")
    first = air.send(frame(1))
    [second] = air.refuse(first)
    assert (second["tmst"], second["freq"], second["datr"]) == (2_001_000, 869.525, "SF12BW125")
    assert second["phy"] == first["phy"]
    assert air.refuse(second) == []
    again = air.ask(frame(2))
    assert (again.f_cnt, again.payload.hex()) == (1, "01000258")


def test_the_duty_cycle_holds_in_each_band(air):
    answers = [air.send(frame(number, confirmed=True), after=5000, datr="SF12BW125") for number in range(450)]
    for mhz, budget in ((868.1, 0.01 * HOUR), (869.525, 0.1 * HOUR)):
        airtime = sum(Rate(12, 125).airtime_ms(each["size"]) for each in answers if each and each["freq"] == mhz)
        assert 0.9 * budget < airtime <= budget
    assert answers[-1] is None
    assert air.send(frame(450, confirmed=True), after=HOUR)["freq"] == 868.1


def test_nothing_outlasts_the_dwell_time(site):
    write_table(site)
    air = Air(site, "AS923", "channels = [922.2]")
    site.run("devices", "backfill", "freezer", "--from", "1d")
    answers = [air.send(LABEL.join_request(1)), air.send(frame(0, commands=b"\x0d\2")), air.send(frame(1))]
    assert [each["size"] for each in answers] == [17, 21, 23]
    assert all(Rate(10, 125).airtime_ms(each["size"]) <= 400 for each in answers)
    assert air.join(2, datr="SF7BW125").cf_list[:3] == (9_222_000).to_bytes(3, "little")


def test_commands_leave_in_order_one_for_each_new_uplink(air, site):
    site.run("devices", "send", "freezer", "A8 01", "--port", "7")
    site.run("devices", "backfill", "freezer", "--from", "2021-01-19T04:27:03Z", "--to", "2021-01-19T05:27:03Z")
    assert [each["port"] for each in site.json("devices", "queue", "freezer")] == [7, 1]
    air.switch_on()
    sent = [air.ask(frame(counter, confirmed=True)).payload.hex() for counter in (1, 1, 2, 3)]
    assert sent == ["a801", "", "3160065f9760066da705", ""]


def test_a_confirmed_command_is_sent_until_it_is_acknowledged_or_given_up(air, site):
    for command in ("01", "02"):
        site.run("devices", "send", "freezer", command, "--confirmed")
    answers = [air.ask(frame(counter, flags=ACK * (counter == 2))) for counter in range(11)]
    assert [each and each.payload for each in answers] == [b"\1"] * 2 + [b"\2"] * 8 + [None]
    assert len(site.alerts("downlink")) == 1


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("send", "freezer", "0g"), "not hex"),
        (("send", "freezer", "00" * 52), "51 bytes"),
        (("send", "nobody", "00"), "no device"),
        (("interval", "freezer", "2s"), "from 5s"),
        (("interval", "freezer", "10"), "not a duration"),
        (("backfill", "freezer", "--from", "1h", "--to", "2h"), "earlier"),
    ],
)
def test_mistakes_in_commands(air, site, arguments, complaint):
    assert complaint in site.run("devices", *arguments, exit_code=1).stderr
    assert site.json("devices", "queue", "freezer") == []


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        (concentrator("US902"), "use one of: EU868"),
        (concentrator(extra="channels = [903.9]"), "sub_band"),
        (concentrator("EU868", extra="channels = [8.671]"), "MHz"),
        ('[[input]]\ntype = "serial"\nport = "x"\ndialect = "la66"\nsf = 7', "frequency: missing"),
    ],
)
def test_mistakes_in_the_config(site, section, complaint):
    site.configure(section)
    assert complaint in site.run("check", exit_code=1).stderr


def test_the_input_is_up_only_while_a_forwarder_calls(air):
    assert not air.board.health().up
    air.deliver(pull_data())
    assert air.board.health().up
    air.clock.advance(DAY)
    air.deliver(b"junk")
    assert not air.board.health().up
