"""Every row exactly once, whatever happens to the file or the gateway."""

import json
import os
import random
import shutil
import subprocess

import pytest

from gateway.csv_import import files
from tests.harness import FREEZER, MINUTE, NOON, iso, uplink, wait_for
from tests.loggers import append, brief, catch_up, csv_input, import_, letters, write

HEADER = "time,t\n"
FILE_UPSTREAM = '[[upstream]]\ntype = "file"\nname = "out"\npath = "out.jsonl"\n'


def rows(numbers, offset=0):
    return "".join(f"{iso(NOON + n * MINUTE)},{n + offset}\n" for n in numbers)


def values(site):
    """With a check that each went into the log once."""
    found = site.values("t")
    assert site.json("status")["readings"] == len(site.readings())
    return found


@pytest.fixture
def followed(site):
    site.configure(csv_input('sampling = "50ms"'))
    return site


def test_a_half_written_line_waits_for_its_end(followed):
    write(followed, "time,t\n2026-01-01 00:00,-1")
    catch_up(followed)
    append(followed, "8.5\n2026-01-01 00:01,-1")
    assert "waits for its line break" in catch_up(followed).stderr
    assert values(followed) == [-18.5]


@pytest.mark.parametrize("settings", ["", 'fields = ["timed", "a", "b"]\nformats = ["bigint", "numeric", "numeric"]'])
def test_a_replaced_file_is_read_by_its_own_header(site, settings):
    site.configure(csv_input(settings))
    write(site, f"time,a,b\n{NOON},1,10\n")
    catch_up(site)
    write(site, f"time,b,a\n{NOON + 1},20,2\n{NOON + 2},30,3\n")
    catch_up(site)
    assert (site.values("a"), site.values("b"), letters(site)) == ([1, 2, 3], [10, 20, 30], [])


def test_a_killed_daemon_goes_on_with_the_next_row(followed):
    write(followed, HEADER + rows(range(3)))
    followed.start()
    wait_for(lambda: len(followed.values("t")) == 3)
    followed.kill()
    append(followed, rows([3, 4]))
    followed.start()
    wait_for(lambda: len(followed.values("t")) >= 5)
    assert values(followed) == [0, 1, 2, 3, 4]
    assert followed.wait_until("inputs", "up")["messages"] == {"stored": 5}


@pytest.mark.parametrize("between", ["append", "rename", "truncate"])
def test_the_repeated_hour_holds_through_a_restart(followed, between):
    write(followed, HEADER + "2026-11-01 01:00,1\n2026-11-01 01:30,2\n")
    catch_up(followed)
    if between == "rename":
        (followed.folder / "log.csv").rename(followed.folder / "old")
    if between != "append":
        write(followed, HEADER)
        catch_up(followed)
    append(followed, "2026-11-01 01:00,3\n2026-11-01 01:30,4\n")
    catch_up(followed)
    assert [each[0][11:16] for each in brief(followed)] == ["05:00", "05:30", "06:00", "06:30"]
    assert values(followed) == [1, 2, 3, 4] and not letters(followed)


@pytest.mark.parametrize("order", [1, -1])
def test_hourly_rows_cross_both_changes_of_the_clocks(site, order):
    times = ["03-08 01:00", "03-08 02:00", "03-08 03:00", "11-01 00:00", "11-01 01:00", "11-01 01:00", "11-01 02:00"]
    lines = [f"2026-{time},{at}\n" for at, time in enumerate(times)]
    import_(site, HEADER + "".join(lines[::order]), zone="America/New_York")
    assert [(each[0][11:13], each[2]) for each in brief(site)] == [
        *(("06", 0), ("07", 2), ("04", 3), ("05", 4), ("06", 5), ("07", 6))
    ]
    assert "the clocks skipped this time" in letters(site)[0][1]


def test_an_open_order_of_dates_stops_the_input_until_the_rows_decide(followed):
    write(followed, HEADER + "04/05/2026 22:00,1\n04/05/2026 23:00,2\n")
    assert "time_format" in catch_up(followed, exit_code=1).stderr
    append(followed, "05/05/2026 00:00,3\n")
    catch_up(followed)
    write(followed, HEADER + "06/05/2026 00:00,4\n")
    catch_up(followed)
    assert [each[0][:10] for each in brief(followed)] == ["2026-05-05"] * 3 + ["2026-05-06"]


def test_a_renamed_file_is_read_to_its_end(followed):
    file = write(followed, HEADER + rows([0]))
    catch_up(followed)
    append(followed, rows([1]) + rows([22])[:-2])
    (followed.folder / "archive").mkdir()
    file.rename(followed.folder / "archive" / "old")
    write(followed, "")
    catch_up(followed)
    append(followed, "2", "archive/old")
    write(followed, HEADER + rows([23]))
    catch_up(followed)
    assert values(followed) == [0, 1, 22, 23]


def test_rows_that_were_copied_away_before_a_truncation_are_not_lost(followed):
    file = write(followed, HEADER + rows([0]))
    catch_up(followed)
    append(followed, rows([1]))
    shutil.copy(file, f"{file}.1")
    write(followed, rows([2, 3]))  # the logger does not know, so it writes no header
    catch_up(followed)
    assert values(followed) == [0, 1, 2, 3]


def test_a_glob_takes_each_file_once_and_outlives_a_bad_one(site):
    site.configure(csv_input(file="log*"))
    write(site, b"PK\x03\x04", "log.zip")
    file = write(site, HEADER + rows([0, 1]))
    catch_up(site)
    file.rename(f"{file}.1")
    write(site, HEADER + rows([2]))
    assert catch_up(site).stdout.startswith("1 rows: 1 readings stored.")
    assert values(site) == [0, 1, 2] and site.reasons() == ["bad-file"]


def test_rows_added_late_or_in_the_middle_and_a_reset_duplicate_nothing(followed):
    write(followed, HEADER + rows([0, 5]) + "junk,1\n" + rows([9]))
    catch_up(followed)
    append(followed, rows([1]))
    catch_up(followed)
    write(followed, HEADER + rows([0, 3, 5]) + "junk,1\n" + rows([9, 1]))
    catch_up(followed)
    followed.run("csv", "reset", "log")
    assert "0 readings stored; 5 already stored" in catch_up(followed).stdout
    assert values(followed) == [0, 1, 3, 5, 9] and followed.reasons() == ["bad-row"]


def test_a_file_that_has_not_changed_is_not_opened(followed, monkeypatch):
    write(followed, HEADER + rows([0]))
    catch_up(followed)
    monkeypatch.setattr(files.LoggerFile, "__init__", lambda *_: pytest.fail("opened"))
    assert catch_up(followed).stdout.startswith("0 rows")


@pytest.mark.parametrize(("encoding", "seed"), [("utf-8", 1), ("utf-16", 2), ("utf-16", 3)])
def test_a_file_written_in_any_pieces_gives_the_same_readings(site, monkeypatch, encoding, seed):
    monkeypatch.setattr(files, "BLOCK_BYTES", 200)
    settings = f'encoding = "{encoding}"\nfields = ["timed", "t", "note"]\nformats = ["bigint", "numeric", "string"]'
    site.configure(csv_input(settings))
    chance, notes = random.Random(seed), ["plain", "a,b", "two\r\nlines", "\u0a05\u0100 é", 'say ""hi""']
    chosen = chance.choices(notes, k=40)
    data = ("time,t,note\r\n" + "".join(f'{NOON + n},{n}.5,"{c}"\r\n' for n, c in enumerate(chosen))).encode(encoding)
    for end in [*sorted(chance.sample(range(len(data)), 15)), len(data)]:
        write(site, data[:end])
        catch_up(site)
    assert values(site) == [n + 0.5 for n in range(40)]
    assert site.values("note") == [note.replace('""', '"') for note in chosen] and not letters(site)


@pytest.mark.parametrize("count", [3, 60])
def test_a_second_station_in_a_followed_file_stays_out_of_the_first(followed, count):
    write(followed, "time,t,station\n" + rows(range(count)).replace("\n", ",a\n"))
    catch_up(followed)
    append(followed, rows([70]).replace("\n", ",b\n") + rows([71]).replace("\n", ",a\n"))
    catch_up(followed)
    assert values(followed) == [*range(count), 71]
    [(_, detail)] = letters(followed)
    assert detail.startswith(f"line {count + 2}: its station is not 'a'")


def test_an_upstream_added_after_an_import_numbers_on_from_it(site):
    import_(site, HEADER + rows(range(600)))
    site.configure(FILE_UPSTREAM)
    import_(site, HEADER + rows(range(1200)))
    site.start()
    out = site.folder / "out.jsonl"
    wait_for(lambda: out.exists() and out.read_text().count("\n") == 600)
    assert [json.loads(line)["seq"] for line in out.read_text().splitlines()] == list(range(601, 1201))


def test_an_overlong_line_is_one_bad_row(site):
    import_(site, HEADER + rows([0]) + "x" * 600_000 + "\n" + rows([1]) + "junk,1\n")
    assert values(site) == [0, 1]
    assert [detail[:19] for _, detail in letters(site)] == ["line 3: a line may ", "line 5: 'junk' is n"]


def test_killed_imports_end_with_every_reading_once(site):
    site.configure(FILE_UPSTREAM)
    count, chance = 120_000, random.Random(4)
    command = ("csv", "import", write(site, HEADER + rows(range(count))), "--device", "logger")
    site.open()
    for _ in range(3):
        goal = site.store.readings.head() + chance.randrange(1, 12_000)
        process = site.spawn(*command, stdout=subprocess.DEVNULL)
        wait_for(lambda: site.store.readings.head() >= goal or process.poll() is not None)  # noqa: B023
        process.kill()
        process.wait()
    site.run(*command)
    logged, _ = site.store.readings.after(0, 2 * count)
    assert [(each["seq"], each["value"]) for each in logged] == [(n + 1, n) for n in range(count)]
    assert site.values("t") == list(range(count))


@pytest.mark.parametrize("count", [3, 900])
def test_the_first_value_wins_until_it_is_replaced(site, count):
    site.configure(FILE_UPSTREAM)
    import_(site, HEADER + rows(range(count)))
    site.ingest(uplink())
    corrected = HEADER + rows([0]) + rows([1], 0.5) + rows(range(2, count + 1))
    assert f"1 readings stored; {count - 1} already stored; 1 rows in conflict" in import_(site, corrected).stdout
    assert letters(site) == [("conflict", "line 3: t at 2026-03-01T12:01:00.000Z is stored as 1.0, not 1.5")]
    assert "1 corrected" in import_(site, corrected, "--replace").stdout
    assert site.values("t") == [0, 1.5, *range(2, count + 1)]
    assert site.readings("--sensor", "t")[1]["flags"] == ["corrected"]
    [*_, last], _ = site.open().store.readings.after(0, 2000)
    assert (last["value"], last["flags"]) == (1.5, ["corrected"])
    assert site.values() == [3.39]


def test_rows_join_by_their_time_and_an_inactive_devices_can_be_replayed(site):
    site.run("devices", "replace", "freezer", "A840410000000009", "--at", iso(NOON + MINUTE))
    file = write(
        site,
        "time,station,t\n"
        + "".join(f"{iso(NOON + n * MINUTE)},{name},{n}\n" for n in (0, 1) for name in ("freezer", "retired", "Hut 7")),
    )
    site.run("csv", "import", file, "--device-field", "station")
    assert [each["deviceid"] for each in site.readings("--device", "freezer")] == [FREEZER, "A840410000000009"]
    assert site.json("devices", "show", "Hut 7")["offline_after"] == "off"
    assert site.reasons() == ["inactive"] * 2
    site.run("devices", "set", "retired", "active=1")
    site.run("dead-letters", "replay")
    assert site.values("t", "--device", "retired") == [0, 1] and not site.reasons()


def test_a_followed_logger_is_watched_and_its_rows_go_upstream(site):
    site.configure(csv_input('sampling = "50ms"') + FILE_UPSTREAM, '[devices]\noffline_after = "1s"\n')
    site.start().wait_until("inputs", "down")
    file = write(site, HEADER + rows([0]))
    wait_for(lambda: site.alerts("offline"))

    def is_heard_again(numbers=iter(range(1, 9999))):  # noqa: B008
        append(site, rows([next(numbers)]))
        return site.alerts("offline")[0]["state"] == "closed"

    wait_for(is_heard_again)
    wait_for(lambda: (site.folder / "out.jsonl").read_text().endswith("\n"))
    sent = json.loads((site.folder / "out.jsonl").read_text().splitlines()[0])
    assert (sent["name"], sent["sensor"], sent["value"]) == ("logger", "t", 0)
    file.unlink()
    os.mkfifo(file)
    assert "not an ordinary file" in wait_for(lambda: "ordinary" in site.logged() and site.logged())
