"""The layout of frames on the air. Headers are little-endian. Nothing here needs a key."""

import struct

from msgspec import Struct

JOIN_REQUEST, JOIN_ACCEPT = 0x00, 0x20
UP, DOWN, CONFIRMED_UP, CONFIRMED_DOWN = 0x40, 0x60, 0x80, 0xA0
ADR, ADR_ACK_REQUEST, ACK = 0x80, 0x40, 0x20
MAX_OPTIONS = 15
_MAX_FRAME = 255 + 4  # a MIC covers no more
OVERHEAD = 13  # header, port and MIC
HEADER = struct.Struct("<BIBH")
WIRE_COUNTERS = 1 << 16
_JOIN_REQUEST = struct.Struct("<BQQH4x")


class JoinRequest(Struct, frozen=True, gc=False):
    phy: bytes
    join_eui: str
    dev_eui: str
    nonce: int


class DataFrame(Struct, frozen=True, gc=False):
    phy: bytes
    kind: int
    address: int
    control: int
    wire_counter: int  # the low 16 bits
    options: bytes
    port: int | None
    encrypted: bytes

    @property
    def is_uplink(self) -> bool:
        return self.kind in (UP, CONFIRMED_UP)


def parse(phy: bytes) -> JoinRequest | DataFrame | None:
    """None for anything else that a LoRa radio may hear."""
    if not HEADER.size + 4 <= len(phy) <= _MAX_FRAME:
        return None
    kind = phy[0] & 0xE3  # the type and the major version
    if kind == JOIN_REQUEST and len(phy) == _JOIN_REQUEST.size:
        _, join_eui, dev_eui, nonce = _JOIN_REQUEST.unpack(phy)
        return JoinRequest(phy, f"{join_eui:016X}", f"{dev_eui:016X}", nonce)
    if kind not in (UP, DOWN, CONFIRMED_UP, CONFIRMED_DOWN):
        return None
    _, address, control, counter = HEADER.unpack_from(phy)
    body, length = phy[HEADER.size : -4], control & MAX_OPTIONS
    port = body[length] if len(body) > length else None
    if len(body) < length or (length and port == 0):
        return None
    return DataFrame(phy, kind, address, control, counter, body[:length], port, body[length + 1 :])


def full_counter(last: int, wire_counter: int) -> int:
    """The first counter from `last` on that has these low bits."""
    return last + (wire_counter - last) % WIRE_COUNTERS
