"""Tells the records of a sensor's log that are news from those that were heard live.

A record holds the values of its live frame, but the sensor's clock may be minutes off, and a steady freezer
repeats its values. So both count: the values must be equal, and the times near enough, unless the values alone
single a reading out. Each match also measures the sensor's clock. One by the values alone is a guess, which fills
no hole in a gap, so that the record is asked for again if the guess proves wrong.
"""

from collections import defaultdict
from itertools import pairwise
from math import remainder
from statistics import median_low
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gateway.model import BACKFILL, CLOCK, CLOCK_TOLERANCE, Fitting, Sample, Value
from gateway.radio.backfill import USUAL_INTERVAL, knows_offset
from gateway.store import Store
from gateway.store.radio import Ledger
from gateway.times import DAY, HOUR, MINUTE, SECOND

_FURTHEST_OFF = HOUR
_WORTH_SETTING = 2 * MINUTE
_OLDEST = 2 * 365 * DAY  # more than any log holds
_SHORTEST_USUAL_INTERVAL = 10 * MINUTE
_JITTER = 30 * SECOND

Match = Literal["sure", "guess"]


class _Known(Struct):
    """What is stored around the records' times."""

    live: dict[int, dict[str, Value]]
    temperatures: set[Value]  # back-filled ones too. With only one, values single nothing out.


def sift(store: Store, fittings: list[Fitting], records: list[Sample], sent: int) -> list[Sample]:
    """The records to store, flagged where their time is doubtful."""
    deviceid = fittings[0].deviceid
    ledger = store.radio.ledgers.edit(deviceid)
    ledger.has_answered = True
    oldest = 0 if ledger.live is None else ledger.live - _OLDEST  # a saved uplink may be ingested years later
    dated = {each.time: each for each in records if each.time and oldest < each.time < sent + _FURTHEST_OFF}
    news = [replace(each, flags=each.flags | CLOCK) for each in records if each.time not in dated]
    ledger.clock = "unset" if news else ledger.clock
    known = _known_around(store, fittings, sorted(dated))
    # Any of them may tell how to read the others' times, so all are looked at twice.
    guessed = {time for time, record in dated.items() if _match(record, time, known, ledger, sent) == "guess"}
    for time, record in dated.items():
        match = _match(record, time, known, ledger, sent)
        if not match or (match == "sure" and time not in guessed):
            _tick_off(ledger, time)
        if not match:
            news.append(replace(record, flags=record.flags | CLOCK * (abs(ledger.offset) > CLOCK_TOLERANCE)))
    return news


def _tick_off(ledger: Ledger, time: int) -> None:
    for gap in ledger.gaps:
        if gap.start - _FURTHEST_OFF < time < gap.end + _FURTHEST_OFF and time not in gap.records:
            gap.records.append(time)
            if gap.start < time - ledger.offset < gap.end:
                gap.tries = 0


def _known_around(store: Store, fittings: list[Fitting], times: list[int]) -> _Known:
    spans: list[list[int]] = []
    for time in times:
        if not spans or time - _FURTHEST_OFF > spans[-1][1]:
            spans.append([time - _FURTHEST_OFF, 0])
        spans[-1][1] = time + _FURTHEST_OFF
    known = _Known(defaultdict(dict), set())
    for device in {fitting.device.id: fitting.device for fitting in fittings}.values():
        for start, end in spans:
            rows = store.history.rows(store.series.matching(device), start, end)
            for time, deviceid, each in store.series.measurements(rows):
                if deviceid != fittings[0].deviceid:
                    continue
                if each.sensor == "temperature":
                    known.temperatures.add(each.value)
                if not each.flags & BACKFILL:
                    known.live[time][each.sensor] = each.value
    return known


def _match(record: Sample, time: int, known: _Known, ledger: Ledger, now: int) -> Match | None:
    """Whether this record repeats a live reading. If so, the ledger learns the offset between them."""
    # A record's count is cut to 16 bits.
    values = {each.sensor: each.value for each in record.measurements if each.sensor != "count"}
    live = known.live
    around = sorted(heard for heard in live if abs(time - heard) <= _FURTHEST_OFF and "temperature" in live[heard])
    equal = [heard for heard in around if values.items() <= live[heard].items()]
    if not equal or not values:
        return None
    ours, is_measured = time - ledger.offset, knows_offset(ledger, now)
    steps = [gap.step for gap in ledger.gaps if gap.start - gap.step < ours < gap.end + gap.step]
    spacing = median_low([after - before for before, after in pairwise(around)] or [USUAL_INTERVAL])
    reach = min(steps, default=ledger.interval or min(spacing, _SHORTEST_USUAL_INTERVAL)) / 2

    if (heard := _nearest(equal, ours, reach)) is not None:
        return _learn(ledger, time - heard, now, "sure")
    if (heard := _nearest(equal, time, min(reach, _JITTER) if is_measured else reach)) is not None:
        return _learn(ledger, time - heard, now, "sure")  # the clock has been set since
    if ours > now + reach:  # it cannot be from the future
        return _learn(ledger, time - max(equal), now, "guess")
    if len(equal) > 1:
        return None
    if _nearest(around, ours, reach) is not None:  # other values were measured then, so the offset is wrong
        is_likely = True
    elif steps:
        is_likely = not is_measured and (len(around) > 1 or len(known.temperatures) > 1)
    else:  # it will not be asked for again, and a missed reading may well equal one that is whole intervals away
        is_in_step = abs(remainder(ours - equal[0], ledger.interval or min(spacing, USUAL_INTERVAL))) < _JITTER
        is_likely = len(around) > 1 and not (is_in_step and (is_measured or around[0] < ours < now))
    return _learn(ledger, time - equal[0], now, "guess") if is_likely else None


def _nearest(times: list[int], to: int, reach: float) -> int | None:
    return min((time for time in times if abs(time - to) < reach), key=lambda time: abs(time - to), default=None)


def _learn(ledger: Ledger, offset: int, now: int, match: Match) -> Match:
    ledger.offset, ledger.offset_found = offset, now
    ledger.clock = "off" if abs(offset) > _WORTH_SETTING else None
    return match
