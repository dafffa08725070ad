"""Hands the downlink queue and back-fill's requests to the network server that an MQTT input hears.

It has a connection of its own, since a broker that does not allow a command may hang up, and the feed must go on.
"""

import asyncio
from contextlib import suppress
from functools import partial

import structlog

from gateway import envelopes, mqtt
from gateway.config.mqtt import MqttInput
from gateway.envelopes import commands
from gateway.errors import Rejection, UserError
from gateway.radio import backfill, downlinks
from gateway.runtime import Runtime
from gateway.store.radio import Downlink, ReturnPath
from gateway.times import DAY
from gateway.worker import Backoff, in_words

REQUESTS_PER_DAY = 10  # The Things Network's fair use, for each device


class Courier:
    def __init__(self, name: str, settings: MqttInput, runtime: Runtime) -> None:
        self._name, self._settings, self._runtime, self._store = name, settings, runtime, runtime.store
        self._senders: dict[str, str] = {}  # by each one's latest topic, so that an uplink is not parsed twice
        self._table_revision: str | None = None
        self._due: set[str] = set()
        self._look_at_all = True
        self._news = asyncio.Event()

    def note(self, topic: str, body: bytes) -> None:
        """In the commit of each uplink. Remembers the way back to its sender."""
        if not (deviceid := self._sender(topic, body)):
            return
        radio = self._store.radio
        if (path := radio.return_paths.get(deviceid)) is None or path.topic != topic:
            self._senders.pop(path.topic if path else "", None)
            radio.return_paths.put(deviceid, ReturnPath(topic))
        if downlinks.waiting(self._store, deviceid) or (self._settings.backfill and radio.ledgers.of(deviceid).gaps):
            self._due.add(deviceid)
            self._news.set()

    async def run(self) -> None:
        backoff, on_stale = Backoff(longest_s=300), self._store.database.on_stale
        on_stale.append(self._on_foreign_commit)
        try:
            while True:
                self._news.clear()
                try:
                    await self._hand_over()
                except (OSError, UserError) as error:
                    structlog.get_logger().warning("a downlink has to wait", input=self._name, detail=in_words(error))
                    await asyncio.sleep(backoff.next_s())
                else:
                    backoff.reset()
                    await asyncio.sleep(0.2)  # an import commits often, and each look reads every queue
                    await self._news.wait()
        finally:
            on_stale.remove(self._on_foreign_commit)

    def _on_foreign_commit(self) -> None:
        self._look_at_all = True
        self._news.set()

    def _sender(self, topic: str, body: bytes) -> str | None:
        if self._table_revision != (revision := self._store.devices.revision):  # a new box may take over a topic
            self._table_revision, self._senders = revision, {}
        if topic not in self._senders and commands.takes_commands(topic):
            with suppress(Rejection):
                deviceid = getattr(envelopes.identify(body), "deviceid", "")
                if self._store.devices.holding(deviceid):
                    self._senders[topic] = deviceid
        return self._senders.get(topic)

    async def _hand_over(self) -> None:
        if self._look_at_all:
            self._due |= {deviceid for deviceid, queue in self._store.radio.downlinks.all().items() if queue}
            self._look_at_all = False
        for deviceid in list(self._due):
            while (path := self._return_path(deviceid)) and (downlink := self._next_for(deviceid, path)):
                await self._publish(path, downlink)
                await self._runtime.write(partial(self._mark_sent, deviceid, path, downlink))
            self._due.discard(deviceid)

    def _return_path(self, deviceid: str) -> ReturnPath | None:
        link = self._store.links.get(deviceid)
        return self._store.radio.return_paths.get(deviceid) if link and link.input == self._name else None

    def _next_for(self, deviceid: str, path: ReturnPath) -> Downlink | None:
        store, now = self._store, self._runtime.clock.now()
        if queue := downlinks.waiting(store, deviceid):
            return queue[0]
        ledger = store.radio.ledgers.of(deviceid)
        # The server holds a request until the next uplink, so its answer comes only after that one.
        is_early = (ledger.live or 0) - path.asked_after < 1.5 * (ledger.interval or backfill.USUAL_INTERVAL)
        is_spent = sum(time > now - DAY for time in ledger.requests) >= REQUESTS_PER_DAY
        if not self._settings.backfill or is_early or is_spent:
            return None
        return backfill.request(store, deviceid, now, knows_time=False)

    async def _publish(self, path: ReturnPath, downlink: Downlink) -> None:
        taken = list[object]()
        command = commands.command(path.topic, downlink.payload, downlink.port, confirmed=downlink.confirmed)
        client_id = mqtt.client_id(self._settings, self._store.installation, f"courier {self._name}")
        client_id += "-down" * bool(self._settings.client_id)
        async with mqtt.connect(self._settings, client_id, mqtt.V3, lambda _: None) as connection:
            connection.client.on_unsubscribe = lambda *_: taken.append(True)
            connection.client.publish(command.topic, command.body, command.qos)
            connection.client.unsubscribe(path.topic)  # its answer stands in for the one that QoS 0 lacks
            await connection.read_until(lambda: taken)
            connection.client.disconnect()

    def _mark_sent(self, deviceid: str, path: ReturnPath, downlink: Downlink) -> None:
        """From here on, retries are the network server's."""
        store, now = self._store, self._runtime.clock.now()
        if downlink.queued is None:
            downlinks.mark_sent(store, deviceid, downlink, now)
            store.radio.return_paths.put(deviceid, ReturnPath(path.topic, store.radio.ledgers.of(deviceid).live or 0))
        elif downlinks.waiting(store, deviceid)[:1] == [downlink]:
            downlinks.mark_sent(store, deviceid, downlink, now)
            downlinks.mark_answered(store, deviceid, now, acknowledged=True)
