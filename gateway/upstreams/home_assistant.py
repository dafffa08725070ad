"""Home Assistant's MQTT discovery. It shows what is true now, read from the store, so a backlog never appears.

Everything is retained, so Home Assistant may restart when it likes, and a value that has grown old is withdrawn
from here. Entities belong to the device's internal id, which outlasts both a swap and a rename.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from hashlib import sha256

import orjson

from gateway.config.mqtt import MqttUpstream
from gateway.errors import StorageError
from gateway.model import BOX_SENSORS, CLOCK_TOLERANCE, OFFLINE, Device, Item
from gateway.runtime import Runtime
from gateway.store.alerts import Alert
from gateway.store.history import Sensor
from gateway.times import DAY, END_OF_TIME
from gateway.watch import offline_trigger

Messages = Iterator[tuple[str, bytes]]

_UNKNOWN = b"None"
_LOOK_EVERY_S, _AGE_EVERY_S = 0.5, 30
_DEVICE_CLASSES = {
    "°C": "temperature",
    "°F": "temperature",
    "V": "voltage",
    "lx": "illuminance",
    "dBm": "signal_strength",
    "dB": "signal_strength",
}


def slug(text: str) -> str:
    """Only what a discovery topic may hold, and still different for different texts."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", text)[:60]
    return plain if plain == text else f"{plain}_{sha256(text.encode()).hexdigest()[:6]}"


class HomeAssistant:
    def __init__(self, runtime: Runtime, settings: MqttUpstream, discovery_prefix: str, prefix: str) -> None:
        self._runtime, self._store = runtime, runtime.store
        self._is_on, self._was_on_key = settings.home_assistant, f"home assistant of {settings.name}"
        self._discovery, self._prefix = discovery_prefix, prefix
        self._node = f"rimegate_{slug(runtime.store.site)}"

    async def mirror(self, publish: Callable[[str, bytes], object], shown: asyncio.Event) -> None:
        """For as long as a connection lasts. `shown` is set once the broker has today's picture."""
        if self._is_on:
            self._remember(was_on=True)
            await self._follow(publish, shown)
        elif self._store.meta.get(self._was_on_key):  # or its last states would pass for current ever after
            async for topic, _ in self._picture():
                publish(topic, b"")
            self._remember(was_on=False)
        shown.set()

    def _remember(self, *, was_on: bool) -> None:
        if self._store.meta.get(self._was_on_key) != was_on:
            with suppress(StorageError), self._store.transaction():
                self._store.meta.put(self._was_on_key, was_on)

    async def _follow(self, publish: Callable[[str, bytes], object], shown: asyncio.Event) -> None:
        loop, store = asyncio.get_running_loop(), self._store
        published: dict[str, bytes] = {}
        seen: object = None
        while True:
            started = loop.time()
            news = store.readings.head(), store.alerts.head(), store.devices.revision, started // _AGE_EVERY_S
            if news != seen:
                seen = news
                async for topic, payload in self._picture():
                    if published.get(topic) != payload:
                        published[topic] = payload
                        publish(topic, payload)
                shown.set()
            await asyncio.sleep(max(_LOOK_EVERY_S, min(_AGE_EVERY_S, 10 * (loop.time() - started))))

    async def _picture(self) -> AsyncIterator[tuple[str, bytes]]:
        for device in [None, *self._store.devices.everything()]:
            with self._store.database.snapshot():
                messages = list(self._of_device(device) if device else self._of_gateway())
            for message in messages:
                yield message
            await asyncio.sleep(0)

    def _of_gateway(self) -> Messages:
        self._alerts = defaultdict[int | None, list[Alert]](list)
        for alert in self._store.alerts.all_open():
            self._alerts[alert.device].append(alert)
        about = {"identifiers": [self._node], "name": f"rimegate {self._store.site}", "manufacturer": "rimegate"}
        yield from self._problem("gateway", "alarm", about, self._alerts[None])

    def _of_device(self, device: Device) -> Messages:
        owner, alerts = str(device.id), self._alerts[device.id]
        about = {
            "identifiers": [f"{self._node}_{owner}"],
            "name": device.columns.get("displayname", device.name),
            "manufacturer": device.columns.get("manufacturer"),
            "model": self._store.devices.partnumber(device),
            "serial_number": device.deviceid,
            "suggested_area": device.columns.get("address"),
            "via_device": self._node,
        }
        about = {key: value for key, value in about.items() if value}
        messages = [
            *self._problem(owner, "offline", about, [each for each in alerts if each.rule == OFFLINE]),
            *self._problem(owner, "alarm", about, [each for each in alerts if each.rule != OFFLINE]),
        ]
        for sensor in self._store.history.sensors(device):
            messages += self._sensor(device, sensor, about)
        for topic, payload in messages:
            yield topic, b"" if device.removed else payload  # an empty message takes the entity away

    def _sensor(self, device: Device, sensor: Sensor, about: Item) -> Messages:
        now, history = self._runtime.clock.now(), self._store.history
        [(time, value)] = history.latest(sensor.series, now + CLOCK_TOLERANCE) or [(-END_OF_TIME, "")]
        trigger = offline_trigger(device, self._runtime.config)
        is_current = device.active and now - time < (trigger.timeout if trigger else DAY)
        unit = next(iter(history.units(sensor.series, time, time + 1)), None)
        is_humidity = unit == "%" and "hum" in sensor.name.lower()
        details = {
            "unit_of_measurement": None if sensor.is_text else unit,
            "device_class": "humidity" if is_humidity else _DEVICE_CLASSES.get(unit or ""),
            "state_class": None if sensor.is_text else "total_increasing" if sensor.name == "count" else "measurement",
            "entity_category": "diagnostic" if sensor.name in BOX_SENSORS else None,
        }
        component = "sensor"
        if sensor.name in ("contact", "motion"):
            component, value = "binary_sensor", "ON" if value else "OFF"
            details = {"device_class": "motion" if sensor.name == "motion" else None}
        state = str(value)[:255].encode() if is_current else _UNKNOWN
        yield from self._entity(component, str(device.id), sensor.name, about, details, state)

    def _problem(self, owner: str, name: str, about: Item, alerts: list[Alert]) -> Messages:
        topic = f"{self._prefix}/home-assistant/{owner}/binary_sensor/{name}/alerts"
        details = {"device_class": "problem", "json_attributes_topic": topic}
        yield from self._entity("binary_sensor", owner, name, about, details, b"ON" if alerts else b"OFF")
        yield (
            topic,
            orjson.dumps({"rules": [each.rule for each in alerts], "messages": [each.message for each in alerts]}),
        )

    def _entity(self, component: str, owner: str, name: str, about: Item, details: Item, state: bytes) -> Messages:
        object_id, topic = f"{owner}_{slug(name)}", f"{self._prefix}/home-assistant/{owner}/{component}/{slug(name)}"
        config = {
            "name": name.replace("_", " ").capitalize(),
            "unique_id": f"{self._node}_{object_id}",
            "state_topic": topic,
            "availability_topic": f"{self._prefix}/status",
            "device": about,
            "origin": {"name": "rimegate"},
        } | {key: value for key, value in details.items() if value}
        yield topic, state
        yield f"{self._discovery}/{component}/{self._node}/{object_id}/config", orjson.dumps(config)
