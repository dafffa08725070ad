"""Asking for the audit report, and sending it as it is made."""

from base64 import b64encode
from collections.abc import AsyncIterator
from datetime import date, timedelta
from functools import partial
from hashlib import sha256

from msgspec import Struct
from starlette.concurrency import iterate_in_threadpool
from starlette.responses import Response, StreamingResponse

from gateway.report.audit import Format, Report, in_order
from gateway.report.calendar import local, midnight
from gateway.report.rendering import stylesheet
from gateway.store import Store
from gateway.web.pages.frame import address, csv_download, page
from gateway.web.route import Call, Refusal

_POLICY = "default-src 'self'; style-src 'sha256-{}'; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"


class _Wanted(Struct):
    first: date | None = None
    last: date | None = None  # it is included
    device: str = ""
    format: Format = "html"


def _today(call: Call) -> date:
    return local(call.runtime.clock.now(), call.runtime.config.timezone).date()


async def ask(call: Call) -> Response:
    wanted, today = call.query(_Wanted), _today(call)
    month_end = today.replace(day=1) - timedelta(1)
    periods = {
        "Last 7 days": (today - timedelta(6), today),
        "This month": (today.replace(day=1), today),
        "Last month": (month_end.replace(day=1), month_end),
    }

    def read(store: Store) -> Response:
        devices = sorted(call.devices(store, removed_too=True), key=in_order)
        return page(call, "report", devices=devices, wanted=wanted, periods=periods, today=today)

    return await call.read(read)


async def make(call: Call) -> Response:
    wanted, runtime, today = call.query(_Wanted), call.runtime, _today(call)
    last = min(wanted.last or today, today)
    first, zone = wanted.first or last.replace(day=1), runtime.config.timezone
    if not date(1970, 1, 1) <= first <= last:
        raise Refusal(400, "the first day must not be after the last day or today, nor before 1970")
    span = midnight(first, zone), midnight(last + timedelta(1), zone)
    report = Report(runtime.config, runtime.store.site, *span, runtime.clock.now(), wanted.format)
    devices = await call.read(
        lambda store: (
            [call.device(store, wanted.device)]
            if wanted.device
            else report.devices(store, call.devices(store, removed_too=True))
        )
    )
    asked = partial(address, first=first, last=last, device=wanted.device)

    async def parts() -> AsyncIterator[str]:
        yield report.opening({"Back": asked("/report"), "CSV": asked("/report/made", format="csv")})
        for device in devices:
            yield await call.read(partial(report.section, device=device))
        async for piece in iterate_in_threadpool(report.closing()):
            yield piece

    if wanted.format == "csv":
        return csv_download(parts(), runtime.store.site, wanted.device, "report", str(first), "to", str(last))
    policy = _POLICY.format(b64encode(sha256(stylesheet().encode()).digest()).decode())
    return StreamingResponse(parts(), 200, {"Content-Security-Policy": policy}, "text/html")
