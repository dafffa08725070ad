"""Packet forwarders on one side and the network server on the other, without the socket in between.

`hear` takes datagrams, and gathers the copies of each frame. `ripe` hands them over, `serve` runs in their
commit, and only then does `transmit` let the answers go. Datagrams to send collect in `outbox`.
"""

import secrets
from collections import Counter
from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateway.clock import Clock
from gateway.config.radio import ConcentratorInput, hertz
from gateway.lorawan import frames, semtech
from gateway.lorawan.duty_cycle import DutyCycle
from gateway.lorawan.regions import REGIONS, Window
from gateway.lorawan.semtech import Datagram, Packet
from gateway.model import Health, Message, RawFrame
from gateway.radio import answers, downlinks
from gateway.radio.answers import Answer, Conditions
from gateway.radio.network import Call, Network
from gateway.store import Store
from gateway.times import MINUTE, SECOND, duration_text

GATHER = 200  # how long other concentrators get to deliver their copies
SILENCE = 2 * MINUTE  # a forwarder calls every 5 to 10 s
_LEAD = 50  # a forwarder needs a downlink this long before it is due
_LONGEST_ANSWER = frames.MAX_OPTIONS + downlinks.MAX_PAYLOAD
_MOST_FORWARDERS, _MOST_GATHERED = 64, 10_000


class _Forwarder(Struct):
    duty_cycle: DutyCycle
    seen: int = 0
    version: int = 2
    route: Any = None  # where its PULL_DATA comes from


class Heard(Struct):
    """One frame, as each forwarder heard it."""

    received: int
    monotonic: int
    copies: dict[str, Packet]

    def best_first(self) -> list[tuple[str, Packet]]:
        return sorted(self.copies.items(), key=lambda each: semtech.strength(each[1].rssi, each[1].snr), reverse=True)


class _Chance(Struct):
    forwarder: _Forwarder
    packet: Packet
    window: Window


class Transmission(Struct):
    deviceid: str
    answer: Answer
    heard: int
    chances: list[_Chance]


class Switchboard:
    def __init__(self, name: str, settings: ConcentratorInput, store: Store, clock: Clock) -> None:
        self._name, self._settings, self._store, self._clock = name, settings, store, clock
        region = REGIONS[settings.region]
        self._region = replace(
            region,
            channels=region.channels if settings.channels is None else [hertz(each) for each in settings.channels],
            power_dbm=region.power_dbm if settings.power is None else (settings.power, settings.power),
        )
        self._network = Network(store)
        self._forwarders: dict[str, _Forwarder] = {}
        self._gathered: dict[bytes, Heard] = {}
        self._unconfirmed: dict[bytes, Transmission] = {}
        self._advice = ""
        self.outbox: list[tuple[bytes, Any]] = []
        self.unsent: list[Transmission] = []
        """Commands that `serve` must put back in their queues."""
        self.counts = Counter[str]()

    def hear(self, data: bytes, sender: Any) -> None:
        try:
            datagram = semtech.parse(data)
            if ack := datagram.ack:
                self.outbox.append((ack, sender))
            if datagram.kind == semtech.PULL_DATA:
                forwarder = self._forwarder(datagram)
                forwarder.route, forwarder.version = sender, datagram.version
            elif datagram.kind == semtech.PUSH_DATA:
                packets = semtech.packets(datagram)
                self._forwarder(datagram)
                for packet in packets:
                    self._gather(datagram.forwarder, packet)
            else:
                self._follow_up(datagram.token, semtech.refusal(datagram))
        except ValueError:
            self.counts["noise"] += 1

    def health(self) -> Health:
        if self._listening():
            return Health(True, self._advice)
        since = f"for {duration_text(SILENCE)}" if self._forwarders else "yet"
        return Health(False, f"no packet forwarder has called {self._settings.listen} {since}")

    def wait(self) -> int | None:
        """How long until a frame is ripe."""
        first = next(iter(self._gathered.values()), None)
        return None if first is None else max(0, first.monotonic + self._patience() - self._clock.monotonic())

    def ripe(self, *, all_: bool = False) -> list[Heard]:
        latest = self._clock.monotonic() - (0 if all_ else self._patience())
        ripe = [phy for phy, heard in self._gathered.items() if heard.monotonic <= latest]
        return [self._gathered.pop(phy) for phy in ripe]

    def serve(
        self, batch: list[Heard], network: Network, take: Callable[[list[Message]], object]
    ) -> list[Transmission]:
        """In a transaction. `take` is the intake that `network` belongs to."""
        for unsent in self.unsent:
            if unsent.answer.downlink:
                downlinks.put_back(self._store, unsent.deviceid, unsent.answer.downlink)
        planned = []
        for heard in batch:
            best = heard.best_first()[0][1]
            network.calls.clear()
            take([Message(self._name, RawFrame(best.phy, best.rssi, best.snr).line(), heard.received, answerable=True)])
            if (call := network.calls.get(best.phy)) and (transmission := self._plan(call, heard)):
                planned.append(transmission)
        return planned

    def transmit(self, planned: list[Transmission]) -> None:
        """Once `serve` has committed."""
        self.unsent = []
        for transmission in planned:
            self._try_next_chance(transmission)

    def _forwarder(self, datagram: Datagram) -> _Forwarder:
        known = self._forwarders
        if datagram.forwarder not in known:
            if len(known) >= _MOST_FORWARDERS:
                del known[min(known, key=lambda eui: (known[eui].route is not None, known[eui].seen))]
            known[datagram.forwarder] = _Forwarder(DutyCycle(self._region.bands))
        known[datagram.forwarder].seen = self._clock.monotonic()
        return known[datagram.forwarder]

    def _listening(self) -> int:
        now = self._clock.monotonic()
        return sum(now - forwarder.seen < SILENCE for forwarder in self._forwarders.values())

    def _patience(self) -> int:
        return GATHER if self._listening() > 1 else 0

    def _gather(self, forwarder: str, packet: Packet | None) -> None:
        if not packet or not packet.crc_ok:
            self.counts["noise"] += 1
        elif heard := self._gathered.get(packet.phy):
            # A strong signal also leaks into the next channel, where it is weaker.
            copies = packet, heard.copies.get(forwarder, packet)
            heard.copies[forwarder] = max(copies, key=lambda each: semtech.strength(each.rssi, each.snr))
        elif reason := self._network.screen(packet.phy):
            self.counts[reason] += 1
        elif len(self._gathered) >= _MOST_GATHERED:
            self.counts["overflow"] += 1
        else:
            self._gathered[packet.phy] = Heard(self._clock.now(), self._clock.monotonic(), {forwarder: packet})

    def _plan(self, call: Call, heard: Heard) -> Transmission | None:
        copies, delay_s, settings = heard.best_first(), answers.delay_s(call), self._settings
        best = copies[0][1]
        if not best.rate or not self._region.windows(best.frequency, best.rate, delay_s):
            self._advice = f"sensors send on channels outside {settings.region}, so they get no answer; check region"
            return None
        sub_band = self._region.sub_band_of(best.frequency, best.rate)
        if settings.sub_band and sub_band and sub_band != settings.sub_band:
            self._advice = f"the concentrator hears sub-band {sub_band}, but sub_band is {settings.sub_band}"
        chances = [
            _Chance(forwarder, packet, window)
            for eui, packet in copies
            if (forwarder := self._forwarders.get(eui)) and forwarder.route
            for window in self._region.windows(packet.frequency, packet.rate, delay_s)
        ]
        first = next((each for each in chances if self._is_open(each, heard.monotonic)), None)
        conditions = Conditions(
            self._region,
            sub_band and (settings.sub_band or sub_band),
            best.rate,
            best.snr,
            len(copies),
            heard.received,
            self._clock.trusted(),
            first.window.room if first else None,
        )
        answer = answers.answer(self._store, call, conditions)
        return Transmission(call.deviceid, answer, heard.monotonic, chances) if answer else None

    def _is_open(self, chance: _Chance, heard: int, length: int | None = None) -> bool:
        """Without a length, for the longest answer that the window takes."""
        window, now = chance.window, self._clock.monotonic()
        length = length or frames.OVERHEAD + min(window.room, _LONGEST_ANSWER)
        in_time = now + _LEAD < heard + window.delay_s * SECOND
        fits = length <= frames.OVERHEAD + window.room
        return in_time and fits and chance.forwarder.duty_cycle.allows(window, length, now)

    def _try_next_chance(self, transmission: Transmission) -> None:
        phy, now = transmission.answer.phy, self._clock.monotonic()
        while transmission.chances:
            chance = transmission.chances.pop(0)
            if self._is_open(chance, transmission.heard, len(phy)):
                forwarder, token = chance.forwarder, secrets.token_bytes(2)
                forwarder.duty_cycle.spend(chance.window, len(phy), now)
                datagram = semtech.pull_resp(forwarder.version, token, phy, chance.packet.tmst, chance.window)
                self.outbox.append((datagram, forwarder.route))
                self._unconfirmed[token] = transmission
                if len(self._unconfirmed) > _MOST_FORWARDERS * 4:  # version 1 confirms nothing
                    del self._unconfirmed[next(iter(self._unconfirmed))]
                return
        self.counts["unanswered"] += 1
        if transmission.answer.downlink:
            self.unsent.append(transmission)

    def _follow_up(self, token: bytes, refusal: str | None) -> None:
        if (transmission := self._unconfirmed.pop(token, None)) and refusal:
            if refusal in ("TX_POWER", "TX_FREQ"):
                self._advice = f"the forwarder refuses downlinks with {refusal}; check power and region"
            self._try_next_chance(transmission)
