import json
import re
import time

import pytest

from tests.harness import DEVICES, FRIDGE, HOUR, STRANGER, mqtt_upstream, payload, uplink, wait_for


class Home:
    """Reads the broker as Home Assistant would."""

    def __init__(self, broker):
        self.listener = broker.listen()

    def entities(self):
        retained = dict(self.listener.messages)
        configs = [(topic, json.loads(body)) for topic, body in retained.items() if topic.endswith("/config") and body]
        for topic, _ in configs:
            assert re.fullmatch(r"homeassistant/(binary_)?sensor/[\w-]+/[\w-]+/config", topic, re.ASCII)
        return {
            (each["device"]["name"], each["name"]): each | {"state": retained[each["state_topic"]].decode()}
            for _, each in configs
        }

    def state(self, *entity):
        return self.entities().get(entity, {}).get("state")


@pytest.fixture
def home(site, broker):
    site.configure(mqtt_upstream(broker.url, "home_assistant = true"))
    return Home(broker)


def ago(millis):
    return int(time.time() * 1000) - millis


def test_entities_have_units_classes_and_availability_and_follow_a_swap(site, home):
    site.start().ingest(uplink(time=ago(5000), hex_=payload(-20)))
    wait_for(lambda: home.state("Walk-in freezer", "Temperature") == "-20.0")
    before = wait_for(lambda: len(entities := home.entities()) == 10 and entities)
    kinds = [before["Walk-in freezer", name] for name in ("Temperature", "Humidity", "Battery")]
    assert [(each["unit_of_measurement"], each["device_class"]) for each in kinds] == [
        ("°C", "temperature"),
        ("%", "humidity"),
        ("V", "voltage"),
    ]
    wait_for(lambda: (kinds[0]["availability_topic"], b"online") in home.listener.messages)
    site.run("devices", "replace", "freezer", STRANGER, "--set", "name=walk/in")
    site.ingest(uplink(STRANGER, None, hex_=payload(-18)))
    wait_for(lambda: home.state("Walk-in freezer", "Temperature") == "-18.0")
    assert [each["unique_id"] for each in home.entities().values()] == [each["unique_id"] for each in before.values()]


def test_backlog_and_late_readings_are_never_the_current_state(site, home):
    site.ingest(*(uplink(time=ago(1000 * n), hex_=payload(n)) for n in range(50, 0, -1)), uplink(FRIDGE, ago(2 * HOUR)))
    site.start().ingest(uplink(time=ago(100_000), hex_=payload(99)))
    wait_for(lambda: len(home.listener.items()) == 156 and home.state("Milk fridge", "Temperature"))
    topic = home.entities()["Walk-in freezer", "Temperature"]["state_topic"]
    assert [body for each, body in home.listener.messages if each == topic] == [b"1.0"]
    assert home.state("Milk fridge", "Temperature") == "None"


def test_alarms_are_binary_sensors_and_a_removed_device_goes(site, broker, home):
    site.configure(mqtt_upstream(broker.url, "home_assistant = true"), DEVICES + 'offline_after = "1s"')
    site.start()
    wait_for(lambda: home.state("Milk fridge", "Offline") == "ON")
    assert (home.state("Milk fridge", "Alarm"), home.state("rimegate test", "Alarm")) == ("OFF", "OFF")
    site.run("devices", "remove", "fridge")
    wait_for(lambda: not any(name == "Milk fridge" for name, _ in home.entities()))


def test_turning_it_off_takes_the_entities_away(site, broker, home):
    site.start().ingest(uplink(time=ago(5000)))
    wait_for(lambda: home.state("Walk-in freezer", "Temperature"))
    site.configure(mqtt_upstream(broker.url))
    wait_for(lambda: not home.entities(), 15)
