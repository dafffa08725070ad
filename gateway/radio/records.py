"""Tells the records of a sensor's log that are news from those that were heard live.

A record holds the values of its live frame, but the sensor's clock may be minutes off, and a steady freezer
repeats its values. So both count: the values must be equal, and the times near enough, unless the values alone
single a reading out. Each match also measures the sensor's clock.
"""

from collections import defaultdict

from msgspec.structs import replace

from gateway.model import CLOCK, Fitting, Sample, Value
from gateway.radio.backfill import knows_offset
from gateway.recorder import CLOCK_TOLERANCE
from gateway.store import Store
from gateway.store.radio import Ledger
from gateway.times import DAY, HOUR, MINUTE, parse_iso

_FURTHEST_OFF = HOUR
_WORTH_SETTING = 2 * MINUTE
_OLDEST = 2 * 365 * DAY  # more than any log holds
_SHORTEST_USUAL_INTERVAL = 10 * MINUTE

Live = dict[int, dict[str, Value]]


def sift(store: Store, fittings: list[Fitting], records: list[Sample], sent: int) -> list[Sample]:
    """The records to store, flagged where their time is doubtful."""
    deviceid = fittings[0].deviceid
    ledger = store.radio.ledgers.get(deviceid) or Ledger()
    store.radio.ledgers.put(deviceid, ledger)
    ledger.has_answered = True
    oldest = 0 if ledger.live is None else ledger.live - _OLDEST  # a saved uplink may be ingested years later
    dated = {each.time: each for each in records if each.time and oldest < each.time < sent + _FURTHEST_OFF}
    news = [replace(each, flags=each.flags | CLOCK) for each in records if each.time not in dated]
    ledger.clock = "unset" if news else ledger.clock
    live = _live_around(store, fittings, sorted(dated))
    for time, record in dated.items():
        _tick_off(ledger, time)
        if (heard := _find(record, time, live, ledger, sent)) is not None:
            ledger.offset, ledger.offset_found = time - heard, sent
            ledger.clock = "off" if abs(ledger.offset) > _WORTH_SETTING else None
        else:
            news.append(replace(record, flags=record.flags | CLOCK * (abs(ledger.offset) > CLOCK_TOLERANCE)))
    return news


def _tick_off(ledger: Ledger, time: int) -> None:
    for gap in ledger.gaps:
        if gap.start - _FURTHEST_OFF < time < gap.end + _FURTHEST_OFF and time not in gap.records:
            gap.records.append(time)
            if gap.start < time - ledger.offset < gap.end:
                gap.tries = 0


def _live_around(store: Store, fittings: list[Fitting], times: list[int]) -> Live:
    spans: list[list[int]] = []
    for time in times:
        if not spans or time - _FURTHEST_OFF > spans[-1][1]:
            spans.append([time - _FURTHEST_OFF, 0])
        spans[-1][1] = time + _FURTHEST_OFF
    live: Live = defaultdict(dict)
    for device in {fitting.device.id: fitting.device for fitting in fittings}.values():
        for start, end in spans:
            for reading in store.readings.between(start, end, device):
                if reading["deviceid"] == fittings[0].deviceid and "backfill" not in reading.get("flags", ()):
                    live[parse_iso(reading["time"])][reading["sensor"]] = reading["value"]
    return live


def _find(record: Sample, time: int, live: Live, ledger: Ledger, now: int) -> int | None:
    """The time of the live reading that this record repeats."""
    # A record's count is cut to 16 bits.
    values = {each.sensor: each.value for each in record.measurements if each.sensor != "count"}
    around = [heard for heard in live if abs(time - heard) <= _FURTHEST_OFF and "temperature" in live[heard]]
    equal = [heard for heard in around if values.items() <= live[heard].items()]
    if not equal or not values:
        return None
    steps = (gap.step for gap in ledger.gaps if gap.start - gap.step < time - ledger.offset < gap.end + gap.step)
    step = min(steps, default=ledger.interval or _SHORTEST_USUAL_INTERVAL)
    for offset in (ledger.offset, 0):  # the clock may have been set since
        nearest = min((abs(time - offset - heard), heard) for heard in equal)
        if nearest[0] < step / 2:
            return nearest[1]
    return equal[0] if len(equal) == 1 < len(around) and not knows_offset(ledger, now) else None
