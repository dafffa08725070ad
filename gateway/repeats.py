"""Knows an uplink that was delivered before: the same counter and payload within ten minutes.

A box's recent uplinks are kept packed, oldest first, since they are written again in each of its commits.
"""

import struct
from zlib import crc32

from gateway.model import Uplink
from gateway.times import MINUTE

WINDOW = 10 * MINUTE
_REMEMBERED = 120  # what an LHT65 sends in the window at its shortest interval
_IDENTITY, _TIME = struct.Struct("<II"), struct.Struct("<q")
_SIZE = _IDENTITY.size + _TIME.size


def is_among(recent: bytes, uplink: Uplink, time: int) -> bool:
    if not (identity := _identity(uplink)):
        return False
    at = recent.rfind(identity)
    while at > 0 and at % _SIZE:
        at = recent.rfind(identity, 0, at + _IDENTITY.size - 1)
    return at >= 0 and abs(time - _time_at(recent, at)) <= WINDOW


def remember(recent: bytes, uplink: Uplink, time: int) -> bytes:
    if not (identity := _identity(uplink)):
        return recent
    start = _SIZE if len(recent) >= _REMEMBERED * _SIZE else 0
    while start < len(recent) and _time_at(recent, start) < time - WINDOW:
        start += _SIZE
    return recent[start:] + identity + _TIME.pack(time)


def _identity(uplink: Uplink) -> bytes | None:
    """Without a counter, equal payloads may well be two measurements."""
    if uplink.counter is None or uplink.payload is None:
        return None
    return _IDENTITY.pack(uplink.counter, crc32(uplink.payload))


def _time_at(recent: bytes, entry: int) -> int:
    return int(_TIME.unpack_from(recent, entry + _IDENTITY.size)[0])
