"""Times and durations as text. Inside the gateway both are whole milliseconds."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
END_OF_TIME = 253_370_764_800_000  # the year 9999, past which no date can be written

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UNITS = {
    spelling: length
    for length, spellings in {
        1: "ms",
        SECOND: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        7 * DAY: "w week weeks",
        366 * DAY: "y year years",  # never less than the calendar's
    }.items()
    for spelling in spellings.split()
}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*([a-z]+)")


def parse_duration(text: str) -> int:
    match = _DURATION.fullmatch(text.strip().lower())
    if not match or match[2] not in _UNITS:
        raise ValueError(f'{text!r} is not a duration; write a number and a unit, such as "45min" or "2h"')
    return round(float(match[1]) * _UNITS[match[2]])


def parse_limit(text: str) -> int | None:
    """A duration above zero, or None for "off"."""
    if text.strip().lower() == "off":
        return None
    if limit := parse_duration(text):
        return limit
    raise ValueError('a limit of zero is always broken; write a longer one, or "off"')


def duration_text(length: int) -> str:
    for unit, size in (("d", DAY), ("h", HOUR), ("min", MINUTE)):
        if length >= 2 * size:
            return f"{round(length / size, 1):g} {unit}"
    return f"{round(length / SECOND, 1):g} s"


def to_millis(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def parse_iso(text: str, zone: tzinfo | None = UTC) -> int:
    """An RFC 3339 time or a date. Without an offset it is in `zone`; None is the host's."""
    moment = datetime.fromisoformat(text.upper())
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone) if zone else moment.astimezone()
    return to_millis(moment)


def parse_time(text: str, zone: tzinfo | None, now: int) -> int:
    """A time as people type it: RFC 3339, a date, or an age."""
    text = text.strip()
    try:
        if text.isdecimal() and len(text) > len("20260301"):
            raise ValueError  # epoch time, which `fromisoformat` may take for a date
        if _DURATION.fullmatch(text.lower()):
            return max(now - parse_duration(text), -END_OF_TIME)
        return parse_iso(text, zone)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time; write 2026-03-01, 2026-03-01T14:30, or an age such as 7d") from None


@lru_cache(maxsize=1024)
def _minute_text(minute: int) -> str:
    return (_EPOCH + timedelta(minutes=minute)).isoformat()[:17]


def utc_text(time: int) -> str:
    minute, millis = divmod(time, MINUTE)
    return f"{_minute_text(minute)}{millis / SECOND:06.3f}Z"


def local_text(time: int, zone: tzinfo | None) -> str:
    return datetime.fromtimestamp(time // SECOND, zone).strftime("%Y-%m-%d %H:%M:%S")
