"""One unit: its chart, its excursions and gaps, and its row of the device table."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Literal

from msgspec import Struct, field
from starlette.responses import Response

from gateway import status
from gateway.model import Device
from gateway.report import sheets
from gateway.report.standing import Standings
from gateway.report.subjects import Subject, all_subjects
from gateway.report.survey import Survey
from gateway.ruling import limits_of
from gateway.store import Store
from gateway.times import DAY, END_OF_TIME, HOUR, parse_iso, utc_text
from gateway.web.pages.frame import csv_download, page
from gateway.web.route import Call, Refusal

_SPANS = {"1h": HOUR, "6h": 6 * HOUR, "1d": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "1y": 365 * DAY, "3y": 1096 * DAY}
_BUCKETS = 400
_BLOCK = 5000


class _View(Struct):
    device: str
    sensor: str | None = None
    span: Literal["1h", "6h", "1d", "7d", "30d", "1y", "3y"] = "1d"
    to: str | None = None


class _Download(Struct):
    device: str
    start: str | None = field(default=None, name="from")
    to: str | None = None


async def show(call: Call) -> Response:
    view, config, now = call.query(_View), call.runtime.config, call.runtime.clock.now()
    length, asked = _SPANS[view.span], call.time(view.to, "to")
    end = now if asked is None else min(asked, now)
    if end < 0:
        raise Refusal(400, "to: charts go back to 1970")

    def read(store: Store) -> Response:
        device, start = call.device(store, view.device), end - length
        subjects = all_subjects(store, device, limits_of(store, config, device, start, end), start, end)
        chosen = [each for each in subjects if view.sensor in (None, _key(each))] or subjects
        standings = Standings(store, config, now)
        survey = Survey(store, config, chosen[0], [start, end], _BUCKETS, now) if chosen else None
        newest = store.history.latest(chosen[0].series, start) if chosen and chosen[0].series else []
        return page(
            call,
            "unit",
            standing=standings.of(device),
            battery=standings.battery(device),
            silence=store.alerts.silences.current(device, now),
            row=_row(store, device),
            fittings=store.devices.fittings_of(device),
            view=view,
            spans=_SPANS,
            subjects={_key(each): each for each in subjects},
            survey=survey,
            start=start,
            end=end,
            newest=newest[0][0] if newest else None,
            utc_text=utc_text,
        )

    return await call.read(read)


def _key(subject: Subject) -> str:
    return f"{subject.sensor} in {subject.unit}" if subject.shares_series else subject.sensor


def _row(store: Store, device: Device) -> dict[str, object]:
    row = status.of_device(store, device)
    if "last_heard" not in device.columns and row["last_heard"]:
        row["last_heard"] = parse_iso(row["last_heard"])
    return {key: value for key, value in row.items() if value is not None}


async def download(call: Call) -> Response:
    wanted = call.query(_Download)
    start, end = call.time(wanted.start, "from"), call.time(wanted.to, "to")
    device = await call.read(lambda store: call.device(store, wanted.device))

    def read(after: tuple[int, int], store: Store) -> tuple[str, tuple[int, int] | None]:
        series = store.series
        rows = store.history.page(
            series.matching(device), after[0], END_OF_TIME if end is None else end, _BLOCK, after[1]
        )
        return sheets.csv_text(map(sheets.reading_cells, series.tall(rows))), rows[-1][:2] if rows else None

    async def parts() -> AsyncIterator[str]:
        after: tuple[int, int] | None = -END_OF_TIME if start is None else start, 0
        yield sheets.csv_text([sheets.READING_COLUMNS])
        while after:
            text, after = await call.read(partial(read, after))
            yield text

    return csv_download(parts(), device.name, "readings")
