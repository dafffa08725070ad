"""Which of a device's sensors matter, and the limits that each has had."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median_low

from msgspec import Struct

from gateway.config import Config
from gateway.model import BOX_SENSORS, Device, is_eui
from gateway.ruling import limits_of
from gateway.ruling.plans import Plan
from gateway.store import Store
from gateway.store.limits import Limit
from gateway.store.series import Row
from gateway.times import END_OF_TIME, HOUR

_TEMPERATURE_NAME = re.compile(r"temp(?:erat|\d|_|$)")
_TEMPERATURE_UNIT = re.compile(r"(?:°|º|deg(?:rees?)?)\W*[cf]|[cf℃℉]|celsius|fahrenheit", re.IGNORECASE)
_BLOCK = 5000
_STEADY = 24  # so many readings in a row, all far apart, show an interval and not bad reception


class Subject(Struct, frozen=True):
    """One sensor of one device, in one unit."""

    device: Device
    sensor: str
    series: int | None = None  # None if it has never given a value
    unit: str | None = None
    shares_series: bool = False  # the series also has readings in another unit

    @property
    def is_of_the_box(self) -> bool:
        return self.sensor in BOX_SENSORS

    @property
    def is_temperature(self) -> bool:
        return bool(_TEMPERATURE_NAME.search(self.sensor) or _TEMPERATURE_UNIT.fullmatch(self.unit or ""))


class Band(Struct, frozen=True):
    """The tightest limit on each side, from one time up to another."""

    since: int
    until: int
    low: Limit | None
    high: Limit | None

    @property
    def levels(self) -> tuple[float | None, float | None]:
        return self.low.below if self.low else None, self.high.above if self.high else None

    def has_level_of(self, limit: Limit) -> bool:
        """A trigger may be renamed, or given another delay, and keep its level."""
        return limit.above == self.levels[1] if limit.below is None else limit.below == self.levels[0]

    def broken_by(self, value: float) -> Limit | None:
        if self.high and self.high.above is not None and value >= self.high.above:
            return self.high
        return self.low if self.low and self.low.below is not None and value <= self.low.below else None


def bands(limits: Sequence[Limit], sensor: str, start: int, end: int) -> list[Band]:
    """They cover the span without a break, so a band may have no limit at all."""
    limits = [each for each in limits if each.sensor == sensor]
    changes = {time for each in limits for time in (each.since, each.until) if time and start < time < end}
    found = []
    for since, until in pairwise(sorted({start, end} | changes)):
        held = [each for each in limits if (each.since or since) <= since < (each.until or END_OF_TIME)]
        low = max((each for each in held if each.below is not None), key=lambda each: each.below or 0, default=None)
        high = min((each for each in held if each.above is not None), key=lambda each: each.above or 0, default=None)
        found.append(Band(since, until, low, high))
    return found


def watched_subjects(store: Store, device: Device, limits: Sequence[Limit], start: int, end: int) -> list[Subject]:
    """The sensors that have a limit, whether or not they have ever given a value. The main one is first."""
    subjects = []
    for sensor in dict.fromkeys(each.sensor for each in limits):
        series = store.series.matching(device, sensor)
        subjects += _in_each_unit(store, device, sensor, series[0], start, end) if series else [Subject(device, sensor)]
    return sorted(subjects, key=_rank)


def all_subjects(store: Store, device: Device, limits: Sequence[Limit], start: int, end: int) -> list[Subject]:
    """The watched sensors, then the others that have numbers, and last those of the box."""
    watched = {each.sensor for each in limits}
    sensors = [each for each in store.history.sensors(device) if each.name not in watched and not each.is_text]
    others = [found for each in sensors for found in _in_each_unit(store, device, each.name, each.series, start, end)]
    subjects = watched_subjects(store, device, limits, start, end) + sorted(others, key=_rank)
    return sorted(subjects, key=lambda each: each.is_of_the_box)


def _rank(subject: Subject) -> tuple[bool, ...]:
    is_probe = subject.sensor.startswith("probe_")  # the probe is inside the freezer, and the box often outside
    return subject.is_of_the_box, not subject.is_temperature, not is_probe


def _in_each_unit(store: Store, device: Device, sensor: str, series: int, start: int, end: int) -> list[Subject]:
    units: Sequence[str | None] = store.history.units(series, start, end)
    return [Subject(device, sensor, series, unit, len(units) > 1) for unit in units or [None]]


def reported_subjects(store: Store, config: Config, device: Device, start: int, end: int) -> list[Subject]:
    """The watched sensors. Unless one is a temperature, the temperatures too; failing all that, every number."""
    limits = limits_of(store, config, device, start, end)
    watched = {each.sensor for each in limits}
    subjects = [each for each in all_subjects(store, device, limits, start, end) if not each.is_of_the_box]
    chosen = [each for each in subjects if each.sensor in watched]
    # A logger may lack what a trigger for every device watches. A box that lacks its probe has no stand-in.
    telling = [each for each in chosen if each.series or is_eui(device.deviceid)]
    others = [each for each in subjects if each not in chosen]
    if not any(each.is_temperature for each in telling):
        chosen += [each for each in others if each.is_temperature] or ([] if telling else others)
    return chosen or [Subject(device, "")]


def longest_silence(store: Store, plan: Plan, subject: Subject, end: int) -> int:
    """Past this, a silence is a gap: the device's `offline_after`, or without one, three usual intervals."""
    if plan.longest_silence and not plan.rules.is_periodic(subject.sensor):
        return plan.longest_silence
    points = store.history.latest(subject.series, end, 50) if subject.series else []
    intervals = [later[0] - earlier[0] for earlier, later in pairwise(points)]
    return max(3 * median_low(intervals) if intervals else HOUR, plan.longest_silence or 0)


def longest_silence_since(store: Store, plan: Plan, subject: Subject, start: int, end: int) -> int:
    """`offline_after` may have been cut along with the interval, and that must not turn the past into gaps."""
    limit = longest_silence(store, plan, subject, end)
    first = store.history.page([subject.series], start, end, _STEADY) if subject.series else []
    quickest = min(later[0] - earlier[0] for earlier, later in pairwise(first)) if len(first) == _STEADY else 0
    return 3 * quickest if quickest > limit else limit


def blocks(store: Store, subject: Subject, start: int, end: int) -> Iterator[list[Row]]:
    """The subject's numbers, oldest first, a few thousand at a time."""
    while subject.series and (rows := store.history.page([subject.series], start, end, _BLOCK)):
        store.database.check_deadline()
        start = rows[-1][0] + 1 if len(rows) == _BLOCK else end
        if subject.shares_series:
            readings = store.series.tall(rows)
            rows = [row for row, reading in zip(rows, readings, strict=True) if reading["unit"] == subject.unit]
        yield [row for row in rows if not isinstance(row[2], str)]
