"""Turns a wall clock's times into UTC. The order of the rows tells the two autumn hours apart."""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo

from gateway.tables.logger.patterns import BAD
from gateway.times import DAY, SECOND

Pace = tuple[int, int]
"""The last row's time, and the step that led to it, or nought."""
Paces = dict[str, Pace]

_EPOCH = datetime(1970, 1, 1)


def to_utc(walls: Sequence[int], zone: tzinfo | None, pace: Pace | None) -> list[int]:
    """A time that the clocks skipped comes back as BAD."""
    offsets = {day: _offset_all_day(day * DAY, zone) for day in {wall // DAY for wall in walls}}
    if len(distinct := set(offsets.values())) == 1 and (common := distinct.pop()) is not None:
        return [wall - common for wall in walls]
    times = []
    for wall in walls:
        offset = offsets[wall // DAY]
        times.append(time := _choose(wall, zone, pace) if offset is None else wall - offset)
        if time != BAD:
            pace = paced(pace, [time])
    return times


def paced(pace: Pace | None, times: Sequence[int]) -> Pace | None:
    for time in times[-3:]:
        pace = (time, (time - pace[0] or pace[1]) if pace else 0)
    return pace


def _instant(wall: int, zone: tzinfo | None, fold: int) -> int:
    moment = _EPOCH + timedelta(milliseconds=wall)
    return round(moment.replace(tzinfo=zone, fold=fold).timestamp() * SECOND)


def _offset_all_day(midnight: int, zone: tzinfo | None) -> int | None:
    offset = midnight - _instant(midnight, zone, 0)
    return offset if offset == midnight + DAY - _instant(midnight + DAY, zone, 1) else None


def _choose(wall: int, zone: tzinfo | None, pace: Pace | None) -> int:
    early, late = _instant(wall, zone, 0), _instant(wall, zone, 1)
    if early > late:
        return BAD
    if not pace or abs(pace[0] - early) > DAY:
        return early
    last, step = pace
    if last in (early, late) and 0 < abs(step) < late - early:  # a row written twice
        return last
    if step < 0 or (not step and last > late):  # newest first
        return late if late < last else early
    return early if early > last else late
