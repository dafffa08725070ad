"""Figures in words, the same on the pages, in print and in spreadsheets."""

from collections.abc import Iterable
from datetime import datetime, tzinfo

from gateway.model import BACKFILL, CLOCK, Device
from gateway.report.calendar import local
from gateway.report.subjects import Band
from gateway.report.survey import Excursion, Figures, Span
from gateway.store.alerts import Alert
from gateway.times import DAY, HOUR, MINUTE, SECOND

_MOST_PLACES = 3
_NO_BREAK = "\N{NO-BREAK SPACE}"


def title(device: Device) -> str:
    return device.columns.get("displayname") or device.name


def sensor(name: str) -> str:
    return name.upper() if name in ("rssi", "snr", "adc") else name.replace("_", " ").capitalize()


def number(value: float | None, places: int = 2) -> str:
    """Small values keep three digits."""
    if value is None:
        return ""
    return f"{value:.3g}" if 0 < abs(value) < 0.1 else f"{round(value, places) + 0:.12g}"


def quantity(value: float | None, unit: str | None = None, places: int = 2) -> str:
    return f"{number(value, places)}{_NO_BREAK + unit if unit else ''}"


def column_format(values: Iterable[float]) -> str:
    """As many decimals as the values have, so that a column of them lines up."""
    texts = [number(each, _MOST_PLACES) for each in values]
    places = max((len(text.partition(".")[2]) for text in texts), default=0)
    return "{:.6g}" if any("e" in text for text in texts) else f"{{:z.{max(1, places)}f}}"


def limits(band: Band, unit: str | None) -> str:
    low, high = band.levels
    if low is not None and high is not None:
        return f"{quantity(low)} to {quantity(high, unit)}"
    if high is not None:
        return f"below {quantity(high, unit)}"
    return "none" if low is None else f"above {quantity(low, unit)}"


def length(millis: int, parts: int = 2) -> str:
    """Such as "3 h 20 min"."""
    if millis < MINUTE:
        return f"{max(0, millis) // SECOND} s"
    days, rest = divmod(millis + MINUTE // 2, DAY)
    counts = [(days, "d"), (rest // HOUR, "h"), (rest % HOUR // MINUTE, "min")]
    first = next(at for at, (count, _) in enumerate(counts) if count)
    return " ".join(f"{count} {unit}" for count, unit in counts[first : first + parts] if count)


def moment(time: int, zone: tzinfo | None, pattern: str = "%-d %b %Y, %H:%M") -> str:
    """A time in the hour that autumn repeats carries its zone."""
    at = datetime.fromtimestamp(time // SECOND, zone)
    if "%H" in pattern and (at.fold or at.replace(fold=1).timestamp() != time // SECOND):
        return local(time, zone).strftime(f"{pattern} %Z")
    return (local(time, zone) if "%Z" in pattern else at).strftime(pattern)


def marks(flags: int) -> list[str]:
    return ["back-filled"] * bool(flags & BACKFILL) + ["doubtful time"] * bool(flags & CLOCK)


def outside(figures: Figures) -> str:
    if not figures.outside:
        return "unknown" if figures.is_outside_longer else "\N{EN DASH}"
    return "≥ " * figures.is_outside_longer + length(figures.outside)


def day_notes(day: Figures) -> list[str]:
    counts = (day.backfilled, "back-filled"), (day.doubtful, "with a doubtful time"), (day.suspect, "suspect")
    hours = [f"{number(day.length / HOUR, 1)} hours"] * (day.length != DAY)
    return hours + [f"{count} {what}" for count, what in counts if count]


def story(span: Span, zone: tzinfo | None) -> list[str]:
    """What was raised about an excursion or a gap, and what people did."""
    lines = [line for alert in span.alerts for line in _alert_story(alert, zone)]
    if lines or not isinstance(span, Excursion):
        return lines
    if span.limit.timeout and span.length <= span.limit.timeout and span.is_whole:
        return [f"No alarm: within the {length(span.limit.timeout)} delay."]
    return ["No alarm was raised."]


def _alert_story(alert: Alert, zone: tzinfo | None) -> list[str]:
    return [f"Alert {alert.id} ({alert.rule}), {moment(alert.opened, zone)}.", *actions(alert, zone)]


def actions(alert: Alert, zone: tzinfo | None) -> list[str]:
    return [
        f"{each.kind.capitalize()} by {each.user}, {moment(each.time, zone)}{f': {each.note}' if each.note else '.'}"
        for each in alert.actions
    ]
