from tests.harness import DAY, NOON, RETIRED, uplink


def test_a_dead_letter_from_the_future_is_flagged_and_is_no_sign_of_life(site):
    site.ingest(uplink(RETIRED, time=NOON + 50 * 365 * DAY))
    site.run("devices", "set", "retired", "active=1")
    site.run("dead-letters", "replay")
    assert {tuple(each["flags"]) for each in site.readings()} == {("clock",)}
    assert site.json("devices", "show", "retired")["state"] == "never heard"
