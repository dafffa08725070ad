import csv
import io
import re
from contextlib import ExitStack
from html import unescape
from itertools import accumulate, pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gateway.model import BACKFILL, CLOCK, SUSPECT, Measurement
from gateway.report.survey import Thinning
from gateway.times import parse_iso
from tests.harness import (
    DAY,
    FREEZER,
    FRIDGE,
    HOUR,
    MINUTE,
    SHARED,
    STRANGER,
    Site,
    iso,
    needs_shared_data,
    payload,
    uplink,
)

MIDNIGHT = parse_iso("2025-06-02T00:00-04:00")
STEP = 20 * MINUTE
REACH = 65 * MINUTE  # the default `offline_after`
CHANGES_OF_CLOCK = [
    (*days, edge) for days in (("2025-03-09", "2025-03-10"), ("2025-11-02", "2025-11-03")) for edge in days
]
FRIDGE_LIMITS = """
[[trigger]]
name = "warm"
sensor = "probe_temperature"
above = {}
for = "45min"
[[trigger]]
name = "cold"
sensor = "probe_temperature"
below = 2
"""


@pytest.fixture
def watched(site):
    site.configure(FRIDGE_LIMITS.format(8))
    return site.open()


def report(site, start="2025-06-02", end="2025-06-03", format_="csv", device="fridge"):
    text = site.run("report", "--from", start, "--to", end, "--device", device, "--format", format_).stdout
    return list(csv.DictReader(io.StringIO(text))) if format_ == "csv" else text


def cells(rows, record, *columns):
    return [tuple(row[each] for each in columns) for row in rows if row["record"] == record]


def send(site, values, start=MIDNIGHT, deviceid=FRIDGE):
    """One every twenty minutes. None is one that never came."""
    for at, value in enumerate(values):
        site.clock.wall = time = start + at * STEP
        if value is not None:
            site.take(uplink(deviceid, time, hex_=payload(22, value)))


def put(site, rows, sensor="probe_temperature", unit="°C"):
    store = site.store
    with store.transaction():
        for time, value, flags in rows:
            store.readings.add(
                store.devices.fittings_of_box(FRIDGE)[0], time, [Measurement(sensor, value, unit)], flags
            )


@pytest.mark.parametrize(
    ("day", "after", "hours"), [("2025-03-09", "2025-03-10", 23), ("2025-11-02", "2025-11-03", 25)]
)
def test_a_day_is_the_sites_own(watched, day, after, hours):
    start = parse_iso(day, watched.settings.timezone)
    send(watched, [7.5, 3, *[5] * (3 * hours - 2), 6, 2.5], start - STEP)
    columns = "date", "minutes", "readings", "minimum", "maximum", "coverage_percent"
    assert cells(report(watched, day, after), "day", *columns) == [
        (day, str(60 * hours), str(3 * hours), "3.0", "6.0", "100.0")
    ]
    assert f"{hours} hours" in report(watched, day, after, "html")


def test_a_time_in_the_repeated_hour_names_its_zone(watched):
    send(watched, [5, 5, 9, 5, 5, 9, *[5] * 9], parse_iso("2025-11-02T00:40-04:00"))
    starts = re.findall(
        r'"Start" class="when">2 Nov 2025, ([^<]*)', report(watched, "2025-11-02", "2025-11-03", "html")
    )
    assert starts == ["01:20 EDT", "01:20 EST"]


def test_every_excursion_is_listed_with_what_was_done(watched):
    send(watched, [5, 9, 5, 5, 8, 11, 12.5, 10, 9, 5, 1.5, *[5] * 62])
    [alert] = watched.alerts("warm")
    watched.run("alerts", "ack", alert["id"], "--by", "ada", "--note", "moved the stock")
    rows = report(watched)
    short, long, cold = cells(rows, "excursion", "start", "minutes", "peak", "ending", "notes")
    assert short == ("2025-06-02T00:20:00-04:00", "20", "9.0", "recovered", "No alarm: within the 45 min delay.")
    assert long[:4] == ("2025-06-02T01:20:00-04:00", "100", "12.5", "recovered")
    assert re.search(r"\(warm\).*Acknowledged by ada.*moved the stock", long[4])
    assert (cold[2], "(cold)" in cold[4], "ada" in cold[4]) == ("1.5", True, False)
    assert cells(rows, "day", "minutes_outside", "lower_limit", "upper_limit", "mean") == [
        ("140", "2.0", "8.0", "5.36")
    ]


def test_the_end_is_unknown_where_the_sensor_died_and_was_replaced(watched):
    send(watched, [5, 12, 12, 12, 12])
    [alert] = watched.alerts("warm")
    watched.run("alerts", "close", alert["id"], "--by", "ada", "--note", "sensor dead")
    watched.run("devices", "replace", "fridge", STRANGER, "--at", "2025-06-02T07:00")
    send(watched, [5] * 51, MIDNIGHT + 7 * HOUR + STEP, STRANGER)
    rows = report(watched)
    [(end, minutes, ending, notes)] = cells(rows, "excursion", "end", "minutes", "ending", "notes")
    assert (end, minutes, ending) == ("", "60", "unknown")
    assert re.search("Closed by ada.*sensor dead", notes)
    assert cells(rows, "gap", "start", "minutes") == [("2025-06-02T01:20:00-04:00", "360")]
    assert cells(rows, "day", "coverage_percent") == [("75.0",)]
    assert cells(rows, "swap", "notes") == [(f"Sensor {STRANGER} fitted.",)]
    html = report(watched, format_="html")
    assert "<strong>Unknown</strong>" in html
    assert html.count(">≥ 1 h<") == 4  # in the summary, the totals, the day and the excursion


def test_an_excursion_that_the_period_cuts_says_so(watched):
    send(watched, [12] * 75, MIDNIGHT - STEP)
    [(ending, notes)] = cells(report(watched), "excursion", "ending", "notes")
    assert (ending, notes.startswith("It may have begun earlier.")) == ("continues", True)


@settings(max_examples=25, deadline=None, phases=[Phase.generate])
@given(st.lists(st.tuples(st.integers(1, 200), st.sampled_from([1, 5, 9])), min_size=1, max_size=12), st.data())
def test_a_days_figures_are_those_counted_minute_by_minute_wherever_the_period_is_cut(tmp_path_factory, steps, data):
    """The readings straddle one end of a 23- or a 25-hour day. Each stands for the time up to the next."""
    day, after, edge = data.draw(st.sampled_from(CHANGES_OF_CLOCK))
    start, end, edge = (parse_iso(each, ZoneInfo("America/New_York")) for each in (day, after, edge))
    times = list(accumulate(minutes * MINUTE // 2 for minutes, _ in steps))
    shift = edge - data.draw(st.integers(times[0] // MINUTE, times[-1] // MINUTE + 60)) * MINUTE
    rows = [(time + shift, value, 0) for time, (_, value) in zip(times, steps, strict=True)]
    with ExitStack() as exits:
        site = Site(tmp_path_factory.mktemp("days"), exits)
        site.configure(FRIDGE_LIMITS.format(8))
        put(site.open(), [(start - 3 * DAY, 5, 0), *rows])
        reports = report(site, day, after), report(site, iso(start - DAY), iso(end + DAY))
    covered = outside = 0
    for (time, value, _), (following, *_) in pairwise(rows):
        if following - time <= REACH:
            share = max(0, min(following, end) - max(time, start))
            covered, outside = covered + share, outside + share * (value != 5)
    values = [value for time, value, _ in rows if start <= time < end]
    for each in reports:
        [found] = [row for row in each if (row["record"], row["date"]) == ("day", day)]
        assert (found["minimum"], found["maximum"]) == (str(min(values, default="")), str(max(values, default="")))
        assert float(found["minutes_outside"]) == outside / MINUTE
        assert float(found["coverage_percent"]) == (covered * 1000 // (end - start) / 10 if values else 0)


def test_a_sensor_that_died_just_before_the_period_ended_leaves_the_end_unknown(watched):
    send(watched, [5] * 70 + [12, 12])
    rows = report(watched)
    assert cells(rows, "excursion", "ending", "minutes") == [("unknown", "20")]
    assert cells(rows, "gap", "minutes") == [("20",)]


def test_an_excursion_that_ends_at_the_periods_first_reading_is_listed(watched):
    send(watched, [12, 12, *[5] * 75], MIDNIGHT - 25 * MINUTE)
    assert cells(report(watched), "excursion", "start", "minutes", "peak") == [
        ("2025-06-02T00:00:00-04:00", "15", "12.0")
    ]


def test_a_trigger_that_changes_but_keeps_its_level_does_not_split_an_excursion(watched):
    send(watched, [5, 12, 12])
    watched.configure(FRIDGE_LIMITS.format(8).replace("45min", "50min"))
    watched.clock.wall += 10 * MINUTE
    send(watched.open(), [12, *[5] * 70], MIDNIGHT + HOUR)
    rows = report(watched)
    assert cells(rows, "excursion", "minutes", "ending") == [("60", "recovered")]
    assert cells(rows, "day", "notes") == [("",)]


def test_an_alert_and_its_note_stay_in_the_report_when_the_gap_is_back_filled(watched):
    put(watched, [(MIDNIGHT + at * STEP, 5, BACKFILL * (3 < at < 12)) for at in range(73)])
    with (store := watched.store).transaction():
        store.alerts.open("offline", store.devices.find("fridge"), MIDNIGHT + 2 * HOUR, "silent")
    watched.run("alerts", "ack", 1, "--by", "ada", "--note", "moved the aerial")
    [(notes,)] = cells(report(watched), "alert", "notes")
    html = report(watched, format_="html")
    assert all(re.search(r"\(offline\).*by ada.*moved the aerial", each, re.S) for each in (notes, html))
    assert re.search(r">1</td></tr>\s*</tbody>", html.partition('id="unit-1"')[0])  # the summary counts it


def test_a_swap_is_marked_on_the_chart_and_what_the_old_box_said_after_it_does_not_count(watched):
    send(watched, [5] * 18 + [22] * 3)
    watched.run("devices", "replace", "fridge", STRANGER, "--at", "2025-06-02T06:00")
    send(watched, [4] * 55, MIDNIGHT + 6 * HOUR + MINUTE, STRANGER)
    assert cells(report(watched), "day", "maximum", "minutes_outside") == [("5.0", "0")]
    html = report(watched, format_="html")
    assert re.findall(r'<line class="swap" x1="([^"]*)"', html) == ["25.0%"]
    assert "Sensor swapped" in html


def test_the_summary_comes_first(watched):
    html = watched.run("report", "--from", "2025-06-02", "--to", "2025-06-03").stdout
    assert re.findall(r'<section [^>]*id="([^"]*)"', html) == ["summary", "unit-1", "unit-2", "method"]


def test_each_day_has_the_limits_that_applied_then(watched):
    send(watched, [7] * 108)
    watched.configure(FRIDGE_LIMITS.format(6))
    send(watched.open(), [7] * 109, MIDNIGHT + 36 * HOUR)
    rows = report(watched, end="2025-06-05")
    assert cells(rows, "day", "upper_limit", "minutes_outside", "notes")[:2] == [
        ("8.0", "0", ""),
        ("6.0", "720", "Limits until 12:00: 2 to 8\xa0°C."),
    ]
    assert cells(rows, "excursion", "start", "upper_limit") == [("2025-06-03T12:00:00-04:00", "6.0")]


def test_flagged_readings_are_marked_and_suspect_ones_left_out(watched):
    values = (5, 0), (3, BACKFILL), (4, BACKFILL), (85, SUSPECT), (7, CLOCK)
    put(watched, [(MIDNIGHT + at * 10 * MINUTE, *each) for at, each in enumerate(values)])
    rows, html = report(watched), report(watched, format_="html")
    assert cells(rows, "day", "minimum", "maximum", "readings", "backfilled", "doubtful_time", "suspect") == [
        ("3", "7", "4", "2", "1", "1")
    ]
    assert (cells(rows, "backfill", "minutes"), cells(rows, "excursion")) == ([("10",)], [])
    assert 'title="back-filled"' in html
    assert 'title="doubtful time"' in html


def test_a_missing_probe_is_a_gap_and_no_other_sensor_stands_in(watched):
    watched.take(uplink(FRIDGE, MIDNIGHT + HOUR))
    rows = report(watched)
    assert cells(rows, "day", "sensor", "maximum", "coverage_percent") == [("probe_temperature", "", "0")]
    assert cells(rows, "gap", "minutes") == [("1440",)]
    assert report(watched, format_="html").count(">unknown<") == 2  # and not "0 excursions"


def test_without_triggers_it_takes_the_temperatures_or_else_every_number(site):
    site.open()
    put(site, [(MIDNIGHT, 3, 0)], "flow", "l/s")
    put(site, [(MIDNIGHT, "open", 0)], "valve", None)
    assert cells(report(site), "day", "sensor") == [("flow",)]
    put(site, [(MIDNIGHT, 40, 0)], "air", "°F")
    put(site, [(MIDNIGHT + HOUR, 5, 0)], "air", "°C")
    assert sorted(cells(report(site), "day", "sensor", "unit", "mean")) == [("air", "°C", "5.0"), ("air", "°F", "40.0")]


def test_a_logger_file_is_reported_though_a_trigger_watches_a_sensor_that_it_lacks(watched):
    (file := watched.folder / "van.csv").write_text("time,air (°C)\n2025-06-02 08:00,3.5\n2025-06-02 08:10,4.5\n")
    watched.run("csv", "import", file, "--device", "van")
    assert cells(report(watched, device="van"), "day", "sensor", "mean") == [("probe_temperature", ""), ("air", "4.0")]


def test_more_readings_than_a_block_lose_nothing(watched):
    put(watched, [(MIDNIGHT + at * 5000, 9 if 4990 <= at < 5010 else 5, 0) for at in range(DAY // 5000 + 1)])
    rows = report(watched)
    assert cells(rows, "day", "readings", "coverage_percent") == [("17280", "100.0")]
    assert cells(rows, "excursion", "minutes") == [("1.7",)]


def test_users_text_stays_text(watched):
    name = '=1+1"><script>alert(1)</script>'
    watched.run("devices", "set", "fridge", f"displayname={name}")
    send(watched, [1])
    watched.run("alerts", "ack", 1, "--note", "<img src=x>", "--by", "<b>")
    html = report(watched, format_="html")
    assert not re.search("<script|<img|<b>", html)
    assert name in unescape(html)
    assert {row["displayname"] for row in report(watched)} == {f"'{name}"}


def test_it_covers_every_unit_but_those_out_of_service_and_silent(watched):
    send(watched, [-18], deviceid=FREEZER)
    watched.run("devices", "remove", "freezer")
    text = watched.run("report", "--from", "2025-06-02", "--to", "2025-06-03", "--format", "csv").stdout
    assert cells(csv.DictReader(io.StringIO(text)), "day", "name") == [("fridge",), ("freezer",)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--from", "2025-06-03", "--to", "2025-06-02"], "must begin before"),
        (["--from", "9000-01-01", "--to", "9999-01-01"], "before now"),
        (["--from", "0001-01-01"], "100 years"),
        (["--from", "soon"], "--from"),
        (["--from", "7d", "--device", "nothing"], "no device"),
    ],
)
def test_a_mistake_is_named_before_anything_is_printed(site, options, words):
    result = site.run("report", *options, exit_code=1)
    assert (words in result.stderr, result.stdout) == (True, "")


@needs_shared_data
def test_the_figures_of_a_real_fridge_logger_match_its_file(site):
    site.run("csv", "import", SHARED / "logger-files" / "berlinger-qtag-fridge.txt", "--device", "qtag")
    days = cells(report(site, "2022-11-08", "2022-11-10", device="qtag"), "day", "minimum", "maximum")
    assert (min(float(low) for low, _ in days if low), max(float(high) for _, high in days if high)) == (0.9, 24.3)
    assert re.search(
        r"Minimum</dt><dd>0.9<.*Maximum</dt><dd>24.3<", report(site, "2022-01-01", "0s", "html", "qtag"), re.S
    )


@given(st.dictionaries(st.integers(0, 999), st.integers(-50, 50)), st.integers(1, 40), st.integers(1, 30))
def test_thinning_keeps_the_extremes_of_every_bucket(values, buckets, block):
    rows, thinning = [(time, 1, values[time], 0, 1) for time in sorted(values)], Thinning(0, 1000, buckets)
    for at in range(0, len(rows), block):
        thinning.add(rows[at : at + block])
    points = thinning.points()
    assert points == sorted(set(points) & set(rows))
    assert len(points) <= 2 * buckets
    for time, _, value, *_ in rows:
        kept = [point[2] for point in points if point[0] // thinning.width == time // thinning.width]
        assert min(kept) <= value <= max(kept)


def test_a_shorter_offline_limit_does_not_turn_the_past_into_gaps(watched):
    send(watched, [5] * 30 + [9] * 3 + [5] * 40)
    watched.run("devices", "set", "fridge", "offline_after=16min")
    rows = report(watched)
    assert cells(rows, "gap", "start", "end") == []
    assert cells(rows, "excursion", "minutes", "ending") == [("60", "recovered")]
