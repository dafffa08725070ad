"""Gaps, and the sensor's own log: frame by frame, and then with whole simulated fleets."""

import struct

import pytest

from firmware_sim.fleet import Fleet
from firmware_sim.forwarder import Forwarder
from tests.harness import DAY, MINUTE, NOON, iso, payload, uplink
from tests.radio import LABEL, Air, frame, write_table

INTERVAL = 20 * MINUTE


def record(temperature, time):
    return struct.pack(">HhHBI", 0x7FFF, round(temperature * 100), 690, 0x41, time // 1000)


class Box:
    """Reports every twenty minutes from noon on. Report N measures N degrees, unless it is steady."""

    def __init__(self, site, clock_error=0, steady=False):
        write_table(site)
        self.air, self.counter, self.log = Air(site, "EU868"), 0, {}
        self._clock_error, self._steady = clock_error, steady

    def report(self, lost=0):
        """After losing some. Returns the command that it is sent."""
        for _ in range(lost + 1):
            number, self.counter = len(self.log), self.counter + 1
            temperature, time = 5 if self._steady else number % 100, NOON + number * INTERVAL
            self.log[time + self._clock_error] = temperature
        answer = self.air.ask(frame(self.counter, temperature), after=time - self.air.clock.now())
        return answer and answer.payload

    def answer(self, poll, lost=()):
        """Returns the temperatures that were asked for."""
        command, start, end, _ = struct.unpack(">BIIB", poll)
        assert command == 0x31
        found = [(value, time) for time, value in self.log.items() if start <= time // 1000 <= end]
        for each in found or [None]:
            self.counter += 1
            if not each or each[0] not in lost:
                self.air.send(LABEL.abp.uplink(self.counter, 2, record(*each) if each else bytes(11)), after=5000)
        return [value for value, _ in found]


@pytest.mark.parametrize(
    ("minutes_off", "steady"), [(0, False), (3, False), (-7, False), (13, False), (-13, False), (0, True), (-4, True)]
)
def test_a_gap_is_filled_once_at_the_records_own_times(site, minutes_off, steady):
    box = Box(site, minutes_off * MINUTE, steady)
    assert not box.report() and not box.report()
    box.answer(box.report(lost=3))
    assert sorted(site.values()) == ([5] * 6 if steady else list(range(6)))
    filled = [each for each in site.readings("--sensor", "temperature") if "flags" in each]
    assert [each["time"] for each in filled] == [iso(NOON + n * INTERVAL + minutes_off * MINUTE) for n in (2, 3, 4)]
    assert {tuple(each["flags"]) for each in filled} == {
        ("backfill", "clock") if abs(minutes_off) > 5 else ("backfill",)
    }
    assert (box.report() or b"")[:1] == (b"\x30" if minutes_off else b""), "then its clock is set"
    assert not box.report()


@pytest.mark.parametrize("minutes_off", [13, -13])
def test_steady_values_are_not_doubled_by_a_clock_over_half_an_interval_off(site, minutes_off):
    box = Box(site, minutes_off * MINUTE, steady=True)
    box.report(), box.report()
    box.answer(box.report(lost=3))
    assert len(site.values()) == 6


def test_the_only_reading_near_a_gaps_edge_is_not_doubled(site):
    box = Box(site, -13 * MINUTE)
    box.report(), box.report()
    box.answer(box.report(lost=9), lost=[1])
    assert sorted(site.values()) == list(range(12))


def test_a_missed_reading_that_was_mistaken_for_its_neighbour_is_asked_for_again(site):
    box = Box(site)
    box.report(), box.report()
    poll = box.report(lost=3)
    box.log[NOON + 2 * INTERVAL] = 0
    box.answer(poll, lost=[1])
    box.answer(box.report())
    assert site.values() == [0, 1, 0, 3, 4, 5, 6]


def test_an_ingested_record_is_kept_though_a_neighbour_has_its_values(site):
    site.ingest(*(uplink(time=NOON + n * INTERVAL, hex_=payload(n)) for n in (0, 1, 3)))
    site.ingest(uplink(time=NOON + 3 * INTERVAL + MINUTE, hex_=record(1, NOON + 2 * INTERVAL + 2000).hex()))
    assert site.values() == [0, 1, 1, 3]


def test_steady_records_are_kept_when_the_interval_is_short(site):
    site.ingest(*(uplink(time=NOON + n * MINUTE, hex_=payload(5), counter=n) for n in (0, 1, 2, 6)))
    site.ingest(uplink(time=NOON + 7 * MINUTE, hex_=b"".join(record(5, NOON + n * MINUTE) for n in range(7)).hex()))
    assert site.values() == [5] * 7


def test_records_from_before_the_clock_was_set_are_not_doubled(site):
    site.ingest(*(uplink(time=NOON + n * INTERVAL, hex_=payload(n)) for n in range(6)))
    for number, error in ((5, 0), (1, 13 * MINUTE), (2, 13 * MINUTE)):
        site.ingest(uplink(time=NOON + 6 * INTERVAL, hex_=record(number, NOON + number * INTERVAL + error).hex()))
    assert site.values() == list(range(6))


def test_only_what_is_still_missing_is_asked_for_again_even_after_a_restart(site):
    box = Box(site)
    box.report(), box.report()
    box.answer(box.report(lost=9), lost=[4, 5])
    assert site.json("devices", "show", "freezer")["readings_to_backfill"] == 2
    box.air.switch_on()
    assert box.answer(box.report()) == [4, 5]
    assert not box.report()
    assert site.values() == list(range(14))


def test_the_first_reading_after_a_join_is_fetched_too(site):
    write_table(site)
    air = Air(site)
    session = air.join(1, after=0).session
    polls = [air.ask(frame(counter, session=session), session) for counter in (2, 3)]  # a filler was lost as well
    for poll in polls:
        _, start, end, _ = struct.unpack(">BIIB", poll.payload)
        assert start <= NOON // 1000 + 5 <= end


def test_the_clock_is_set_once_more_after_a_join(site):
    write_table(site)
    air = Air(site)
    session = air.join(1).session
    answers = [air.ask(frame(counter, session=session), session) for counter in range(4)]
    assert [each and each.payload[:1] for each in answers] == [None, b"\x30", None, None]


def test_a_long_gap_is_fetched_in_parts(site):
    box = Box(site)
    box.report(), box.report()
    parts = [len(box.answer(box.report(lost=lost))) for lost in (120, 0, 0)]
    assert max(parts) <= 50 and not box.report()
    assert len(site.values()) == len(box.log)


def test_a_sensor_that_never_answers_is_soon_left_in_peace(site):
    box = Box(site)
    box.report(), box.report()
    assert sum(bool(box.report(lost=2 * (number == 0))) for number in range(30)) == 4


def test_requests_are_rationed_however_bad_the_link(site):
    box = Box(site)
    box.report(), box.report()
    box.answer(box.report(lost=1))
    asked = [bool(box.report(lost=number % 8 == 0)) for number in range(64)]  # one day
    assert sum(asked) == 48


def test_an_unset_clock_is_set_and_its_records_fill_no_gap(site):
    box = Box(site, clock_error=-NOON + DAY)
    box.report(), box.report()
    assert box.answer(box.report(lost=2)) == []
    command = box.report(lost=1)
    assert command == b"\x30" + (box.air.clock.now() // 1000).to_bytes(4) + b"\0", "before any further request"
    box.answer(box.report()), box.report()
    assert not box.report()
    box.air.send(LABEL.abp.uplink(99, 2, record(9, 1_611_878_500_000)), after=5000)
    assert [each["flags"] for each in site.readings("--sensor", "temperature") if "flags" in each] == [
        ["backfill", "clock"]
    ]


def test_a_sensor_that_asked_for_the_time_in_vain_is_told_it_later(site):
    box = Box(site)
    site.clock.is_trusted = False
    assert not box.air.send(LABEL.abp.uplink(0, 4, b"\0", commands=b"\x0d"), after=0)
    site.clock.is_trusted = True
    assert box.report()[:1] == b"\x30"


def test_an_empty_answer_to_a_persons_request_closes_no_gap(site):
    box = Box(site)
    box.report(), box.report()
    assert box.report(lost=1)
    site.run("devices", "backfill", "freezer", "--from", "2022-01-01", "--to", "2022-01-02")
    assert box.answer(box.report()) == []
    assert 2 in box.answer(box.report())


def test_nothing_is_asked_by_a_doubtful_clock(site):
    box = Box(site)
    box.report(), box.report()
    site.clock.is_trusted = False
    assert not box.report(lost=2)
    site.clock.is_trusted = True
    box.answer(box.report())
    assert site.values() == list(range(6))


@pytest.mark.parametrize("in_one_batch", [False, True])
def test_records_resent_through_a_network_server_are_not_doubled(site, in_one_batch):
    live = [uplink(time=NOON + n * INTERVAL, hex_=payload(n)) for n in (0, 2)]
    records = b"".join(record(n, NOON + n * INTERVAL - 3 * MINUTE) for n in range(3))
    resent = uplink(time=NOON + 3 * INTERVAL, hex_=records.hex())
    for batch in [[*live, resent]] if in_one_batch else [live, [resent]]:
        site.ingest(*batch)
    assert site.values() == [0, 1, 2]


def fleet_on_air(site, size, region="US915", seed=0):
    fleet = Fleet.campus(size, seed, loss=0)
    fleet.write_table(site.table, keys=True)
    air = Air(site, region)
    return air, Forwarder(fleet, air, region)


def assert_stored_once(site, forwarder):
    for sensor in ("temperature", "humidity"):
        stored = sorted((each["deviceid"], each["value"]) for each in site.readings("--sensor", sensor))
        sent = [frame for box in forwarder.boxes for _, frame in box.measured]
        assert stored == sorted((frame.dev_eui, frame.measured[sensor]) for frame in sent)
    assert site.reasons() == []


def survive_a_power_cut(site, seed):
    air, forwarder = fleet_on_air(site, 40, seed=seed)
    for number, box in enumerate(forwarder.boxes):
        box.clock_error_s = (number - 20) * 12  # up to four minutes off
    forwarder.loss = 0.2
    forwarder.run(3 * 3600)
    air.is_on = False
    forwarder.run(5 * 3600)
    air.switch_on()
    forwarder.run(6 * 3600)
    forwarder.loss = 0  # or the last frames would still be missing when the test ends
    forwarder.run(3 * 3600)
    assert_stored_once(site, forwarder)
    return forwarder


def test_forty_sensors_with_a_fifth_of_all_frames_lost_and_a_five_hour_power_cut(site):
    forwarder = survive_a_power_cut(site, seed=0)
    assert sum(len(box.measured) for box in forwarder.boxes) > 2000


@pytest.mark.parametrize("region", ["EU868", "US915", "AU915", "AS923"])
def test_a_fleet_joins_speeds_up_and_obeys_in_each_region(site, region):
    air, forwarder = fleet_on_air(site, 3, region)
    forwarder.version = 1 if region == "AU915" else 2
    first, second, third = forwarder.boxes
    third.confirmed = True
    forwarder.run(9 * 3600)
    assert all(abs(box.clock_error_s) < 2 and box.stack.sf < 10 for box in forwarder.boxes)
    air.site.run("devices", "interval", first.sensor.name, "10min")
    second.reboot()
    forwarder.run(2 * 3600)
    assert first.interval_s == 600 and second.stack.f_cnt < 10
    assert_stored_once(site, forwarder)


def test_abp_sensors_on_all_channels_are_brought_to_the_concentrators_own(site):
    _, forwarder = fleet_on_air(site, 3)
    for box in forwarder.boxes:
        box.abp = True
    forwarder.run(20 * 3600)
    assert [box.stack.channels for box in forwarder.boxes] == [set(range(8, 16))] * 3
