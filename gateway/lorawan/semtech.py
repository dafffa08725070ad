"""The Semtech packet forwarder's datagrams, in versions 1 and 2. What cannot be read raises ValueError."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from gateway.envelopes.fields import decibels, from_base64
from gateway.lorawan.regions import Rate, Window

PUSH_DATA, PUSH_ACK, PULL_DATA, PULL_RESP, PULL_ACK, TX_ACK = range(6)
_ACKS = {PUSH_DATA: PUSH_ACK, PULL_DATA: PULL_ACK}
_HEADER_BYTES = 12
_RATE = re.compile(r"SF([5-9]|1[0-2])BW(125|250|500)")


class Datagram(Struct, frozen=True):
    version: int
    token: bytes
    kind: int
    forwarder: str
    body: bytes

    @property
    def ack(self) -> bytes | None:
        return bytes([self.version, *self.token, _ACKS[self.kind]]) if self.kind in _ACKS else None


class Packet(Struct, frozen=True):
    phy: bytes
    crc_ok: bool
    tmst: int  # the concentrator's own microseconds, at the packet's end
    frequency: int
    rate: Rate | None  # None is not LoRa
    rssi: float | None
    snr: float | None


class _Antenna(Struct):
    rssic: int | float | None = None
    lsnr: float | None = None


class _Rxpk(Struct):
    data: str
    freq: float
    tmst: int = 0
    stat: int = 0
    datr: str | int = ""
    rssi: int | float | None = None
    lsnr: float | None = None
    rsig: list[_Antenna] = []


class _Body(Struct):
    rxpk: list[msgspec.Raw] | None = None
    txpk_ack: dict[str, Any] = {}


def parse(data: bytes) -> Datagram:
    if len(data) < _HEADER_BYTES or data[0] not in (1, 2) or data[3] not in (PUSH_DATA, PULL_DATA, TX_ACK):
        raise ValueError("not from a packet forwarder")
    return Datagram(data[0], data[1:3], data[3], data[4:_HEADER_BYTES].hex(), data[_HEADER_BYTES:].rstrip(b"\0"))


def packets(push: Datagram) -> list[Packet | None]:
    """None stands for one that cannot be read, which does not spoil the others."""
    return [_packet(each) for each in _body(push).rxpk or ()]


def refusal(tx_ack: Datagram) -> str | None:
    """Why the forwarder will not transmit, such as TOO_LATE."""
    error = _body(tx_ack).txpk_ack.get("error") if tx_ack.body else None
    return None if error in (None, "", "NONE") else str(error)


def pull_resp(version: int, token: bytes, phy: bytes, uplink_tmst: int, window: Window) -> bytes:
    txpk = {
        "imme": False,
        "tmst": (uplink_tmst + window.delay_s * 1_000_000) % 2**32,
        "freq": window.frequency / 1e6,
        "rfch": 0,
        "powe": window.power_dbm,
        "modu": "LORA",
        "datr": f"SF{window.rate.sf}BW{window.rate.bandwidth_khz}",
        "codr": "4/5",
        "ipol": True,
        "ncrc": True,
        "size": len(phy),
        "data": phy,
    }
    return bytes([version, *(token if version > 1 else b"\0\0"), PULL_RESP]) + msgspec.json.encode({"txpk": txpk})


def _body(datagram: Datagram) -> _Body:
    try:
        return msgspec.json.decode(datagram.body, type=_Body)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _packet(text: msgspec.Raw) -> Packet | None:
    try:
        rxpk = msgspec.json.decode(text, type=_Rxpk)
        phy = from_base64(rxpk.data) or b""
        frequency = round(rxpk.freq * 10_000) * 100
    except (msgspec.DecodeError, ValueError, OverflowError, RecursionError):
        return None
    best = max(rxpk.rsig or [_Antenna(rxpk.rssi, rxpk.lsnr)], key=lambda each: strength(each.rssic, each.lsnr))
    lora = _RATE.fullmatch(str(rxpk.datr))
    rate = Rate(int(lora[1]), int(lora[2])) if lora else None
    return Packet(phy, rxpk.stat == 1, rxpk.tmst, frequency, rate, decibels(best.rssic), decibels(best.lsnr))


def strength(rssi: float | None, snr: float | None) -> tuple[float, float]:
    """Orders the copies of one frame."""
    return -1000 if snr is None else snr, -1000 if rssi is None else rssi
