"""GSN's settings, its patterns, and its virtual sensors."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.tables.logger.patterns import Pattern, TimeFormat
from gateway.times import END_OF_TIME, to_millis, utc_text
from tests.harness import SHARED, needs_shared_data
from tests.loggers import adopt, brief, catch_up, csv_input, letters, write


def read(pattern, cell, pad_left=False):
    [time] = TimeFormat([Pattern("y-D"), Pattern(pattern, pad_left=pad_left)]).read([["2007-1"], [cell]])
    return utc_text(time)[8:23] if time <= END_OF_TIME else None


@pytest.mark.parametrize(
    ("cell", "left", "right"),
    [
        ("0", "01T00:00", "01T00:00"),
        ("10", "01T00:10", "01T10:00"),
        ("235", "01T02:35", "01T23:50"),
        ("930", "01T09:30", None),
        ("2400", "02T00:00", "02T00:00"),
        ("2401", None, None),
    ],
)
def test_both_paddings(cell, left, right):
    assert read("HHmm", cell, pad_left=True) == (left and f"{left}:00.000")
    assert read("HHmm", cell) == (right and f"{right}:00.000")


@pytest.mark.parametrize(
    ("pattern", "cell", "time"),
    [
        ("h:mm a", "12:05 AM", "01T00:05:00.000"),
        ("K:mm a", "0:05 pm", "01T12:05:00.000"),
        ("k:m", "24:4", "01T00:04:00.000"),
        ("HH:mm:ss.SSS", "1:2:3.5", "01T01:02:03.500"),
        ("'T'HH:mmZ", "T05:00+02:00", "01T03:00:00.000"),
        ("HH:mm", "10:00:00", None),
        ("HH:mm", "10:60", None),
    ],
)
def test_pattern_letters(pattern, cell, time):
    assert read(pattern, cell) == time


@given(st.lists(st.datetimes(datetime(1969, 1, 1), datetime(2068, 12, 31)), min_size=1))
def test_patterns_read_what_strftime_writes(moments):
    expected = [to_millis(each.replace(tzinfo=UTC)) for each in moments]
    for joda, form in (("d MMM yy h:m:s.S a", "%d %B %y %I:%M:%S.%f %p"), ("yyyyDDDHHmmss.S", "%Y%j%H%M%S.%f")):
        assert TimeFormat([Pattern(joda)]).read([[each.strftime(form) for each in moments]]) == expected


def test_a_time_spread_over_columns_and_bad_values(site):
    site.configure(
        csv_input("""
        fields = ["TIMED", "air", "TIMED", "AiR_2", "count", "note", "due"]
        formats = ["Timestamp(d.M.y )", "Numeric", "timestamp(k:m)", "numeric", "bigint", "string", "timestamp(y-M-d)"]
        bad_values = ["NaN", -1234, "4321"]
        timezone = "Etc/GMT-1"
        separator = ";"
        quote = "'"
        skip_first_lines = 1""")
    )
    write(
        site,
        "1;2\n\n;;;-1234;4321;NaN\n01.01.2009;1234;;-4321\n"
        "01.01.2009;-1234.0;10:10;nan;9007199254740993;'a;b';1970-01-02;surplus\n01.01.08;1\n",
    )
    catch_up(site)
    assert [each[:3] for each in brief(site)] == [
        ("2008-12-31T23:00:00", "air", 1234),
        ("2008-12-31T23:00:00", "air_2", -4321),
        ("2009-01-01T09:10:00", "count", 9007199254740993),
        ("2009-01-01T09:10:00", "note", "a;b"),
        ("2009-01-01T09:10:00", "due", 23 * 3_600_000),
    ]
    assert [detail[:6] for _, detail in letters(site)] == ["line 6"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('fields = ["timed"]\nformats = ["doubble"]', "'doubble' is unknown"),
        ('fields = ["timed"]\nformats = ["timestamp"]', "'timestamp' is unknown"),
        ('fields = ["timed"]\nformats = ["Timestamp(d.Mjo0o.y k:m)"]', "j is not a pattern letter"),
        ('fields = ["timed"]\nformats = ["timestamp(HH:mm)"]', "not a whole date"),
        ('fields = ["timed"]\nformats = ["timestamp(y-M-d hh:mm)"]', "24-hour clock"),
        ('fields = ["timed", "a"]\nformats = ["numeric"]', "2 fields and 1 formats"),
        ('fields = ["a"]\nformats = ["numeric"]', "call the time's column timed"),
        ('fields = ["a"]\nformats = ["numeric"]\ntime_formula = "a ** a"', "time_formula: write"),
        ('fields = ["a"]\nformats = ["numeric"]\ntime_formula = "b * 2"', "no field is called 'b'"),
        ('separator = "::"', "one character"),
        ('timezone = "Mars/Olympus"', "no zone is called"),
        ('encoding = "hex"', "'hex' is unknown"),
    ],
)
def test_check_refuses_settings_that_cannot_work(site, settings, cause):
    site.configure(csv_input(settings))
    assert cause in site.run("check", exit_code=1).stderr


def test_a_virtual_sensor_becomes_an_input_and_the_rest_is_named(site):
    xml = """<virtual-sensor name="well"><processing-class><class-name>org.example.Smooth</class-name>
    <output-structure><field name="depth" type="double" unit="m"/></output-structure></processing-class>
    <streams><stream><source alias="s"><address wrapper="csv">
    <predicate key="file">log.csv</predicate><predicate key="separator"> </predicate>
    <predicate key="fields">kind,DAY,level,spare</predicate><predicate key="sampling">1500</predicate>
    <predicate key="formats">numeric,numeric,numeric,numeric</predicate><predicate key="colour">red</predicate>
    </address><query>select ((DAY-719529)*86400000) AS TIMED, LEVEL as depth from wrapper where kind = 1</query>
    </source><query>select s.* from s order by 1</query></stream></streams></virtual-sensor>"""
    result = site.run("csv", "from-gsn", write(site, xml, "well.xml"))
    assert adopt(site, result.stdout)["sampling"] == "1500ms"
    assert all(word in result.stderr for word in ("org.example.Smooth", "colour", "order by"))
    write(site, "1  731161.1625000 4.5 0\n2 731161.17 9 0\n")
    site.run("csv", "import", "--input", "well")
    assert [(each["time"], each["sensor"], each["value"], each["unit"]) for each in site.readings()] == [
        ("2001-11-06T03:54:00.000Z", "depth", 4.5, "m")
    ]


@needs_shared_data
@pytest.mark.parametrize(
    ("number", "more", "count", "first", "last", "sensor", "values"),
    [
        (1, 15, 11 * 18, "2008-09-30T23:00:00.000Z", "2008-10-01T00:40:00.000Z", "air_temp_thyg", (2.05, 3.2)),
        (2, 10, 17 * 6, "2007-09-13T00:00:00.000Z", "2007-09-13T02:40:00.000Z", "more_2", (6.395, 6.171)),
        (3, 0, 9 * 4, "2001-11-06T03:54:00.000Z", "2001-11-06T04:41:59.712Z", "pressure_50m", (0.9929155, 0.9919155)),
    ],
)
def test_the_examples_of_gsn(site, number, more, count, first, last, sensor, values):
    page = (SHARED.parent / "sources" / "gsn-csv-wrapper.txt").read_text().split("\nUseful Links")[0]
    example = page.split(f"\nExample {number}:")[1].split("\nExample ")[0]
    xml = example[example.index("<") :].replace(",....", "".join(f",more_{n}" for n in range(more)), 1)
    xml = xml.replace(",....", ",numeric" * more).replace(",...", ",numeric" * more)
    printed = site.run("csv", "from-gsn", write(site, xml, "log.xml")).stdout
    adopt(site, printed.replace(adopt(site, printed)["file"], "log.csv"))
    write(site, "".join(line for line in example.splitlines(True) if line[0] in "#0123456789"))
    catch_up(site)
    readings, found = site.readings(), site.values(sensor)
    assert (len(readings), readings[0]["time"], readings[-1]["time"]) == (count, first, last)
    assert (found[0], found[-1]) == values
    assert not letters(site)
