"""Uplinks from a broker, in a lasting session, acknowledged only after their commit."""

import asyncio
from typing import Any

from msgspec import Struct
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from gateway import mqtt, tls
from gateway.config.mqtt import MqttInput
from gateway.inputs import Input
from gateway.inputs.courier import Courier
from gateway.model import Health, Message
from gateway.runtime import Runtime

_BACKLOG_BYTES, _BATCH_BYTES, _BATCH = 32 * 1024, 1024 * 1024, 500
_QOS_0 = "the feed arrives at QoS 0, which no broker queues: what is sent while rimegate is away is lost"


class _Arrival(Struct, gc=False):
    """All that is kept of paho's message, which is large, and quickest to free at once."""

    topic: str
    body: bytes
    retained: bool
    mid: int
    qos: int


class MqttFeed(Input):
    def __init__(self, name: str, settings: MqttInput, runtime: Runtime) -> None:
        super().__init__(name, runtime)
        tls.check(settings)
        self._settings, self._courier = settings, Courier(name, settings, runtime)
        self._arrived: list[_Arrival] = []
        self._granted: list[ReasonCode] = []
        self._saw_qos_0 = False

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(super().run())
            tasks.create_task(self._courier.run())

    async def connect_and_serve(self) -> None:
        self._arrived, self._granted = [], []  # an acknowledgement is good only on its own connection
        self._session = client_id = mqtt.client_id(self._settings, self._store.installation, self._seat())
        # MQTT 3.1.1: The Things Stack has nothing else, and paho reads it twice as fast.
        async with mqtt.connect(self._settings, client_id, mqtt.V3, self._prepare, lasting=True) as connection:
            self._subscribe(connection.client)
            await connection.read_until(lambda: self._granted or self._arrived)
            while True:
                await self._take(connection.client)
                self._report()
                await asyncio.sleep(0)  # a busy feed must leave the others their turn
                await self._gather(connection)

    def _seat(self) -> str:
        """What the session belongs to. Not the input's name, since a rename would strand its queue."""
        broker = self._settings.default_name()
        inputs = self._runtime.config.inputs.items()
        alike = [name for name, each in inputs if isinstance(each, MqttInput) and each.default_name() == broker]
        return f"input {broker} {alike.index(self.name) if self.name in alike else 0}"

    async def _gather(self, connection: mqtt.Connection) -> None:
        """A backlog is read in large batches, since each commit waits for the disk."""
        size = total = await connection.read()
        while size >= _BACKLOG_BYTES and total < _BATCH_BYTES and len(self._arrived) < _BATCH:
            size = await connection.read(within_s=0.001)
            total += size

    def _prepare(self, client: Client) -> None:
        client.on_message = self._on_message
        client.on_subscribe = self._on_subscribe

    def _on_message(self, _client: Any, _data: Any, message: MQTTMessage) -> None:
        try:
            topic = message.topic
        except UnicodeError:
            topic = ""
        self._arrived.append(_Arrival(topic, bytes(message.payload), message.retain, message.mid, message.qos))

    def _subscribe(self, client: Client) -> None:
        """The broker's session remembers topics that have left the config, so we must too."""
        key, topics = f"topics of {self._session}", list(self._settings.topics)
        before = self._store.meta.get(key) or []
        if dropped := [topic for topic in before if topic not in topics]:
            client.unsubscribe(dropped)
        client.subscribe([(topic, 1) for topic in topics])

    def _on_subscribe(self, _client: Any, _data: Any, _mid: int, codes: list[ReasonCode], _properties: Any) -> None:
        self._granted = codes
        key, topics = f"topics of {self._session}", list(self._settings.topics)
        if self._store.meta.get(key) != topics:
            with self._store.transaction():
                self._store.meta.put(key, topics)

    async def _take(self, client: Client) -> None:
        arrived, self._arrived = self._arrived, []
        if not arrived:
            return
        now = self._clock.now()
        messages = [Message(self.name, each.body, now, each.retained) for each in arrived]

        def take() -> None:
            self._runtime.intake.take(messages)
            for each in arrived:
                self._courier.note(each.topic, each.body)

        await self._runtime.write(take)
        for each in arrived:
            client.ack(each.mid, each.qos)
            self._saw_qos_0 |= not each.qos and not each.retained

    def _report(self) -> None:
        refused = [topic for topic, code in zip(self._settings.topics, self._granted, strict=False) if code.is_failure]
        if refused:
            self.report(Health(False, f"the broker refused the subscription to {', '.join(refused)}"))
        else:
            lossy = self._saw_qos_0 or any(code.value == 0 for code in self._granted)
            self.report(Health(True, _QOS_0 if lossy else ""))
