"""What is taken in a second time must not undo or falsify what came since."""

from tests.harness import DAY, NOON, RETIRED, uplink


def test_a_dead_letter_from_the_future_is_flagged_and_is_no_sign_of_life(site):
    site.ingest(uplink(RETIRED, time=NOON + 50 * 365 * DAY))
    site.run("devices", "set", "retired", "active=1")
    site.run("dead-letters", "replay")
    assert {tuple(each["flags"]) for each in site.readings()} == {("clock",)}
    assert site.json("devices", "show", "retired")["state"] == "never heard"


def test_importing_the_configured_file_does_not_undo_a_set(site):
    site.run("devices", "set", "freezer", "address=Cellar")
    site.run("devices", "import", site.table, "--set", "profile=cold")
    assert site.json("devices", "show", "freezer").items() >= {"address": "Cellar", "profile": "cold"}.items()
