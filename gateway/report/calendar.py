"""The site's local days, which may have 23 or 25 hours. A zone of None is the host's."""

from datetime import date, datetime, timedelta, tzinfo

from gateway.errors import UserError
from gateway.times import DAY, SECOND, parse_iso

LONGEST_PERIOD_YEARS = 100


def local(time: int, zone: tzinfo | None) -> datetime:
    moment = datetime.fromtimestamp(time // SECOND, zone)
    return moment if zone else moment.astimezone()


def midnight(day: date, zone: tzinfo | None) -> int:
    return parse_iso(day.isoformat(), zone)


def day_edges(start: int, end: int, now: int, zone: tzinfo | None) -> list[int]:
    """The period's start, each midnight in it, and its end, which is never in the future."""
    if start >= min(end, now):
        raise UserError("the period must begin before it ends, and before now")
    end = min(end, now)
    if end - start > LONGEST_PERIOD_YEARS * 366 * DAY:
        raise UserError(f"a period may be {LONGEST_PERIOD_YEARS} years long")
    first, last = local(start, zone).date(), local(end, zone).date()
    midnights = (midnight(first + timedelta(days), zone) for days in range(1, (last - first).days + 1))
    return sorted({start, *midnights, end})
