"""How a device stands now. Its cost does not depend on how much history there is.

A device is fine only if every watched sensor has a recent, sound value within its limits.
"""

from collections import defaultdict
from typing import Literal

from msgspec import Struct

from gateway.codecs import decoder_for
from gateway.config import Config
from gateway.model import CLOCK, CLOCK_TOLERANCE, OFFLINE, SUSPECT, Device
from gateway.report import words
from gateway.report.chart import Plot, gaps_between
from gateway.report.subjects import Band, Subject, all_subjects, bands, blocks, longest_silence, watched_subjects
from gateway.report.survey import Reading, Thinning
from gateway.ruling.missing import MISSING_VALUE
from gateway.ruling.plans import Plan, Plans
from gateway.store import Store
from gateway.store.alerts import Alert
from gateway.store.states import Link
from gateway.times import DAY, MINUTE

Tone = Literal["alarm", "warning", "fine", "plain", "off"]
TONES: tuple[Tone, ...] = ("alarm", "warning", "fine", "plain", "off")  # the most pressing first
LOW_BATTERY_V = 2.5  # an LHT65's own lowest level
_SPARKLINE_BUCKETS = 72


class Latest(Struct):
    """The newest reading of one sensor, and what to make of it."""

    subject: Subject
    band: Band
    reading: Reading | None = None
    doubt: str | None = None  # why it does not tell how things are now


class Standing(Struct):
    device: Device
    tone: Tone
    label: str
    latest: Latest | None  # of the main sensor
    link: Link
    alerts: list[Alert]
    is_silenced: bool


class Standings:
    def __init__(self, store: Store, config: Config, now: int) -> None:
        self._store, self._plans, self._now = store, Plans(config, store.site), now
        self._until = now + CLOCK_TOLERANCE  # a reading dated in the future would never grow old
        self._alerts = defaultdict[int | None, list[Alert]](list)
        for alert in store.alerts.all_open():
            self._alerts[alert.device].append(alert)

    def of(self, device: Device) -> Standing:
        store, plan, alerts = self._store, self._plans.of(device), self._alerts[device.id]
        link, limits = store.links.of(device.deviceid), plan.limits()
        span = self._now - DAY, self._until
        subjects = watched_subjects(store, device, limits, *span)
        if not subjects or subjects[0].is_of_the_box:
            subjects[:0] = [each for each in all_subjects(store, device, limits, *span) if not each.is_of_the_box][:1]
        latest = [self._latest(each, bands(limits, each.sensor, *span)[0], plan, link) for each in subjects]
        tone, label = _judge(device, link, alerts, latest)
        is_silenced = store.alerts.silences.current(device, self._now) is not None
        return Standing(device, tone, label, latest[0] if latest else None, link, alerts, is_silenced)

    def battery(self, device: Device) -> tuple[Reading | None, bool]:
        """Its newest voltage, and whether that is low."""
        reading = next(map(self._newest, self._store.series.matching(device, "battery")), None)
        is_lht65 = decoder_for(self._store.devices.partnumber(device))
        return reading, bool(reading and is_lht65 and reading[2] <= LOW_BATTERY_V)

    def sparkline(self, latest: Latest) -> Plot:
        subject, start = latest.subject, self._now - DAY
        silence = longest_silence(self._store, self._plans.of(subject.device), subject, self._until)
        thinning = Thinning(start, self._until, _SPARKLINE_BUCKETS)
        for rows in blocks(self._store, subject, start, self._until):
            thinning.add([row for row in rows if not row[3] & SUSPECT])
        points = thinning.points()
        return Plot(start, self._now, points, gaps_between(points, max(silence, 2 * thinning.width)), [latest.band])

    def _latest(self, subject: Subject, band: Band, plan: Plan, link: Link) -> Latest:
        if not subject.series or not (reading := self._newest(subject.series)):
            return Latest(subject, band, None, "Value missing")
        if subject.shares_series:
            unit = self._store.series.tall([reading])[0]["unit"]
            subject = Subject(subject.device, subject.sensor, subject.series, unit, True)
        time, doubt = reading[0], None
        if time < (self._store.devices.fittings_of(subject.device)[-1].since or time):
            doubt = "New sensor not heard" if link.heard is None else "Value missing"
        elif (link.heard or 0) > time + MINUTE and self._was_reported_without(subject, plan, time):
            doubt = "Value missing"
        elif self._now - time > longest_silence(self._store, plan, subject, self._until):
            doubt = "No recent value"
        elif reading[3] & SUSPECT:
            doubt = "Suspect value"
        elif reading[3] & CLOCK and time > self._now:
            doubt = "Doubtful time"
        return Latest(subject, band, reading, doubt)

    def _newest(self, series: int) -> Reading | None:
        for time, value in self._store.history.latest(series, self._until):
            if not isinstance(value, str):
                return self._store.history.page([series], time, time + 1, 1)[0]
        return None

    def _was_reported_without(self, subject: Subject, plan: Plan, time: int) -> bool:
        """The box may also have been heard with a frame that holds no readings at all."""
        if subject.sensor not in plan.missing_after:
            return False
        others = [
            each.series for each in self._store.history.sensors(subject.device) if each.name not in plan.rules.makers
        ]
        return bool(self._store.history.page(others, time + MINUTE, self._until, 1))


def _judge(device: Device, link: Link, alerts: list[Alert], latest: list[Latest]) -> tuple[Tone, str]:
    if device.removed or not device.active:
        return "off", "Removed" if device.removed else "Not in service"
    rules = {alert.rule for alert in alerts}
    for breach in (alert.breach for alert in alerts if alert.breach):
        return "alarm", _too(Subject(device, breach.sensor, unit=breach.unit), low=breach.low)
    if link.trouble:
        return "alarm" if alerts else "warning", link.trouble.capitalize()
    if link.heard is None and not any(each.reading for each in latest):
        return "alarm" if alerts else "warning", "Never heard"
    if rules & {OFFLINE, MISSING_VALUE}:
        return "alarm", "Offline" if OFFLINE in rules else "Value missing"
    for each in latest:
        if each.doubt:
            return "warning", each.doubt
        if each.reading and each.band.broken_by(each.reading[2]):
            return "warning", "Outside limits"
    if alerts:
        return "warning", "Alert open"
    if latest and (latest[0].band.low or latest[0].band.high):
        return "fine", "OK"
    return "plain", "No limits"


def _too(subject: Subject, *, low: bool) -> str:
    if subject.is_temperature:
        return "Too cold" if low else "Too warm"
    return f"{words.sensor(subject.sensor)} too {'low' if low else 'high'}"
