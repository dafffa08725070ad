"""CSV for spreadsheets, in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo

from gateway.model import Item, flag_names
from gateway.report import words
from gateway.report.calendar import local
from gateway.report.subjects import Band
from gateway.report.survey import Span, Survey
from gateway.store.silences import Silence
from gateway.times import MINUTE

READING_COLUMNS = "site time deviceid name displayname address manufacturer partnumber sensor value unit flags".split()  # noqa: SIM905
REPORT_COLUMNS = (  # noqa: SIM905
    "record name displayname address sensor unit date start end minutes minimum maximum mean coverage_percent readings"
    " backfilled doubtful_time suspect lower_limit upper_limit minutes_outside peak ending flags notes"
).split()


def inert(value: object) -> object:
    """A cell that no spreadsheet takes for a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\r\n").writerows(map(inert, row) for row in rows)
    return text.getvalue()


def reading_cells(reading: Item) -> Iterable[object]:
    return (reading | {"flags": " ".join(reading.get("flags", ()))}).values()


def report_rows(survey: Survey, silences: Sequence[Silence], zone: tzinfo | None) -> Iterator[list[object]]:
    subject, columns = survey.subject, survey.subject.device.columns
    about = {"name": subject.device.name, "sensor": subject.sensor, "unit": subject.unit}
    about |= {key: columns.get(key) for key in ("displayname", "address")}
    for record, span, cells in _records(survey, silences, zone):
        start, end = local(span.start, zone), local(span.end, zone)
        when = {"date": start.date(), "start": start.isoformat(), "end": end.isoformat()}
        row = {"record": record, "minutes": _minutes(span.length), **about, **when, **cells}
        yield [row.get(column) for column in REPORT_COLUMNS]


def _records(survey: Survey, silences: Sequence[Silence], zone: tzinfo | None) -> Iterator[tuple[str, Span, Item]]:
    unit = survey.subject.unit
    for day in survey.days:
        figures = {
            "minimum": day.lowest and day.lowest[2],
            "maximum": day.highest and day.highest[2],
            "mean": None if day.mean is None else float(words.number(day.mean)),
            "coverage_percent": day.coverage,
            "readings": day.count,
            "backfilled": day.backfilled,
            "doubtful_time": day.doubtful,
            "suspect": day.suspect,
            "minutes_outside": _minutes(day.outside),
            "flags": " ".join(["backfill"] * bool(day.backfilled) + ["clock"] * bool(day.doubtful)),
            "notes": " ".join(
                _limits_changed(*each, unit, zone) for each in zip(day.bands, day.bands[1:], strict=False)
            ),
        }
        yield "day", day, figures | _limits(day.bands[-1])
    for each in survey.excursions:
        cells = {"peak": each.peak[2], "ending": each.ending, "flags": " ".join(flag_names(each.flags))}
        cells |= {"lower_limit": each.limit.below, "upper_limit": each.limit.above}
        notes = ["It may have begun earlier."] * (not each.is_start_known) + words.story(each, zone)
        unseen = {"end": None} if each.ending in ("unknown", "continues") else {}
        yield "excursion", each, cells | unseen | {"notes": " ".join(notes)}
    for gap in survey.gaps:
        yield "gap", gap, {"notes": " ".join(words.story(gap, zone))}
    for span in survey.other_alerts:
        yield "alert", span, {"notes": " ".join(words.story(span, zone))}
    for span in survey.backfills:
        yield "backfill", span, {"flags": "backfill"}
    for fitting in survey.swaps:
        yield "swap", Span(fitting.since or 0, fitting.since or 0), {"notes": f"Sensor {fitting.deviceid} fitted."}
    for silence in silences:
        yield "silence", Span(silence.since, silence.until), {"notes": f"By {silence.user}. {silence.note or ''}"}


def _limits(band: Band) -> Item:
    return dict(zip(("lower_limit", "upper_limit"), band.levels, strict=True))


def _limits_changed(old: Band, new: Band, unit: str | None, zone: tzinfo | None) -> str:
    return f"Limits until {words.moment(new.since, zone, '%H:%M')}: {words.limits(old, unit)}."


def _minutes(length: int) -> float:
    minutes = round(length / MINUTE, 1)
    return int(minutes) if minutes.is_integer() else minutes
