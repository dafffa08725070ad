"""A sensor's Class A stack: joining, retries, MAC commands and data rates.

Its methods are generators. They yield what goes on the air, or a time to sleep until, and are sent back what
was received in that uplink's windows.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from firmware_sim.lorawan import Downlink, Label, Plan, Session

_GPS_TO_UNIX_S = 315_964_800 - 18
_ADR_ACK_LIMIT, _ADR_ACK_DELAY = 64, 32
_RETRIES = 7
_COMMAND_LENGTHS = {0x02: 2, 0x03: 4, 0x0D: 5}


@dataclass(frozen=True)
class Transmission:
    phy: bytes
    khz: int
    sf: int
    power_index: int
    rx_delay_s: int


T = TypeVar("T")
Steps = Generator[Transmission | float, bytes | None, T]


class Stack:
    def __init__(self, label: Label, plan: Plan, random: Random, now: Callable[[], float], *, abp: bool) -> None:
        self._label, self._plan, self._random, self._now = label, plan, random, now
        self.session: Session | None = label.abp if abp else None
        self.f_cnt = self._next_f_cnt_down = self._unanswered = self.power_index = 0
        self.sf, self.rx_delay_s = max(plan.room), 1
        self._known = list(plan.channels)
        self.channels = set(range(len(self._known)))
        self.commands, self._owes_ack = b"", False
        self.sent_s = self.answered_s = now()
        self.clock_error_s: float | None = None
        """Set by a DeviceTimeAns."""

    @property
    def room(self) -> int:
        return self._plan.room[self.sf]

    def join(self, attempt: int) -> Steps[None]:
        """One attempt. On a grid each tries another sub-band, starting with the usual one."""
        if self._plan.is_grid:
            first = (attempt + 1) % 8 * 8
            self.channels = set(range(first, first + 8))
        nonce = self._random.getrandbits(16)
        frame = yield self._on_air(self._label.join_request(nonce), rx_delay_s=5)
        if not frame or not (accept := self._label.join_accept(frame, nonce)):
            return
        self.session, self.rx_delay_s, self.answered_s = accept.session, accept.rx_delay_s, self._now()
        if accept.cf_list[15:] == b"\1":
            self.channels = _bits(accept.cf_list[:8])
        elif accept.cf_list:
            listed = (int.from_bytes(accept.cf_list[at : at + 3], "little") // 10 for at in range(0, 15, 3))
            self._known += filter(None, listed)
            self.channels = set(range(len(self._known)))

    def send(self, port: int, payload: bytes, *, confirmed: bool = False) -> Steps[bytes]:
        """Returns the payload of the answer. MAC commands wait if they do not fit."""
        assert self.session
        commands = self.commands if len(self.commands + payload) <= self.room else b""
        flags = 0x80 | 0x40 * self._asks_for_a_sign() | 0x20 * self._owes_ack
        frame = self.session.uplink(self.f_cnt, port, payload, flags, commands, confirmed=confirmed)
        self.f_cnt, self.commands, self._owes_ack = self.f_cnt + 1, self.commands.removeprefix(commands), False
        received = b""
        for _ in range(1 + _RETRIES * confirmed):
            answer = yield self._on_air(frame, self.rx_delay_s)
            if downlink := self.session.downlink(answer, self._next_f_cnt_down) if answer else None:
                self._obey(downlink)
                received = downlink.payload or received
            if not confirmed or (downlink and downlink.ack):
                break
            yield self._now() + self._random.uniform(1, 3)
        return received

    def _on_air(self, frame: bytes, rx_delay_s: int) -> Transmission:
        self.sent_s, khz = self._now(), self._known[self._random.choice(sorted(self.channels))]
        return Transmission(frame, khz, self.sf, self.power_index, rx_delay_s)

    def _asks_for_a_sign(self) -> bool:
        """Left unanswered, it backs off towards its slowest rate."""
        self._unanswered += 1
        overdue = self._unanswered - _ADR_ACK_LIMIT
        if overdue > 0 and overdue % _ADR_ACK_DELAY == 0:
            self.sf, self.power_index = min(self.sf + 1, max(self._plan.room)), 0
        return overdue >= 0 and (self.sf < max(self._plan.room) or self.power_index > 0)

    def _obey(self, downlink: Downlink) -> None:
        self._next_f_cnt_down, self._unanswered, self.answered_s = downlink.f_cnt + 1, 0, self._now()
        self._owes_ack = downlink.confirmed
        rest, link_adr = downlink.commands, []
        while rest and (length := _COMMAND_LENGTHS.get(rest[0])):
            body = rest[1 : 1 + length]
            if rest[0] == 0x0D:
                self.clock_error_s = int.from_bytes(body[:4], "little") + body[4] / 256 + _GPS_TO_UNIX_S - self.sent_s
            elif rest[0] == 0x03:
                link_adr.append(body)
            rest = rest[1 + length :]
        if link_adr:
            self.commands += bytes([0x03, self._retune(link_adr)]) * len(link_adr)

    def _retune(self, requests: list[bytes]) -> int:
        """All of a block of LinkADRReq, or none of it."""
        channels = set(self.channels)
        for request in requests:
            block = request[3] >> 4 & 7
            channels = set() if block == 7 else {each for each in channels if each // 16 != block}
            channels |= {16 * block + bit for bit in _bits(request[1:3]) if block < 4}
        sf, power_index = self._plan.first_sf - (requests[-1][0] >> 4), requests[-1][0] & 15
        status = (
            4 * (power_index <= 7) + 2 * (sf in self._plan.room) + (0 <= max(channels, default=-1) < len(self._known))
        )
        if status == 7:
            self.channels, self.sf, self.power_index = channels, sf, power_index
        return status


def _bits(mask: bytes) -> set[int]:
    return {bit for bit in range(8 * len(mask)) if mask[bit // 8] >> bit % 8 & 1}
