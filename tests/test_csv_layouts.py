"""Files as loggers and people write them, read with no set-up."""

import json

import pytest

from tests.harness import SHARED, needs_shared_data
from tests.loggers import adopt, brief, import_, letters

T1, T2 = "2026-03-25T14:00:00", "2026-03-25T14:30:00"
SHAPES = {
    "plain": "time,Temp (°C)\n2026-03-25 14:00,-18.5\n2026-03-25 14:30,-18\n",
    "title and quoted header": (
        '\ufeff"Plot Title: 7"\r\n"#","Date Time, GMT+02:00","Temp, °C (LGR S/N: 10203040)","Stopped"\r\n'
        "1,03/25/26 04:00:00 PM,-18.5,\r\n2,03/25/26 04:30:00 PM,-18,Logged\r\n3,03/25/26 04:31:07 PM,,Logged\r\n"
    ),
    "rows of units and processing": (
        '"TOA5","hut","CR300"\n"TIMESTAMP","RECORD","Temp"\n"TS","RN","°C"\n"","","Avg"\n'
        '"2026-03-25 14:00:00",7,-18.5\n"2026-03-25 14:30:00",8,"-18"\n"2026-03-25 15:00:00",9,"NAN"\n'
    ),
    "unit in the preamble": (
        "Site:\nWell 4\nTEMP\nUNIT: °C\nDate;Time;ms;TEMP\n2026/03/25;14:00:00;0;-18,5\n2026/03/25;14:30:00;0;-18,0\n"
    ).encode("cp1252"),
    "column of units": "Rate: 30 min\n\nDate/Time,Unit,Temp\n3/25/26 2:00 PM,°C,-18.5\n3/25/26 2:30 PM,°C,-18\n\n",
    "units in the cells": (
        ",Time,1\nS/N,,61\nType,,TX\nProperty,,Temp\n1,25 Mar 2026 14:00:00,-18.5 °C\n2,25 Mar 2026 14:30:00,-18 °C"
    ),
    "indented, with a footer": (
        "Conf:\n Zone: 1.00\n Start: 2026-03-25 15:00\nData:\n\tyyyy-MM-dd hh:mm\tTemp [°C]\tAlarm\n"
        "\t2026-03-25 15:00\t-18.5\t\n\t2026-03-25 15:30\t-18\tx\nCert:\n Valid from: 2020-01-01 00:00\n"
    ),
    "utf-16 with summary rows": (
        "sep=,\r\nCREATED:,3/26/2026 2:34 AM\r\n,,MEAN:,-18.25\r\nDate,Time,Time (Fract. Sec),Temp °C\r\n"
        "3/25/2026,14:00:00,0.0,-18.5\r\n3/25/2026,14:30:00,0.0,-18\r\n"
    ).encode("utf-16"),
    "comment, and a marker under the header": (
        "Datum\tUhrzeit\tTemp [°C]\t\r[data]\r25.03.2026\t14:00:00\t-18,5\r\t//Uhr gestellt\r"
        "25.03.2026\t14:30:00\t-18,0\r25.03.2026\t15:00:00\t#-1\r"
    ),
    "clock before date": " Count:,2\nTime, Temp (°C),\n14:00:00 25/Mar/2026,-18.5,\n14:30:00 25/Mar/2026,-18,",
    "table of alarms first": (
        "Start time,Minutes\n2026-03-25 14:10,5\n\nTime,Temp°C\n2026-03-25 14:00,-18.5\n2026-03-25 14:30,-18\n"
        "\nAverage,-18.25\nMax,-18\n"
    ),
    "aligned by spaces": "# time   temp [°C]\n2026-03-25 14:00:00   -18.5\n2026-03-25 14:30:00   -18\n",
    "a column for each part": "Year,Month,Day,Hour,Minute,Temp °C\n2026,3,25,14,0,-18.5\n2026,3,25,14,30,-18\n",
    "day of the year": "year,doy,hhmm,Temp °C\n2026,84,1400,-18.5\n2026,84,1430,-18\n",
    "dates at midnight": "Date,Time,Temp °C\n25/03/2026 00:00,14:00,-18.5\n25/03/2026 00:00,14:30,-18\n",
    "unit first": "Timestamps, °C Temp\n2026-03-25 14:00,-18.5\n2026-03-25 14:30,-18\n",
    "packed": "date,time,Temp °C\n20260325,140000,-18.5\n20260325,143000,-18\n",
    "unix seconds": "timestamp,Temp °C\n1774447200,-18.5\n1774449000,-18\n",
    "unix milliseconds": "Temp °C|epoch_ms\n-18.5|1774447200000\n-18|1774449000000\n",
    "spreadsheet days": "Date,Temp °C\n46106.583333,-18.5\n46106.604167,-18\n",
    "spreadsheet day and clock": "Date,Time,Temp °C\n46106,14:00:00,-18.5\n46106,14:30:00,-18\n",
    "offsets in the rows": "time,Temp °C\n2026-03-25T19:30:00+05:30,-18.5\n2026-03-25T14:30:00.000Z,-18\n",
    "month by name": 'Time,Temp °C\n"Wed, March 25, 2026 2:00 p.m.",-18.5\n"Wed, March 25, 2026 2:30 p.m.",-18\n',
    "half of the day apart": "Date,Time,AM/PM,Temp °C\n3/25/2026,2:00,PM,-18.5\n3/25/2026,2:30,PM,-18\n",
    "newest first": "No.,Time,Temp °C\n2,2026-03-25 14:30,-18\n1,2026-03-25 14:00,\N{MINUS SIGN}18.5\n",
    "one reading a row": "time,sensor,value,unit\n2026-03-25 14:00,Temp,-18.5,°C\n2026-03-25 14:30,Temp,-18,°C\n",
    "elapsed seconds": f"Date Time,Seconds,Time (s),Temp °C\n{T1},0,9.5,-18.5\n{T2},1800,1809.5,-18\n",
    "station number": "Station,Site No,time,Temp °C\n12,4711,2026-03-25 14:00,-18.5\n12,4711,2026-03-25 14:30,-18\n",
    "parts beside the whole": "time,Year,Day,Temp °C\n2026-03-25 14:00,2026,25,-18.5\n2026-03-25 14:30,2026,25,-18\n",
    "one letter for the half day": "Date,Time,Temp °C\n3/25/2026,2:00 p,-18.5\n3/25/2026,2:30 p,-18\n",
    "fraction after a colon": "time,Temp °C\n3/25/2026 14:00:00:000,-18.5\n3/25/2026 14:30:00:000,-18\n",
    "sign set apart": "time,Temp °C\n2026-03-25 14:00,- 18.5\n2026-03-25 14:30,-  18\n2026-03-25 15:00,-999.9\n",
    "clock far from its date": "Date,Temp °C,Clock\n2026-03-25,-18.5,14:00\n2026-03-25,-18,14:30\n",
    "tags": "time,tag,reading,units\n2026-03-25 14:00,Temp,-18.5,°C\n2026-03-25 14:30,Temp,-18,°C\n",
    "column of zones": "time,Zone,Temp °C\n2026-03-25 10:00,UTC-04:00,-18.5\n2026-03-25 10:30,UTC-04:00,-18\n",
    "column of hours off": "time,UTC offset,Temp °C\n2026-03-25 09:00,-5,-18.5\n2026-03-25 09:30,-5,-18\n",
    "quoted commas": 'time,Temp °C\n2026-03-25 14:00,"-18,5"\n,\n2026-03-25 14:30,"-18,0"\n2026-03-25 15:00,-9999\n',
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_layout_is_worked_out_and_its_pinned_form_reads_the_same(site, shape):
    expected = [(T1, "temp", -18.5, "°C"), (T2, "temp", -18, "°C")]
    printed = import_(site, SHAPES[shape], "--dry-run").stdout
    assert not site.readings()
    import_(site, SHAPES[shape])
    assert brief(site) == expected
    adopt(site, printed.replace('device = "logger"', 'device = "pinned"'))
    site.run("csv", "import", "--input", "logger")
    is_unfinished = isinstance(SHAPES[shape], str) and SHAPES[shape][-1] not in "\r\n"
    assert brief(site, "--device", "pinned") == expected[: 2 - is_unfinished]
    assert letters(site) == []


def rows(*times):
    return "time,t\n" + "".join(f"{time},{at}\n" for at, time in enumerate(times))


@pytest.mark.parametrize(
    ("times", "first"),
    [
        (["04/05/2026 10:00", "13/05/2026 10:00"], "2026-05-04"),
        (["04/05/2026 10:00", "04/13/2026 10:00"], "2026-04-05"),
        (["04/05/2026 22:00", "04/05/2026 23:00", "05/05/2026 00:00"], "2026-05-04"),
        (["04.05.26 22:00", "04.05.26 23:00", "04.06.26 00:00"], "2026-04-05"),
        (["26/04/05 22:00", "26/04/05 23:00", "26/04/06 00:00"], "2026-04-05"),
        ([f"01/{month:02}/2025" for month in range(9, 13)] + ["01/01/2026"], "2025-09-01"),
        (["05/05/2026 10:00", "05/05/2026 11:00"], "2026-05-05"),
        ([f"04/05/2026 10:00:00.{n:03}" for n in range(900)] * 12 + ["04/13/2026 10:00"], "2026-04-05"),
    ],
)
def test_the_whole_file_decides_the_order_of_day_and_month(site, times, first):
    assert f"From {first}" in import_(site, rows(*times), "--dry-run").stdout


@pytest.mark.parametrize("times", [["04/05/2026 10:00"], [f"04/{n:02}/2026" for n in range(5, 10)]])
def test_an_order_that_the_file_cannot_decide_is_asked_for(site, times):
    message = import_(site, rows(*times), exit_code=1).stderr
    assert "2026-05-04" in message and "2026-04-05" in message and '--time-format "dd/MM/yyyy' in message
    assert not site.readings()
    import_(site, rows(*times), "--time-format", message.split('"')[3])
    assert site.readings()[0]["time"].startswith("2026-04-05")


@pytest.mark.parametrize("pattern", ["dd/MM/yyyy HH:mm", "d/M/y", "%d/%m/%Y %H:%M", "dd/MM/yyyy HH:mm:ss"])
def test_a_time_format_settles_a_date_and_a_time_in_two_columns(site, pattern):
    import_(site, "Date,Time,t\n04/05/2026,10:00,1\n", "--time-format", pattern)
    assert brief(site) == [("2026-05-04T10:00:00", "t", 1, None)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("Dear Sir,\nthe freezer is warm.\n", "not a logger's table"),
        ('{"time": "2026-03-25", "t": 1}\n', "not a logger's table"),
        (bytes(range(256)) * 9, "not text"),
        (b"PK\x03\x04 sheet", "spreadsheet"),
        ("a,b\n1,2\n3,4\n", "no column holds a date"),
        ("time,t\n2026-03-25 14:00,-18,5\n2026-03-25 14:30,-18,1\n", "decimal comma"),
        ('time,t\n2026-03-25 14:00,"1,234"\n', "may be 1.234 or 1234"),
        ("date,time,t\n2026-03-25,11:00:00 odp.,1\n", "the time of day"),
        ("Date,Time,T\n13-MAR-26,10.00.00,1\n13-MAR-26,10.10.00,2\n", "the time of day"),
        ("time,room,station,t\n2026-03-25 14:00,1,a,1\n2026-03-25 14:01,1,b,9\n", "--device-field station"),
        (f"time,Serial No,t\n{T1},7,1\n{T1},8,9\n{T2},7,1\n", "--only serial_no=7"),
        pytest.param("time,station,t\n" + f"{T1},a,1\n" * 600 + f"{T2},b,9\n", "such as a and b", id="late station"),
        ("Date,Time,kWh\n2026-03-25,0,40\n2026-03-25,1,41\n", "the time of day"),
        ("Date,Time,t\n46106,0.25,40\n46106,0.5,41\n", "the time of day"),
        (rows("2603251400", "2603251410"), "no column holds a date"),
        (rows("3857300000.5", "3857300001.5"), "no column holds a date"),
        ("Time 1,T 1,Time 2,T 2\n2026-03-25 14:00,1,2026-03-25 09:03,2\n", "column 3 begins a second table"),
        (rows(*["13/01/2026", "14/01/2026", "01/15/2026", "01/16/2026"]), "not all in one order"),
    ],
)
def test_what_cannot_be_read_with_certainty_gets_one_message(site, content, cause):
    [message] = import_(site, content, exit_code=1).stderr.splitlines()
    assert cause in message
    assert not site.readings() and not letters(site)


def test_bad_cells_and_rows_are_recorded_by_line_and_the_rest_goes_on(site):
    content = (
        'time,a,b,note\n2026-03-25 14:00,1.5,2,"two\nlines"\n2026-03-25 14:01,oops,3,\n2026-02-30 14:02,4,4,\n'
        '"2026-03-25 14:0\nrebooting\n2026-03-25 14:04,5,5,x,5\n2026-03-25 14:05,1_0,inf,\n2026-03-25 14:06,6,7,\n'
        "2026-03-25 14:07,8"
    )
    assert "5 readings stored; 5 bad rows; 2 rows with bad cells" in import_(site, content).stdout
    assert [each["value"] for each in site.readings()] == [1.5, 2, 3, 6, 7]
    found = letters(site)
    assert [detail.split(":")[0] for _, detail in found] == [f"line {n}" for n in (4, 5, 6, 7, 8, 9, 11)]
    assert found[0] == ("bad-cell", "line 4: a: 'oops' is not a number")
    import_(site, content)
    assert letters(site) == found


def test_a_header_further_down_is_followed(site):
    import_(site, "time,a,b\n2026-03-25 14:00,1,2\ntime,a,b\nb,time,c,a\n4,2026-03-25 14:30,5,3\n")
    assert [each[1:3] for each in brief(site)] == [("a", 1), ("b", 2), ("a", 3), ("b", 4), ("c", 5)]


def test_notes_between_headers_that_take_turns_are_passed_once(site):
    import_(site, "time,a,b\n2026-03-25 14:00,1,2\nNotes:\ntime,b,a\nNotes:\ntime,a,b\n2026-03-25 14:30,3,4\n")
    assert site.values("a") == [1, 3]


@pytest.mark.parametrize(
    ("head", "hour"),
    [
        ("Date-Time (EDT)", 10),
        ("Time (Europe/Berlin)", 15),
        ("Time (+02:00)", 16),
        ("DateTimeUTC", 14),
        ("All times are UTC-05:00\nTime", 9),
        ("Timezone: JST\nTime", 23),
        ("place,timezone\nRoof,Europe/Berlin\n\ntime", 15),
    ],
)
def test_a_zone_that_the_file_states_is_used(site, head, hour):
    import_(site, f"{head},t\n2026-03-25 {hour}:00,1\n", zone="Asia/Kolkata")
    assert brief(site) == [(T1, "t", 1, None)]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("MESS_DATUM;t\n2026032514;1\n", {"t": 1}),
        ("STN,YYYYMMDD,HH,t\n260,20260325,14,1\n", {"t": 1}),
        ("Fecha;Hora;t\n25/03/2026;14;1\n", {"t": 1}),
        ("Year,Month,Day,Hour,Min,Max\n2026,3,25,14,40,55\n", {"min": 40, "max": 55}),
        ("time,Temp A,Temp in\n2026-03-25 14:00,1,2\n", {"temp_a": 1, "temp_in": 2}),
        (",,Hi,Low\nDate,Time,Temp,Temp\n2026-03-25,14:00,2,1\n", {"hi_temp": 2, "low_temp": 1}),
    ],
)
def test_each_column_is_taken_for_what_it_is(site, content, values):
    import_(site, content)
    assert brief(site) == [(T1, sensor, value, None) for sensor, value in values.items()]


@pytest.mark.parametrize("header", ["Start,Minutes open", "Alarm time,Minutes open"])
def test_a_table_below_does_not_run_into_the_first(site, header):
    import_(site, f"{SHAPES['plain']}\n{header}\n2026-03-25 14:05,35\n")
    assert (site.values("temp"), site.values("minutes_open")) == ([-18.5, -18], [35])


def test_a_station_column_that_moves_is_still_one_station(site):
    import_(site, "time,station,t\n" + f"{T1},a,1\n" * 600 + f"time,t,station\n{T2},2,a\n")
    assert site.values("t") == [1, 2]


@pytest.mark.parametrize(("one", "two"), [("yyyy-MM-dd", "HH:yy"), ("excel", "excel")])
def test_a_time_with_a_part_twice_is_refused(site, one, two):
    options = "--fields", "timed,timed,t", "--formats", f"timestamp({one}),timestamp({two}),numeric"
    assert "twice" in import_(site, "2026-03-25,14:00,1\n", *options, exit_code=1).stderr


def test_a_reference_is_kept_as_text(site):
    import_(site, f"time,t,Reference,note\n{T1},1,batch 7,ok\n{T2},2,,ok\n")
    assert [each[1:3] for each in brief(site)] == [("t", 1), ("reference", "batch 7"), ("t", 2)]


def test_a_measurement_that_is_never_a_plain_number_is_recorded_as_bad(site):
    import_(site, f"time,t,Temp °C\n{T1},1,(18.5)\n")
    assert letters(site) == [("bad-cell", "line 2: temp: '(18.5)' is not a number")]


def test_a_unit_that_changes_stays_with_its_value(site):
    import_(site, "time,P,Unit\n2026-03-25 14:00,900,W\n2026-03-25 14:30,1.1,kW\n")
    assert brief(site) == [(T1, "p", 900, "W"), (T2, "p", 1.1, "kW")]


def test_the_zone_that_was_assumed_is_shown(site):
    (file := site.folder / "a.csv").write_text(SHAPES["plain"])
    assert "America/New_York, which was assumed" in site.run("csv", "import", file, "--device", "x").stdout
    assert site.readings()[0]["time"] == "2026-03-25T18:00:00.000Z"


CAMPBELL = "numeric,timestamp({}),timestamp(D),timestampl(HHmm)"
REAL = {
    "berlinger-qtag-fridge.txt": ["t"],
    "campbell-toa5.dat": ["asp_temp_l"],
    "hobo-ampm.csv": ["temp"],
    "hobo-fahrenheit.csv": ["temp"],
    "ibutton-ds1922.csv": ["value"],
    "lascar-easylog.txt": ["celsius"],
    "nivus-pcm4-german.txt": ["füllstand"],
    "solinst-levelogger.csv": ["level"],
    "tandd-serial-days.csv": ["ch3"],
    "ysi-exo-utf16.csv": ["temp"],
    "campbell-cr10x-2400.dat": [
        *("f", "--fields", "id,timed,timed,timed,a,b,c,d,e,f,g,h,i"),
        *("--formats", CAMPBELL.format("y") + ",numeric" * 9, "--bad-values", "-6999"),
    ],
    "campbell-mixed-array.dat": [
        *("a", "--fields", "id,timed,timed,timed,a,b"),
        *("--formats", CAMPBELL.format("yy") + ",numeric" * 2, "--only", "id=203"),
    ],
}


@needs_shared_data
@pytest.mark.parametrize("name", REAL)
def test_real_files(site, name):
    folder, (sensor, *options) = SHARED / "logger-files", REAL[name]
    expected = json.loads((folder / "expected.json").read_text())[name]
    printed = import_(site, (folder / name).read_bytes(), *options).stdout
    values, is_cut = site.values(sensor), "cr10x" in name
    assert (len(values), values[0]) == (expected["value_count"], expected["first_value"])
    assert sum(values) == pytest.approx(expected["value_sum"])
    assert expected["last_value"] in (None, values[-1])
    last = "2025-04-11T03:00:00" if is_cut else expected["last_time"]
    assert f"From {expected['first_time']} to {last}".replace("T", " ") in printed
    assert printed.startswith(f"{expected['rows'] - is_cut} rows")
    assert len(letters(site)) == is_cut
    if (hours := expected["utc_offset_hours"]) is not None:
        assert f"{hours:+03}:00, as the file states" in printed
