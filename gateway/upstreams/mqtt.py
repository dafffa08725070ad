"""Publishes at QoS 1. An item counts as sent only on a PUBACK that says so, which MQTT 5 alone can deny."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import orjson
from paho.mqtt.client import Client
from paho.mqtt.reasoncodes import ReasonCode

from gateway import mqtt, tls
from gateway.config.mqtt import PLACEHOLDER, MqttUpstream
from gateway.delivery import Denied, Refused, TryAgain, Upstream
from gateway.model import Item, Log
from gateway.runtime import Runtime
from gateway.upstreams.home_assistant import HomeAssistant

_PACKED_BYTES = 120_000  # under AWS IoT Core's 128 kB, the lowest limit among common brokers
_IN_FLIGHT = 20
_LONGEST_PATIENCE_S = 160
_FINAL_CODES = (0x90, 0x95, 0x99)  # topic name invalid, packet too large, payload format invalid


def topic_level(value: object) -> str:
    """Users' text stays one level, and holds nothing that a broker would hang up on."""
    text = "" if value is None else str(value)[:200]
    text = text if text.isprintable() else "".join(each if each.isprintable() else "_" for each in text)
    return re.sub(r"[/+#]|^\$", "_", text) or "_"


class MqttPublisher(Upstream):
    def __init__(self, settings: MqttUpstream, runtime: Runtime) -> None:
        store = runtime.store
        super().__init__(settings.name, store, runtime.clock)
        tls.check(settings)
        self._settings = settings
        self._prefix = settings.prefix.replace("{site}", topic_level(store.site))
        self._topic = (settings.topic or f"{settings.prefix}/readings").replace("{site}", topic_level(store.site))
        self._is_template = set(PLACEHOLDER.findall(settings.topic or "")) - {"site"} != set()
        discovery_prefix = settings.discovery_prefix.replace("{site}", topic_level(store.site))
        self._home_assistant = HomeAssistant(runtime, settings, discovery_prefix, self._prefix)
        self._patience_s = mqtt.ANSWER_WITHIN_S
        self._announce_after_s, self._status_mid = 0, 0
        self._acknowledged = asyncio.Event()
        self._unanswered: set[int] = set()
        self._failures: list[Refused | TryAgain] = []

    async def connect_and_serve(self) -> None:
        try:
            await self._serve()
        except PermissionError as error:
            self.note_denial(str(error))
            raise

    async def _serve(self) -> None:
        client_id = mqtt.client_id(self._settings, self._store.installation, f"upstream {self.name}")
        protocol = mqtt.V5 if self._settings.protocol == "5" else mqtt.V3
        self._unanswered = set()
        async with mqtt.connect(self._settings, client_id, protocol, self._prepare) as self._connection:
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._read())
                    ready = asyncio.Event()
                    retain = partial(self._connection.client.publish, retain=True)
                    tasks.create_task(self._home_assistant.mirror(retain, ready))
                    tasks.create_task(self._announce(ready))
                    tasks.create_task(self.deliver())
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None

    def _prepare(self, client: Client) -> None:
        client.will_set(f"{self._prefix}/status", "offline", qos=1, retain=True)
        client.max_inflight_messages = 0  # `send` keeps the window, since paho ignores the broker's
        client.on_publish = self._on_publish

    async def _announce(self, ready: asyncio.Event) -> None:
        """A broker may hang up on a status that it does not allow, so each failure puts the next try off."""
        await ready.wait()  # or Home Assistant would show the values from before the outage as current
        if self._announce_after_s:
            await asyncio.sleep(self._announce_after_s)
        self._announce_after_s = min(4 * self._announce_after_s or 5, 3600)
        self._status_mid = self._connection.client.publish(f"{self._prefix}/status", "online", 1, retain=True).mid

    async def _read(self) -> None:
        while True:
            await self._connection.read()

    def _on_publish(self, _client: Any, _data: Any, mid: int, code: ReasonCode, _properties: Any) -> None:
        if mid in self._unanswered:
            self._unanswered.remove(mid)
            self._acknowledged.set()
            if code.is_failure:
                kind = Refused if code.value in _FINAL_CODES else Denied if code.value in mqtt.DENIALS else TryAgain
                self._failures.append(failure := kind(str(code)))
                if isinstance(failure, TryAgain):
                    self.note_refusal(failure)  # a hang-up may come before `send` can say so
        elif mid == self._status_mid and not code.is_failure:
            self._announce_after_s = 0

    async def send(self, log: Log, items: list[Item]) -> None:
        limits, self._failures = self._connection.limits, []
        window = max(1, min(_IN_FLIGHT, getattr(limits, "ReceiveMaximum", _IN_FLIGHT) - 1))  # one is `online`
        largest = getattr(limits, "MaximumPacketSize", 2**28)
        messages = [
            (topic, payload)
            for topic, group in self._by_topic(log, items).items()
            for payload in self._payloads(group, largest - len(topic.encode()) - 16)
        ]
        for topic, payload in messages:
            await self._until_unanswered(window - 1)
            if self._failures:
                break
            self._unanswered.add(self._connection.client.publish(topic, payload, qos=1).mid)
        await self._until_unanswered(0)
        if self._failures:
            raise self._failures[0]

    async def _until_unanswered(self, most: int) -> None:
        while len(self._unanswered) > most:
            self._acknowledged.clear()
            try:
                async with asyncio.timeout(self._patience_s):
                    await self._acknowledged.wait()
            except TimeoutError:
                self._patience_s = min(2 * self._patience_s, _LONGEST_PATIENCE_S)  # the link may just be slow
                raise ConnectionError("the broker stopped acknowledging") from None

    def _by_topic(self, log: Log, items: list[Item]) -> dict[str, list[Item]]:
        if log != "readings":
            return {f"{self._prefix}/{log}": items}
        if not self._is_template:
            return {self._topic: items}
        groups, topics = defaultdict(list), dict[tuple[str, str, str], str]()
        for reading in items:
            key = reading["name"], reading["deviceid"], reading["sensor"]
            groups[topics.get(key) or topics.setdefault(key, self._topic_of(reading))].append(reading)
        return groups

    def _topic_of(self, reading: Item) -> str:
        device = self._store.devices.named(reading["name"])
        values = {"source": reading["site"], "active": 1} | (device.columns if device else {}) | reading
        return PLACEHOLDER.sub(lambda match: topic_level(values.get(match[1])), self._topic)

    def _payloads(self, items: list[Item], room: int) -> Iterator[bytes]:
        batch = self._settings.batch
        for start in range(0, len(items), batch):
            yield from self._fitted(items[start : start + batch], room)

    def _fitted(self, items: list[Item], room: int) -> Iterator[bytes]:
        payload = orjson.dumps(items[0] if self._settings.batch == 1 else items)
        if len(items) > 1 and len(payload) > min(room, _PACKED_BYTES):
            yield from self._fitted(items[: len(items) // 2], room)
            yield from self._fitted(items[len(items) // 2 :], room)
        elif len(payload) > room:
            raise Refused(f"{len(payload)} bytes are more than the broker takes")
        else:
            yield payload
