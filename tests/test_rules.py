"""The rule classes against iobeam's tables and examples."""

import pytest

from gateway.model import SUSPECT, Measurement
from gateway.rules import (
    UPLINKS,
    Builder,
    DerivativeFilter,
    Derived,
    DeviceMonitoringConfigurationBuilder,
    DeviceTimeoutTrigger,
    Event,
    Ewma,
    EwmaIrregular,
    LeakyBucket,
    Memory,
    Metric,
    ThresholdTimeoutTrigger,
    ThresholdTrigger,
)

SECOND, MINUTE = 1000, 60_000


def marks(events):
    return "".join(event or "-" for event in events)


class Device:
    def __init__(self, builder):
        self.rules, self.memory, self.outputs = builder.build(), Memory(), []

    def send(self, series, *values, every=SECOND, start=0):
        for number, value in enumerate(values):
            self.outputs += self.rules.feed(self.memory, start + number * every, [Measurement(series, value)])
        return self

    def tick(self, now):
        self.outputs += self.rules.tick(self.memory, now)
        return self

    def events(self):
        return [(each.time, each.text) for each in self.outputs if isinstance(each, Event) and each.text]

    def series(self, name):
        return [(each.time, each.value) for each in self.outputs if isinstance(each, Derived) and each.series == name]


@pytest.mark.parametrize(
    ("level", "release", "values", "expected"),
    [
        (0.7, 0.5, [0.2, 0.5, 0.7, 0.8, 0.6, 0.5, 0.4], "--T--R-"),
        (0.5, 0.7, [0.2, 0.5, 0.7, 0.8, 0.6, 0.5, 0.4], "T-R--T-"),
        (0.5, 0.5, [0.2, 0.5, 0.7, 0.5, 0.4, 0.4], "-T--R-"),
    ],
)
def test_threshold(level, release, values, expected):
    assert marks(ThresholdTrigger(level, "T", release, "R").run(enumerate(values))) == expected
    assert marks(ThresholdTrigger(level, "T", release).run(enumerate(values))) == expected.replace("R", "-")


def test_a_low_alarm_needs_no_hysteresis():
    assert marks(ThresholdTrigger(2, "T", None, "R", low=True).run(enumerate([3, 2, 1, 2, 2.1]))) == "-T--R"


def test_a_threshold_rearms_silently_and_for_each_device_alone():
    rules, one, other = Builder().add_trigger("b", ThresholdTrigger(10, "T", 15)).build(), Memory(), Memory()
    times, counts = iter(range(1, 99)), []
    for batch in [[1, 100, 2], [1, 2], [100, 2, 2], [100, 1, 2], [100, 2], [], [2], [100, 2]]:
        events = [event for x in batch for event in rules.feed(one, next(times), [Measurement("b", x)])]
        counts.append(sum(event.fired for event in events))
        rules.feed(other, next(times), [Measurement("b", 101)])
    assert counts == [2, 0, 1, 1, 1, 0, 0, 1]


@pytest.mark.parametrize("first", [[0.2, 0.5, 0.7, 0.8, 0.3], [0.8] * 5])
def test_threshold_with_timeout(first):
    times = [0, 1, 2, 3, 4, 40, 80, 150, 160, 170, 180, 190, 200, 300, 360, 370]
    values = [*first, 0.8, 0.8, 0.8, 0.5, 0.4, 0.8, 0.8, 0.8, 0.8, 0.5, 0.4]
    trigger = ThresholdTimeoutTrigger(0.7, 0.5, 100, "T", "R")
    assert marks(trigger.run(zip(times, values, strict=True))) == "-------TR----TR-"


def test_the_timeout_is_strict_and_a_sample_in_the_band_can_fire():
    assert marks(ThresholdTimeoutTrigger(0.7, 0.5, 100, "T").run([(0, 0.8), (100, 0.8), (101, 0.6)])) == "--T"


def timed_out(timeout):
    return Device(Builder().add_device_trigger(DeviceTimeoutTrigger(timeout, "device offline", "online")))


def test_device_timeout():
    device = timed_out(10 * SECOND).send("x", 1).tick(0).tick(9_999).tick(10_000).tick(10_000)
    device.send("x", 1, start=10_000).tick(10_001).tick(20_000)
    assert device.events() == [(10_000, "device offline"), (10_000, "online"), (20_000, "device offline")]


def test_a_device_goes_offline_once_and_stays_quiet_when_back():
    limit = 160 * MINUTE
    device = timed_out(limit).send("x", 1, 1, every=2).tick(limit + 3).tick(limit + 9).tick(2 * limit)
    device.send("x", 1, start=2 * limit).tick(2 * limit + 1)
    assert device.events() == [(limit + 3, "device offline"), (2 * limit, "online")]


def test_stale_and_future_records_do_not_move_the_timeout():
    limit = 160 * MINUTE
    device = timed_out(limit).send("x", 1, start=limit)
    for late in range(3):
        assert device.rules.feed(device.memory, late - limit, [], received=limit + late) == []
        device.tick(limit + late + 1)
    device.rules.feed(device.memory, 99 * limit, [], received=limit + 5)
    assert device.tick(2 * limit + 5).events() == [(2 * limit + 5, "device offline")]


def test_a_device_that_never_reports_goes_offline():
    assert timed_out(SECOND).tick(5).tick(1005).events() == [(1005, "device offline")]


@pytest.mark.parametrize(
    ("filter_", "samples", "expected"),
    [
        (Ewma(0.1), [(0, 10), (1, 20), (2, 20)], [10, 11, 11.9]),
        (
            EwmaIrregular(10_000),
            [(0, 10), (10_000, 20), (15_000, 20), (75_000, 0)],
            [10, 13.678794, 16.165995, 3.315567],
        ),
        (EwmaIrregular(10_000), [(0, 10), (0, 20), (10_000, 20)], [10, 10, 16.321206]),
        (DerivativeFilter(), [(0, 10), (2000, 14), (3000, 13), (3000, 99)], [0, 2, -1, None]),
        (DerivativeFilter(MINUTE), [(0, 10), (2000, 14)], [0, 120]),
        (DerivativeFilter(), [(0, -1e308), (1, 1e308)], [0, None]),
        (LeakyBucket(1), [(0, 7), (500, 7), (1000, 7), (5000, 7)], [1, 1.5, 2, 1]),
    ],
)
def test_filters(filter_, samples, expected):
    assert filter_.run(samples) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("count", [(10, 2), (20, 0), (30, 1)]),
        ("rate", [(10, 0.2), (20, 0), (30, 0.1)]),
        ("mean", [(10, 4), (30, 9)]),
        ("min", [(10, 3), (30, 9)]),
        ("max", [(10, 5), (30, 9)]),
        ("last", [(10, 3), (20, 3), (30, 9)]),
        ("age", [(10, 4), (20, 14), (30, 10)]),
    ],
)
def test_metrics_tick_with_and_without_data(kind, expected):
    device = Device(Builder().add_metric("x", "m", Metric(kind, 10 * SECOND)))
    device.send("x", 5, 3, start=1000, every=5000).send("x", 9, start=20_000).tick(39_999)
    assert device.series("m") == [(seconds * SECOND, value) for seconds, value in expected]


def test_a_metric_has_no_count_for_a_period_it_saw_only_part_of_and_makes_up_few():
    device = Device(Builder().add_metric(UPLINKS, "m", Metric("count", SECOND))).tick(900).tick(2000)
    assert device.series("m") == [(2000, 0)]
    assert len(device.tick(10**12).series("m")) == 1002


def test_example_low_battery():
    device = Device(Builder().add_trigger("battery", ThresholdTrigger(10.0, "Battery below 10%", 15.0)))
    assert device.send("battery", 12, 9, 11, 9, 14, 8).events() == [(1000, "Battery below 10%")]


def test_example_cpu_above_and_below():
    trigger = ThresholdTrigger(90.0, "CPU above 90%", 70.0, "CPU below 70%")
    device = Device(DeviceMonitoringConfigurationBuilder().add_trigger("cpu", trigger))
    assert device.send("cpu", 50, 95, 80, 60).events() == [(1000, "CPU above 90%"), (3000, "CPU below 70%")]


def test_example_high_for_an_extended_period():
    device = Device(Builder().add_trigger("s", ThresholdTimeoutTrigger(0.7, 0.5, 100, "longer than 100 ms")))
    assert device.send("s", 0.9, 0.9, 0.1, 0.9, 0.9, 0.9, every=60).events() == [(300, "longer than 100 ms")]


def test_example_quick_change():
    builder = Builder().add_filter("cpu", "cpu_derived", DerivativeFilter())
    builder.add_trigger("cpu_derived", ThresholdTrigger(1.0, "CPU increase high", 0.0, "CPU leveled out"))
    events = Device(builder).send("cpu", 10, 10.5, 30, 30.5, 30.5).events()
    assert events == [(2000, "CPU increase high"), (4000, "CPU leveled out")]


@pytest.mark.parametrize("smoothing", [Ewma(0.1), EwmaIrregular(10 * SECOND)])
def test_example_smoothed_change_in_any_order_of_building(smoothing):
    builder = Builder().add_trigger("derived", ThresholdTrigger(1.0, "increase high", 0.0, "leveled out"))
    builder.add_filter("smoothed", "derived", DerivativeFilter()).add_filter("noisy", "smoothed", smoothing)
    events = Device(builder).send("noisy", 10, 13, 8, 12, 60, 60, 0, 0).events()
    assert [text for _, text in events] == ["increase high", "leveled out"]
    assert events[0][0] == 4000


def test_example_change_in_frequency_fires_on_a_burst_and_drains_with_no_event():
    builder = Builder().add_filter(UPLINKS, "level", LeakyBucket(1, MINUTE))
    device = Device(builder.add_trigger("level", ThresholdTrigger(4, "burst", 1, "calm")))
    device.send("door", *[1] * 10, every=MINUTE).send("door", *[1] * 5, start=10 * MINUTE)
    for minute in range(11, 30):
        device.tick(minute * MINUTE)
    assert [text for _, text in device.events()] == ["burst", "calm"]
    assert device.series("level")[-1] == (15 * MINUTE, 0)


def test_a_chain_of_any_depth_is_done_within_one_sample():
    builder = Builder().add_trigger("s3000", ThresholdTrigger(5, "T"))
    for number in range(3000):
        builder.add_filter(f"s{number}", f"s{number + 1}", Ewma(1))
    assert Device(builder).send("s0", 5).events() == [(0, "T")]


def test_a_metric_of_a_metric():
    builder = Builder().add_metric("count", "most", Metric("max", 4000)).add_metric("x", "count", Metric("count", 1000))
    assert Device(builder).send("x", 1, 1, 1, every=100).tick(8000).series("most") == [(4000, 3), (8000, 0)]


def test_a_cycle_is_refused():
    with pytest.raises(ValueError, match="cycle"):
        Builder().add_filter("a", "b", Ewma(1)).add_filter("b", "a", Ewma(1)).build()


def test_late_suspect_and_textual_values_move_nothing_and_lateness_is_by_series():
    builder = Builder().add_trigger("a", ThresholdTrigger(5, "A")).add_trigger("b", ThresholdTrigger(5, "B"))
    device = Device(builder).send("a", 1, start=9000).send("a", 9).send("a", "hot", float("nan"), start=10_000)
    assert device.rules.feed(device.memory, 20_000, [Measurement("a", 85, None, SUSPECT)]) == []
    assert device.send("b", 9).events() == [(0, "B")]
