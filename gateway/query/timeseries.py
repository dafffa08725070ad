"""Bucketed series, asked for as `SENSOR for SOURCE|DEVICE by 1min`. Their times are in seconds."""

import re
from collections.abc import Iterator

from msgspec import Struct

from gateway.model import Device
from gateway.query.aggregation import MOST_BUCKETS
from gateway.query.item import Asker, Pieces, QueryError, json_array
from gateway.query.stored import Stored, device_in, devices_in
from gateway.query.summary import summaries
from gateway.times import SECOND, parse_duration

_LONGEST_QUERY = 1000
_QUERY = re.compile(r"(?P<sensor>.+?) for (?P<keys>.+) by (?P<period>.+)")


class Statistics(Struct, gc=False):
    sum: float
    cnt: int
    min: float | None
    max: float | None
    stddev: float | None


class Bucket(Struct, omit_defaults=True, gc=False):
    name: str  # the start of its period
    value: Statistics
    since: int | None = None  # where it begins, if `interval` cut it


def run(
    asker: Asker, source: str, query: str, start_s: int, end_s: int, period: str | None, cut_s: int | None
) -> Pieces:
    """Buckets are aligned to the epoch. With `cut_s` they are also cut at that interval, counted from the start."""
    asker.require(source)
    if len(query) > _LONGEST_QUERY or not (match := _QUERY.fullmatch(query.strip())):
        raise QueryError("query", "write SENSOR for DEVICE by 1min, or SENSOR for SOURCE|DEVICE by 1min")
    width = _width(match["period"], "query")
    if period is not None and _width(period, "period") != width:
        raise QueryError("period", f"{period} differs from the query's {match['period']}")
    if end_s <= start_s:
        raise QueryError("to", "it must come after from")
    start, end, sensor = start_s * SECOND, end_s * SECOND, match["sensor"].strip()
    stored = Stored.of(asker.store, _device(asker, source, match["keys"].strip()), start, end).sensor(sensor)
    if not stored:
        if any(asker.store.series.matching(device, sensor) for device in devices_in(asker, source)):
            return [b"[]"]  # one device without a probe does not spoil a query of them all
        raise QueryError("query", f"no device of {source!r} has a sensor {sensor!r}", 404)
    if stored.with_units()[0].type != "Number":
        raise QueryError("query", f"{sensor} is text, which has no statistics")
    return json_array(_buckets(stored, width, cut_s and cut_s * SECOND))


def _buckets(stored: Stored, width: int, cut: int | None) -> Iterator[Bucket]:
    start = stored.start

    def beginning(time: int) -> int:
        return time - (min(time % width, (time - start) % cut) if cut else time % width)

    for number, (time, found) in enumerate(summaries(stored.points(start, stored.end), beginning)):
        if number == MOST_BUCKETS:
            raise QueryError("period", f"that makes over {MOST_BUCKETS:,} buckets, the limit; choose a longer one")
        statistics = Statistics(found.sum, found.count, found.min, found.max, found.stdd)
        yield Bucket(str((time - time % width) // SECOND), statistics, time // SECOND if time % width else None)


def _width(period: str, parameter: str) -> int:
    try:
        width = parse_duration(period)
    except ValueError as error:
        raise QueryError(parameter, str(error)) from None
    if not width or width % SECOND:
        raise QueryError(parameter, "a period is a whole number of seconds, and at least one")
    return width


def _device(asker: Asker, source: str, keys: str) -> Device:
    """One key is the device. Of two, the first is its source or its address."""
    if device := device_in(asker, source, keys):
        return device
    place, _, name = (key.strip() for key in keys.partition("|"))
    if (device := device_in(asker, source, name)) and place in (source, device.columns.get("address")):
        return device
    raise QueryError("query", f"the source {source!r} has no device {keys!r}", 404)
