"""Checks on the fields of an uplink. Each raises ValueError with words fit for a dead letter."""

import binascii
from typing import Any

from gateway.model import normal_id
from gateway.times import END_OF_TIME, parse_iso


def deviceid(value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value.strip()) <= 64 or not value.isprintable():
        raise ValueError("the device id is not text of 1 to 64 characters")
    return normal_id(value)


def whole(value: Any, name: str, limit: int) -> int | None:
    if value is None or value == "":
        return None
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        value = int(value)
    if not isinstance(value, int | float) or value % 1 or not 0 <= value < limit:
        raise ValueError(f"the {name} is not a whole number below {limit}")
    return int(value)


def port(value: object) -> int | None:
    return whole(value, "port", 2**8)


def counter(value: object) -> int | None:
    return whole(value, "frame counter", 2**32)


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
        is_text = isinstance(value, str) and not value.replace(".", "", 1).isdecimal()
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
