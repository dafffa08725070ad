"""The audit report, made a device at a time, so that it holds no read open and costs little memory."""

import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, Literal

from msgspec import Struct

from gateway.config import Config
from gateway.model import Device
from gateway.report import sheets, words
from gateway.report.calendar import day_edges, local
from gateway.report.rendering import stylesheet, templates
from gateway.report.subjects import Subject, reported_subjects
from gateway.report.survey import Figures, Survey
from gateway.store import Store

Format = Literal["html", "csv"]
_BUCKETS = 350
_EMPTY_DAYS_LISTED = 3


class _Summary(Struct):
    subject: Subject
    whole: Figures
    excursions: int | None  # None without limits
    alerts: int


def in_order(device: Device) -> list[Any]:
    """By title, with Freezer 2 before Freezer 10."""
    parts = re.split(r"([0-9]{1,18})", words.title(device).casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


class Report:
    """Its text is `opening()`, then `section()` for each of `devices()`, then the pieces of `closing()`.

    In HTML the summary comes first, so the sections wait, compressed, for `closing()`.
    """

    def __init__(self, config: Config, site: str, start: int, end: int, now: int, format_: Format) -> None:
        self._config, self._format, zone = config, format_, config.timezone
        self._edges = day_edges(start, end, now, zone)
        self.start, self.end = self._edges[0], self._edges[-1]
        self._summaries: list[_Summary] = []
        self._sections: list[bytes] = []
        self._now = now
        zone_name = str(zone or local(self.start, zone).tzname())
        self._values = {"site": site, "zone": zone, "zone_name": zone_name, "now": now, "report": self}

    def devices(self, store: Store, candidates: Iterable[Device]) -> list[Device]:
        """One that is removed or out of service is left out, unless it has readings in the period."""

        def has_readings(device: Device) -> bool:
            return bool(store.history.page(store.series.matching(device), self.start, self.end, 1))

        return sorted(
            (each for each in candidates if (each.active and not each.removed) or has_readings(each)), key=in_order
        )

    def opening(self, links: dict[str, str] | None = None) -> str:
        """`links` are for a report that is read in the dashboard."""
        if self._format == "csv":
            return sheets.csv_text([sheets.REPORT_COLUMNS])
        return self._render("opening", stylesheet=stylesheet(), links=links)

    def section(self, store: Store, device: Device) -> str:
        silences = store.alerts.silences.of_device(device, self.start, self.end)
        parts = []
        for subject in reported_subjects(store, self._config, device, self.start, self.end):
            survey = Survey(store, self._config, subject, self._edges, _BUCKETS, self._now)
            if self._format == "csv":
                parts.append(sheets.csv_text(sheets.report_rows(survey, silences, self._config.timezone)))
                continue
            spans = *survey.excursions, *survey.gaps, *survey.other_alerts
            alerts = {alert.id for each in spans for alert in each.alerts}
            excursions = len(survey.excursions) if survey.has_limits else None
            self._summaries.append(_Summary(subject, survey.whole, excursions, len(alerts)))
            boxes = [
                each.deviceid
                for each in store.devices.fittings_of(device)
                if (each.since or self.start) < self.end and (each.until or self.end) > self.start
            ]
            values = {"survey": survey, "silences": silences, "boxes": boxes, "runs": _runs(survey.days)}
            text = self._render("section", number=len(self._summaries), **values)
            self._sections.append(zlib.compress(text.encode()))
        return "".join(parts)

    def closing(self) -> Iterator[str]:
        if self._format == "html":
            yield self._render("summary", summaries=self._summaries)
            yield from (zlib.decompress(each).decode() for each in self._sections)
            yield self._render("closing")

    def _render(self, part: str, **values: object) -> str:
        return templates().get_template(f"report-{part}.html").render(self._values | values)


def _runs(days: list[Figures]) -> Iterator[list[Figures]]:
    """Each day by itself, but for a long run of empty ones, which takes one line."""
    for is_empty, group in groupby(days, lambda day: not day.count + day.suspect):
        run = list(group)
        yield from [run] if is_empty and len(run) > _EMPTY_DAYS_LISTED else ([day] for day in run)
