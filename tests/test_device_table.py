import stat

from tests.harness import FREEZER, FRIDGE, HOUR, NOON, RETIRED, STRANGER, TABLE, iso, payload, uplink

KEY = "2B7E151628AED2A6ABF7158809CF4F3C"


def import_(site, text, *options, exit_code=0):
    file = site.folder / "other.csv"
    file.write_text(text)
    return site.run("devices", "import", file, *options, exit_code=exit_code).output


def boxes(site):
    return {device["name"]: device["deviceid"] for device in site.json("devices", "list")}


def show(site, name):
    return site.json("devices", "show", name)


def without(deviceid):
    return "".join(line for line in TABLE.splitlines(keepends=True) if deviceid not in line)


def test_an_import_adds_and_a_second_changes_nothing(site):
    sheet = f"DEV EUI;APP KEY;Shelf\n{STRANGER};{KEY};3\n"
    assert "1 added" in import_(site, sheet, "--dry-run")
    assert len(boxes(site)) == 3
    assert "1 added" in import_(site, sheet, "--set", "partnumber=lht65n")
    assert import_(site, sheet) == "Rows: 1 unchanged.\n"
    device = show(site, STRANGER)
    assert (device["name"], device["shelf"], device["partnumber"], device["source"]) == (
        STRANGER,
        "3",
        "lht65n",
        "test",
    )


def test_an_import_that_fails_late_changes_nothing(site):
    before = boxes(site)
    message = import_(site, f"deviceid,name\n{STRANGER},new\n{FRIDGE},freezer\n", exit_code=1)
    assert "row 3" in message
    assert boxes(site) == before


def test_keys_are_kept_apart_in_a_private_database(site):
    site.table.write_text(f"deviceid,name,AppKey,AT PIN\n{FREEZER},freezer,{KEY},90817263\n")
    site.ingest(uplink(sensors=[{"name": "level", "value": 1}]))
    commands = [["devices", "list"], ["devices", "show", "freezer"], ["status"], ["dead-letters", "list"]]
    output = "".join(site.run(*command, *form).output for command in commands for form in ([], ["--json"]))
    output += site.run("export").output + site.run("devices", "set", "freezer", f"appskey={KEY}").output
    assert KEY not in output
    assert "90817263" not in output
    assert site.open().store.devices.secrets(FREEZER) == {"appkey": KEY, "appskey": KEY, "at_pin": "90817263"}
    assert {stat.S_IMODE(path.stat().st_mode) for path in site.folder.glob("rimegate.db*")} == {0o600}


def test_a_row_taken_out_of_the_file_keeps_its_history_and_can_come_back(site):
    site.ingest(uplink(FRIDGE))
    site.table.write_text(without(FRIDGE))
    assert "1 unknown" in site.ingest(uplink(FRIDGE, NOON + 1))
    assert "fridge" not in boxes(site)
    assert site.values("temperature", "--device", "fridge") == [3.39]
    site.table.write_text(TABLE)
    site.ingest(uplink(FRIDGE, NOON + 2))
    assert site.values("temperature", "--device", "fridge") == [3.39, 3.39]


def test_the_file_retires_only_rows_that_it_made(site):
    import_(site, f"deviceid,name\n{STRANGER},mine\n")
    site.table.write_text(f"{TABLE}{STRANGER},mine,,,,,1\n")
    boxes(site)
    site.table.write_text(TABLE)
    assert "mine" in boxes(site)


def test_the_file_does_not_undo_commands(site):
    site.run("devices", "set", "freezer", "address=Yard", "name=walk-in")
    site.run("devices", "replace", "walk-in", STRANGER)
    site.run("devices", "remove", "fridge")
    site.table.write_text(TABLE.replace("Walk-in freezer", "Big freezer"))
    assert boxes(site) == {"walk-in": STRANGER, "retired": RETIRED}
    assert (show(site, "walk-in")["address"], show(site, "walk-in")["displayname"]) == ("Yard", "Big freezer")


def test_a_save_that_drops_most_rows_waits_for_an_import(site):
    boxes(site)
    site.table.write_text("".join(TABLE.splitlines(keepends=True)[:2]))
    assert "devices import" in site.run("check", exit_code=1).stderr
    assert len(boxes(site)) == 3
    assert "2 removed" in site.run("devices", "import", site.table).stdout
    assert list(boxes(site)) == ["freezer"]


def test_a_bad_file_stops_only_a_new_site(site):
    site.table.write_text("nonsense")
    site.ingest(uplink(), exit_code=1)
    site.table.write_text(TABLE)
    boxes(site)
    site.table.unlink()
    assert "1 stored" in site.ingest(uplink())


def test_a_rename_keeps_the_history(site):
    site.ingest(uplink())
    site.table.write_text(TABLE.replace(",freezer,", ",walk-in,"))
    assert [each["name"] for each in site.readings("--sensor", "humidity")] == ["walk-in"]


def test_readings_join_by_their_own_time_across_a_swap(site):
    site.ingest(uplink(FREEZER, NOON - HOUR, hex_=payload(-20)), uplink(FREEZER, NOON + 1, hex_=payload(22)))
    site.run("devices", "replace", "freezer", STRANGER, "--at", iso(NOON), "--set", "partnumber=lht65s")
    site.ingest(
        uplink(FREEZER, NOON - 1, hex_=payload(-19)),
        uplink(FREEZER, NOON + HOUR, hex_=payload(23)),
        uplink(STRANGER, NOON - 2, hex_=payload(24)),
        uplink(STRANGER, NOON, hex_=payload(-18)),
    )
    history = site.readings("--device", "freezer", "--sensor", "temperature")
    assert [(each["deviceid"], each["partnumber"], each["value"]) for each in history] == [
        (FREEZER, "lht65n", -20),
        (FREEZER, "lht65n", -19),
        (STRANGER, "lht65s", -18),
    ]
    assert site.reasons() == ["unfitted"] * 3


def test_an_old_sheet_does_not_undo_a_swap(site):
    site.run("devices", "replace", "freezer", STRANGER)
    assert import_(site, TABLE) == "Rows: 3 unchanged.\n"


def test_two_sensors_can_trade_places_in_one_save(site):
    site.ingest(uplink(FREEZER))
    site.table.write_text(TABLE.replace(FREEZER, "X").replace(FRIDGE, FREEZER).replace("X", FRIDGE))
    assert boxes(site) == {"freezer": FRIDGE, "fridge": FREEZER, "retired": RETIRED}
    site.ingest(uplink(FREEZER, NOON + 1), uplink(FREEZER, None))
    assert [each["name"] for each in site.readings("--sensor", "humidity")] == ["freezer", "freezer", "fridge"]


def test_changes_that_make_no_sense_are_refused(site):
    before = site.json("devices", "list")
    for command in (
        ["replace", "freezer", FRIDGE],
        ["replace", "freezer", STRANGER[:-1]],
        ["replace", "freezer", STRANGER, "--at", "2999-01-01"],
        ["set", "freezer", "name=fridge"],
        ["set", "freezer", "lat=200"],
        ["remove", "oven"],
    ):
        site.run("devices", *command, exit_code=1)
    site.run("devices", "set", "freezer", "active", exit_code=2)
    assert site.json("devices", "list") == before


def test_a_swap_entered_with_the_wrong_time_can_be_put_right(site):
    site.ingest(*(uplink(FREEZER, NOON + HOUR * n, hex_=payload(n)) for n in range(4)))
    assert "12 readings" in site.run("devices", "replace", "freezer", STRANGER, "--at", "2025-03-01").stdout
    site.ingest(uplink(STRANGER, NOON - 1, hex_=payload(22)), uplink(STRANGER, NOON + 5 * HOUR, hex_=payload(5)))
    site.run("devices", "replace", "freezer", STRANGER, "--at", iso(NOON + 3 * HOUR))
    site.run("dead-letters", "replay")
    assert (site.values(), site.reasons()) == ([0, 1, 2, 5], ["unfitted"] * 2)


def test_a_name_that_was_freed_can_go_to_a_new_row(site):
    site.run("devices", "set", "freezer", "name=old")
    site.table.write_text(TABLE.replace(",freezer,", ",old,") + f"{STRANGER},freezer,,,,,1\n")
    assert boxes(site) == {"old": FREEZER, "fridge": FRIDGE, "retired": RETIRED, "freezer": STRANGER}


def test_editing_the_row_of_a_removed_device_does_not_bring_it_back(site):
    site.run("devices", "remove", "fridge")
    site.run("devices", "replace", "freezer", FRIDGE)
    site.table.write_text(TABLE.replace("Cafe", "Attic"))
    site.run("check")
    assert boxes(site) == {"freezer": FRIDGE, "retired": RETIRED}


def test_checking_a_draft_leaves_the_site_alone(site):
    before = boxes(site), site.json("status")["upstreams"]
    site.table.write_text(without(FRIDGE))
    site.configure('[[upstream]]\ntype = "file"\npath = "out"')
    assert "2 devices" in site.run("check").stdout
    site.configure(devices="")
    assert (boxes(site), site.json("status")["upstreams"]) == before


def test_check_warns_of_a_radio_sensor_that_nothing_would_decode(site):
    site.configure('[[input]]\ntype = "concentrator"\nregion = "EU868"')
    import_(site, f"DEV EUI,APP KEY\n{STRANGER},{KEY}\n")
    assert "no decoder" in site.run("check").stderr
    site.run("devices", "set", STRANGER, "partnumber=lht65n")
    assert "no decoder" not in site.run("check").stderr
