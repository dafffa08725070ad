"""A concentrator with its Semtech UDP packet forwarder, and the air between it and the sensors.

A sensor gets a downlink only if it is sent at the very microsecond, frequency and rate of one of its windows.
"""

import heapq
import json
import select
import socket
import time
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from random import Random
from threading import Event
from typing import Any, Protocol

from firmware_sim.firmware import Firmware
from firmware_sim.fleet import Fleet
from firmware_sim.lorawan import PLANS
from firmware_sim.stack import Steps, Transmission

_KEEP_ALIVE_S, _LEAD_S, _GUARD_US = 5, 0.03, 30_000
_EUI = bytes.fromhex("AA555A0000000001")


class Backhaul(Protocol):
    """The way to the server, and the time. A forwarder has one socket for uplinks and one for downlinks."""

    def now(self) -> float: ...

    def push(self, datagram: bytes) -> None: ...

    def pull(self, datagram: bytes) -> None: ...

    def receive(self, until_s: float) -> bytes | None:
        """What comes to the second socket by then."""


class Udp:
    def __init__(self, host: str, port: int) -> None:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
        self._up, self._down = socket.socket(family, kind), socket.socket(family, kind)
        for each in (self._up, self._down):
            each.connect(address)

    def now(self) -> float:
        return time.time()

    def push(self, datagram: bytes) -> None:
        with suppress(ConnectionError):
            self._up.send(datagram)

    def pull(self, datagram: bytes) -> None:
        with suppress(ConnectionError):
            self._down.send(datagram)

    def receive(self, until_s: float) -> bytes | None:
        for ready in select.select([self._up, self._down], [], [], min(0.1, max(0, until_s - self.now())))[0]:
            with suppress(ConnectionError):
                datagram = ready.recv(65535)
                if ready is self._down:
                    return datagram
        return None

    def wait_for_server(self, stop: Event) -> None:
        while not stop.wait(0.1):
            self.pull(b"\2\0\0\2" + _EUI)
            if self.receive(self.now() + 1):
                return

    def close(self) -> None:
        self._up.close()
        self._down.close()


class Forwarder:
    def __init__(self, fleet: Fleet, backhaul: Backhaul, region: str = "US915", speed: float = 1) -> None:
        self._backhaul, self._plan, self._air = backhaul, PLANS[region], Random(f"{fleet.seed} air")
        self.loss, self.version, self.counts = fleet.loss, 2, Counter[str]()
        self.boxes = [
            Firmware(each, self._plan, backhaul.now, fleet.interval_s, speed, Random(f"{fleet.seed} {each.dev_eui}"))
            for each in fleet.sensors
        ]
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()
        self._scheduled: dict[int, dict[str, Any]] = {}
        self._at(backhaul.now(), self._keep_alive)
        for box in self.boxes:
            self._at(backhaul.now(), partial(self._step, box, box.run(), None))

    def run(self, seconds: float, stop: Event | None = None) -> None:
        """It can be run on afterwards."""
        backhaul, end_s = self._backhaul, self._backhaul.now() + seconds
        while backhaul.now() < end_s and not (stop and stop.is_set()):
            if datagram := backhaul.receive(min(end_s, self._agenda[0][0])):
                self._schedule(datagram)
            elif self._agenda[0][0] <= backhaul.now():
                heapq.heappop(self._agenda)[2]()

    def _at(self, time_s: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (time_s, next(self._order), action))

    def _tmst(self) -> int:
        return round(self._backhaul.now() * 1e6) % 2**32

    def _datagram(self, kind: int, body: object = None, token: bytes | None = None) -> bytes:
        header = bytes([self.version, *(token or (next(self._order) % 65536).to_bytes(2)), kind]) + _EUI
        return header + (json.dumps(body).encode() if body else b"")

    def _keep_alive(self) -> None:
        self._backhaul.pull(self._datagram(2))
        now = self._tmst()
        self._scheduled = {
            tmst: txpk for tmst, txpk in self._scheduled.items() if not 6e7 < (now - tmst) % 2**32 < 2**31
        }
        self._at(self._backhaul.now() + _KEEP_ALIVE_S, self._keep_alive)

    def _step(self, box: Firmware, steps: Steps[None], received: bytes | None) -> None:
        with suppress(StopIteration):
            wish = steps.send(received)
            if isinstance(wish, Transmission):
                self._hear(box, steps, wish)
            else:
                self._at(wish, partial(self._step, box, steps, None))

    def _hear(self, box: Firmware, steps: Steps[None], sent: Transmission) -> None:
        tmst, (rssi, snr) = self._tmst(), box.sensor.signal(-2 * sent.power_index)
        self.counts["uplinks"] += 1
        if sent.khz in self._plan.heard and snr >= 10 - 2.5 * sent.sf and self._air.random() >= self.loss:
            radio = {"freq": sent.khz / 1000, "modu": "LORA", "datr": f"SF{sent.sf}BW125", "codr": "4/5"}
            packet = {"tmst": tmst, "stat": 1, "rssi": rssi, "lsnr": snr, "size": len(sent.phy)}
            self._backhaul.push(self._datagram(0, {"rxpk": [radio | packet | {"data": b64encode(sent.phy).decode()}]}))
        windows = [
            (self._backhaul.now() + delay_s, (tmst + delay_s * 1_000_000) % 2**32, channel)
            for delay_s, channel in enumerate((self._plan.rx1(sent.khz, sent.sf), self._plan.rx2), sent.rx_delay_s)
        ]
        self._at(windows[0][0], partial(self._listen, box, steps, windows))

    def _listen(self, box: Firmware, steps: Steps[None], windows: list[tuple[float, int, tuple[int, str]]]) -> None:
        (_, tmst, channel), *later = windows
        txpk = self._scheduled.get(tmst)
        is_for_it = txpk and txpk.get("ipol") and (round(txpk["freq"] * 1000), txpk["datr"]) == channel
        if txpk and is_for_it and self._air.random() >= self.loss:
            self.counts[f"downlinks in RX{2 - len(later)}"] += 1
            self._step(box, steps, b64decode(txpk["data"]))
        elif later:
            self._at(later[0][0], partial(self._listen, box, steps, later))
        else:
            self._step(box, steps, None)

    def _schedule(self, datagram: bytes) -> None:
        if datagram[0] != self.version or datagram[3] != 3:
            return
        txpk, error = json.loads(datagram[4:])["txpk"], "NONE"
        if not _LEAD_S * 1e6 <= (txpk["tmst"] - self._tmst()) % 2**32 < 2**31:
            error = "TOO_LATE"
        elif any(abs(txpk["tmst"] - other) < _GUARD_US for other in self._scheduled):
            error = "COLLISION_PACKET"
        else:
            self._scheduled[txpk["tmst"]] = txpk
        if self.version > 1:
            self._backhaul.pull(self._datagram(5, {"txpk_ack": {"error": error}}, datagram[1:3]))
