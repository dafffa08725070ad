"""Checks on the fields of an uplink. Each raises ValueError with words fit for a dead letter."""

import binascii
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from gateway.model import normal_id
from gateway.times import END_OF_TIME, parse_iso

_normal_id = lru_cache(maxsize=16_384)(normal_id)  # some servers write them in lower case, which is slow to mend


def deviceid(value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value.strip()) <= 64 or not value.isprintable():
        raise ValueError("the device id is not text of 1 to 64 characters")
    return _normal_id(value)


def _whole(name: str, limit: int) -> Callable[[Any], int | None]:
    def check(value: Any) -> int | None:
        if type(value) is int and 0 <= value < limit:
            return value
        if value is None or value == "":
            return None
        is_digits = isinstance(value, str) and value.isdecimal() and len(value) < 20
        if is_digits or (isinstance(value, float) and value.is_integer()):
            return check(int(value))
        raise ValueError(f"the {name} is not a whole number below {limit}")

    return check


port, counter = _whole("port", 2**8), _whole("frame counter", 2**32)


def decibels(value: Any) -> float | None:
    """None for a bad value, since a reading is worth more than its signal strength."""
    try:
        number = value if type(value) is int else float(value)
    except (TypeError, ValueError):
        return None
    return number if -1000 < number < 1000 else None


def time(value: Any) -> int | None:
    """RFC 3339, or seconds or milliseconds since the epoch."""
    if value is None or value == "":
        return None
    try:
        is_text = isinstance(value, str) and (":" in value or not value.replace(".", "", 1).isdecimal())
        millis = parse_iso(value) if is_text else _millis(float(value))
    except (TypeError, ValueError, OverflowError):
        millis = -1
    if not 0 <= millis < END_OF_TIME:
        raise ValueError("the time is neither RFC 3339 nor a count since 1970")
    return millis


def _millis(count: float) -> int:
    is_seconds = count < 1e11  # the year 5138, or 1973 in milliseconds
    return round(count * 1e6) // 1000 if is_seconds else int(count)


def from_hex(value: Any) -> bytes | None:
    try:
        return None if value is None else bytes.fromhex(value)
    except (TypeError, ValueError):
        raise ValueError("the payload is not hex") from None


def from_base64(value: Any) -> bytes | None:
    try:
        return None if value is None else binascii.a2b_base64(value + "=" * (-len(value) % 4), strict_mode=True)
    except (TypeError, ValueError):
        raise ValueError("the payload is not base64") from None
