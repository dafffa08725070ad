"""Knows an uplink that was delivered before: the same counter and payload within ten minutes.

A box's recent uplinks are kept packed, oldest first, since they are written again in each of its commits.
"""

import struct
from zlib import crc32

from gateway.model import Uplink
from gateway.times import MINUTE, SECOND

WINDOW = 10 * MINUTE
_REMEMBERED = 120  # what an LHT65 sends in the window at its shortest interval
_ENTRY = struct.Struct("<III")  # counter, payload's CRC, seconds
_SIZE, _IDENTITY, _WINDOW_S = _ENTRY.size, 8, WINDOW // SECOND


def with_uplink(recent: bytes, uplink: Uplink, time: int) -> bytes | None:
    """The recent uplinks with this one, or None if it is among them."""
    if uplink.counter is None or uplink.payload is None:  # equal payloads may well be two measurements
        return recent
    seconds = time // SECOND % 2**32
    entry = _ENTRY.pack(uplink.counter, crc32(uplink.payload), seconds)
    at = recent.rfind(identity := entry[:_IDENTITY])
    while at > 0 and at % _SIZE:
        at = recent.rfind(identity, 0, at + _IDENTITY - 1)
    if at >= 0 and abs(seconds - _ENTRY.unpack_from(recent, at)[2]) <= _WINDOW_S:
        return None
    start = _SIZE if len(recent) >= _REMEMBERED * _SIZE else 0
    while start < len(recent) and _ENTRY.unpack_from(recent, start)[2] < seconds - _WINDOW_S:
        start += _SIZE
    return recent[start:] + entry
