"""A full disk, retention, a damaged database, and backups."""

import gzip
import json
import os
import resource
import shutil
import sqlite3
import stat
from contextlib import closing
from random import Random

import pytest
from click.testing import CliRunner

from gateway.cli import main
from gateway.config.storage import Storage
from gateway.errors import StorageError
from gateway.store import dead_letters, readings, spans, unknown
from gateway.store.radio import Session, Sessions
from gateway.upkeep import Upkeep
from tests import fixtures
from tests.far_ends import FarFile, FarHttp
from tests.harness import DAY, FREEZER, FRIDGE, HOUR, NOON, RETIRED, Site, iso, mqtt_input, payload, uplink, wait_for
from tests.ruled import WARM


@pytest.fixture
def phone(site, exits):
    """Its `config` is a route, and its `told` what was sent there."""
    far, told = FarHttp(site, None, exits), []
    far.answer = lambda _, message: told.append(message["title"] + message["message"]) or 200
    far.config, far.told = f'[[notify]]\nname = "phone"\nurl = "{far.relay.url.replace("mqtt", "json")}"\n', told
    return far


def database(site):
    return site.folder / "rimegate.db"


def fill(site, count=300):
    site.ingest(*(uplink(time=NOON + n, hex_=payload(n / 100)) for n in range(count)))


def wreck_history(site):
    with closing(sqlite3.connect(database(site))) as connection:
        [(page,)] = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'history'")
        [(size,)] = connection.execute("PRAGMA page_size")
    with database(site).open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


def test_an_alert_comes_before_the_disk_is_full(site):
    upkeep, free_mb = Upkeep(site.open().store, site.clock), shutil.disk_usage(site.folder).free // 10**6
    for least, states in ((1, []), (2 * free_mb, ["open"]), (1, ["closed"])):
        upkeep.round(Storage(warn_below_mb=least))
        assert [alert["state"] for alert in site.alerts("disk")] == states


def test_with_no_room_nothing_is_acknowledged_a_person_is_told_and_work_resumes(site, broker, phone):
    site.configure(mqtt_input(broker.url) + phone.config)
    site.start().wait_until("inputs", "up")
    room = site.folder.joinpath("rimegate.db-wal").stat().st_size
    resource.prlimit(site.daemon.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    broker.publish(*(uplink(time=NOON + n, hex_=payload(n)) for n in range(50)))
    assert "nothing can be stored" in wait_for(lambda: phone.told)[0]
    assert site.values() == []
    resource.prlimit(site.daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_for(lambda: site.values() == list(range(50)))
    assert len(phone.told) == 1


def test_retention_drops_old_history_but_nothing_that_an_upstream_has_yet_to_get(site, exits):
    far = FarFile(site, None, exits)
    site.configure(far.config + '[storage]\nretention = "30d"')
    site.open().take(*(uplink(time=NOON - age * DAY, hex_=payload(age)) for age in (40, 31, 29)))
    site.take(uplink(RETIRED, NOON - 40 * DAY))
    Upkeep(site.store, site.clock).round(site.settings.storage)
    assert (site.values(), site.reasons()) == ([29], ["inactive"])
    site.start()
    wait_for(lambda: len(far.items()) == 9 and far.items("dead-letters"))


def test_a_clock_that_leaps_ahead_does_not_take_the_history_with_it(site):
    site.open().take(uplink(time=NOON - 20 * DAY, hex_=payload(20)), uplink())
    upkeep, settings = Upkeep(site.store, site.clock), Storage(retention=30 * DAY)
    upkeep.round(settings)
    site.clock.wall += 3650 * DAY
    for days, kept in ((4, [20, 3.39]), (2, [3.39])):
        for _ in range(days * 24):
            site.clock.advance(HOUR)
            upkeep.round(settings)
        assert site.values() == kept


def test_restarts_do_not_hurry_retention_and_a_boot_in_the_past_does_not_stall_it(site):
    site.open().take(uplink(time=NOON - DAY))
    settings = Storage(retention=30 * DAY)
    for wall in (NOON, *[NOON + 3650 * DAY] * 30, 1000):
        site.clock.reboot(wall)
        site.clock.is_known = wall != 1000
        Upkeep(site.store, site.clock).round(settings)
    for day in range(31):  # on for a moment each day
        site.clock.reboot(NOON + day * DAY)
        Upkeep(site.store, site.clock).round(settings)
        assert site.values() == [3.39] * (day < 30)


def test_retention_that_began_on_a_fast_clock_is_still_wary_of_a_leap(site):
    site.open()
    for wall in (NOON + 3650 * DAY, NOON, NOON + 730 * DAY):
        site.clock.reboot(wall)
        Upkeep(site.store, site.clock).round(Storage(retention=30 * DAY))
        if wall == NOON:
            site.take(uplink())
    assert site.values() == [3.39]


def test_the_log_stays_small_while_an_export_is_left_unread(site):
    fill(site, 2000)
    stalled = site.spawn("export", stdout=-1)
    stalled.stdout.readline()
    rows = (f"{iso(NOON - 1000 * n)},{n},{n},{n},{n},{n}\n" for n in range(200_000, 0, -1))
    (site.folder / "big.csv").write_text("time,a,b,c,d,e\n" + "".join(rows))
    site.run("csv", "import", site.folder / "big.csv", "--device", "logger")
    assert stalled.poll() is None
    assert site.folder.joinpath("rimegate.db-wal").stat().st_size <= 8 * 2**20 < database(site).stat().st_size / 2


def test_dead_letters_and_unknown_devices_are_bounded_and_what_goes_is_counted(site, monkeypatch):
    monkeypatch.setattr(dead_letters, "BUDGET_BYTES", 20_000)
    monkeypatch.setattr(unknown, "KEPT", 50)
    site.open().take(uplink(RETIRED))
    site.take(*(f"nonsense {n} {'x' * 300}" for n in range(500)), *(uplink(f"box-{n}") for n in range(500)))
    reasons, strangers = site.reasons(), site.json("devices", "unknown")
    assert (reasons[0], len(reasons) + site.store.dead_letters.dropped) == ("inactive", 501)
    assert len(strangers) + site.store.unknown.dropped == 500
    assert max(len(reasons), len(strangers)) <= 50


@pytest.mark.parametrize("share", [0.5, 0])
def test_a_database_cut_short_is_kept_and_named_and_a_backup_brings_it_back(site, phone, share):
    fill(site)
    site.run("backup", site.folder / "copy")
    os.truncate(database(site), int(database(site).stat().st_size * share))
    damaged = database(site).read_bytes()
    site.configure(phone.config)
    assert [site.spawn("run").wait(60) for _ in range(2)] == [1, 1]
    assert "rimegate.db is damaged" in site.logged()
    assert "Traceback" not in site.logged()
    assert (len(phone.told), "cannot run" in phone.told[0]) == (1, True)
    assert database(site).read_bytes() == damaged
    site.run("restore", site.folder / "copy")
    assert len(site.values()) == 300
    assert damaged in [file.read_bytes() for file in site.folder.glob("rimegate.db.before-*Z")]


def test_damage_deep_in_the_file_raises_an_alert_while_monitoring_goes_on(site, broker, exits, monkeypatch):
    monkeypatch.setattr(readings, "FOLD_AT", 1)
    far = FarFile(site, None, exits)
    fill(site, 3000)
    site.configure(mqtt_input(broker.url) + far.config + WARM)
    with site.open().store.transaction():  # as a step of the clock leaves it
        spans.plan_move(site.store, spans.Move(1, HOUR, NOON, NOON + DAY))
    wreck_history(site.open())
    site.start()
    assert "is damaged" in wait_for(lambda: site.alerts("database-damaged"))[0]["message"]
    assert "is damaged" in site.run("backup", site.folder / "copy", exit_code=1).stderr
    assert not list(site.folder.glob("copy*"))
    site.wait_until("inputs", "up")
    broker.publish(uplink(time=NOON + HOUR, hex_=payload(22, -5)))
    wait_for(lambda: site.alerts("warm") and len(far.items()) == 4)


def test_damage_that_is_met_while_running_raises_the_alert_too(site):
    fill(site, 1)
    with site.open().store.transaction():
        site.store.readings.fold()
    wreck_history(site.open())
    with pytest.raises(StorageError, match="is damaged"):
        site.take(uplink(time=NOON + 1))
    assert site.take(uplink(time=NOON + 1)) == {"stored": 1}
    Upkeep(site.store, site.clock).round(Storage())
    assert len(site.alerts("database-damaged")) == 1


def test_damage_anywhere_is_told_in_words_and_a_backup_mends_it(site):
    fill(site, 5)
    site.run("backup", site.folder / "copy")
    sound, chance = database(site).read_bytes(), Random(1)
    for _ in range(150):
        at = chance.randrange(len(sound))
        database(site).write_bytes(sound[:at] + chance.randbytes(200) + sound[at + 200 :])
        for command in ("status", "export"):
            CliRunner().invoke(main, ["-c", str(site.config), command], catch_exceptions=False)
        site.run("restore", site.folder / "copy")
    assert site.values() == [0, 0.01, 0.02, 0.03, 0.04]


def test_people_are_told_even_if_the_database_has_no_folder_to_write_in(site, phone):
    site.configure(phone.config, devices='database = "devices.csv/rimegate.db"')
    for _ in range(2):
        assert site.spawn("run", env={"RUNTIME_DIRECTORY": str(site.folder)}).wait(60) == 1
    assert len(phone.told) == 1
    assert site.spawn("run").wait(60) == 1
    assert len(phone.told) == 2


def test_a_fresh_start_gets_the_brokers_queue_and_reuses_no_seq(site, broker, exits):
    far = FarFile(site, None, exits)
    site.configure(mqtt_input(broker.url) + far.config)
    site.start().wait_until("inputs", "up")
    broker.publish(uplink())
    wait_for(lambda: len(far.items()) == 3)
    site.stop()
    database(site).unlink()
    broker.publish(uplink(time=NOON + HOUR))
    site.start()
    wait_for(lambda: len({each["seq"] for each in far.items()}) == 6)


def test_an_old_cards_database_is_restored_with_its_log(site, exits):
    site.start()
    fill(site, 100)
    site.kill()
    (site.folder / "card").mkdir()
    card = Site(site.folder / "card", exits)
    card.run("restore", database(site))
    assert len(card.values()) == 100
    card.ingest("nonsense", exit_code=1)
    assert card.json("dead-letters", "list")[0]["id"] > 1000


def test_a_backup_replaces_only_an_earlier_one_of_the_same_database(site):
    fill(site, 1)
    with closing(sqlite3.connect(site.folder / "other.db")) as other:
        other.execute("CREATE TABLE theirs (x)")
    site.run("backup", site.folder / "other.db", exit_code=1)
    for _ in range(2):
        site.run("backup", site.folder / "nightly")
    database(site).unlink()
    site.run("status")
    assert "no backup of this database" in site.run("backup", site.folder / "nightly", exit_code=1).stderr
    site.run("restore", site.folder / "nightly")
    site.run("backup", site.folder / "nightly")
    assert site.values() == [0]


def test_a_database_that_has_vanished_is_no_silent_start(site):
    fill(site, 1)
    database(site).unlink()
    assert len(site.alerts("database-new")) == 1
    assert len(site.json("devices", "list")) == 3


def test_a_newer_releases_database_is_refused(site):
    fill(site, 1)
    with closing(sqlite3.connect(database(site))) as connection:
        connection.execute("PRAGMA user_version = 99")
    assert "newer rimegate" in site.run("status", exit_code=1).stderr


def test_a_backup_of_a_running_gateway_restores_on_a_new_card_and_reuses_no_number(site, exits):
    far, backup = FarFile(site, None, exits), site.folder / "backup.db"
    far.set_reachable(False)
    site.configure(far.config)
    site.start().open().ingest(uplink())
    site.run("devices", "set", "freezer", "appkey=" + "5A" * 16)
    with site.store.transaction():
        site.store.alerts.open("door", site.store.devices.find("fridge"), NOON, "door ajar")
        site.store.radio.sessions.put(FREEZER, Sessions([Session("joined", b"o", 7, b"n", b"a", up=5, down=10)], 3))
    site.run("backup", backup)
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert "stop it first" in site.run("restore", backup, exit_code=1).stderr
    before = site.readings(), site.json("devices", "list"), site.json("alerts", "list")
    site.ingest(uplink(FRIDGE))  # seq 4 to 6 are used, but not in the backup

    used = 6
    for name in ("card", "another card"):
        (site.folder / name).mkdir()
        card = Site(site.folder / name, exits)
        card.configure(far.config)
        card.run("restore", backup)
        assert (card.readings(), card.json("devices", "list"), card.json("alerts", "list")) == before
        sessions = card.open().store.radio.sessions.get(FREEZER)
        assert (sessions.all[0].up, sessions.join_nonce > 1000, 1000 < sessions.all[0].down < 16_384) == (5, True, True)
        assert card.store.devices.secrets(FREEZER) == {"appkey": "5A" * 16}
        card.ingest(uplink(time=NOON + 1))
        status = card.json("status")
        assert (status["readings"], status["upstreams"][0]["backlog"]["readings"]) == (6, 6)
        out = FarFile(card.start(), None, exits)
        seqs = [each["seq"] for each in wait_for(lambda out=out: len(out.items()) == 6 and out.items())]
        assert seqs[:3] == [1, 2, 3]
        assert used < seqs[3] == seqs[5] - 2 < 2**53
        used = seqs[5]


def test_backup_and_restore_overwrite_nothing_that_matters(site):
    fill(site, 1)
    for command, file in (
        ("backup", database(site)),
        ("backup", site.table),
        ("restore", site.table),
        ("restore", "absent"),
    ):
        site.run(command, file, exit_code=1)
    site.run("backup", site.folder / "copy")
    os.truncate(site.folder / "copy", 8192)
    assert "Nothing was restored" in site.run("restore", site.folder / "copy", exit_code=1).stderr
    assert (site.values(), len(site.json("devices", "list"))) == ([0], 3)


@pytest.mark.parametrize("release", ["0.1.0"])
def test_a_database_from_each_release_opens_whole(site, exits, release):
    database(site).write_bytes(gzip.decompress((fixtures.FOLDER / f"{release}.db.gz").read_bytes()))
    site.configure(fixtures.SECTIONS)
    then, now = json.loads((fixtures.FOLDER / f"{release}.json").read_text()), fixtures.shown_by(site)
    for command, items in then.items():
        assert items
        assert [{key: new[key] for key in old} for old, new in zip(items, now[command], strict=True)] == items
    store = site.open().store
    assert (store.radio.sessions.get(FREEZER).all[0].down, store.devices.secrets(FREEZER)) == (
        10,
        {"appkey": "5A" * 16},
    )
    far = FarFile(site.start(), None, exits)
    wait_for(lambda: len(far.items()) == len(then["export"]))
