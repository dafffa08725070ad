"""The plain lists. A page is a JSON array, and a Link header leads to the next."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated
from urllib.parse import urlencode

from msgspec import Meta, Struct, field, json
from starlette.responses import Response

from gateway.model import Item
from gateway.status import of_device
from gateway.store import Store
from gateway.times import END_OF_TIME
from gateway.web.route import Call, Refusal, Route
from gateway.web.sending import LargeJson

Position = Annotated[int, Meta(ge=0, le=2**53)]


class Page(Struct, kw_only=True, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 1000
    device: str | None = None


class DevicePage(Page):
    after: Position = 0


class AlertPage(Page):
    all: bool = False
    after: Position = 0


class ReadingPage(Page):
    sensor: str | None = None
    start: str | None = field(default=None, name="from")
    end: str | None = field(default=None, name="to")
    after: Annotated[str, Meta(pattern=r"^-?[0-9]{1,15}_[0-9]{1,15}$")] | None = None


async def devices(call: Call) -> Response:
    """The device table, without its keys."""
    page = call.query(DevicePage)

    def read(store: Store) -> Response:
        chosen = call.devices(store) if page.device is None else [call.device(store, page.device)]
        return _reply(call, page, ((each.id, of_device(store, each)) for each in chosen if each.id > page.after))

    return await call.read(read)


async def alerts(call: Call) -> Response:
    """The open alerts, or with `all` the closed ones too, newest first."""
    page = call.query(AlertPage)

    def readable(store: Store) -> Iterator[tuple[int, Item]]:
        device, before = None if page.device is None else call.device(store, page.device), page.after
        while block := store.alerts.page(state=None if page.all else "open", device=device, before=before, limit=500):
            before = block[-1].id
            for alert in block:
                if call.may_read_alert(store, alert):
                    yield alert.id, store.alerts.item(alert)

    return await call.read(lambda store: _reply(call, page, readable(store)))


async def readings(call: Call) -> Response:
    """Tall readings, oldest first."""
    page = call.query(ReadingPage)
    start, end, last_series = call.time(page.start, "from"), call.time(page.end, "to"), 0
    if start is not None and end is not None and end < start:
        raise Refusal(400, "to: it must come after from", parameter="to")
    if page.after:
        start, last_series = map(int, page.after.split("_"))
    span = -END_OF_TIME if start is None else start, END_OF_TIME if end is None else end

    def read(store: Store) -> Response:
        chosen = call.devices(store, removed_too=True) if page.device is None else [call.device(store, page.device)]
        series = [each for device in chosen for each in store.series.matching(device, page.sensor)]
        rows = store.history.page(series, *span, page.limit + 1, last_series)
        positions = (f"{row[0]}_{row[1]}" for row in rows)
        return _reply(call, page, zip(positions, store.series.tall(rows), strict=True))

    return await call.read(read)


def _reply(call: Call, page: Page, found: Iterable[tuple[int | str, Item]]) -> Response:
    """`found` holds each item with its position."""
    rows, headers = list(islice(found, page.limit + 1)), {}
    if len(rows) > page.limit:
        rows.pop()
        query = urlencode({**call.request.query_params, "after": rows[-1][0]})
        headers["Link"] = f'<{call.request.scope["path"]}?{query}>; rel="next"'
    return LargeJson(call.shared.outbox, [json.encode([item for _, item in rows])], headers)


ROUTES = [
    Route("GET", "/api/devices", "viewer", devices, query=DevicePage, reply=list[Item]),
    Route("GET", "/api/alerts", "viewer", alerts, query=AlertPage, reply=list[Item]),
    Route("GET", "/api/readings", "viewer", readings, query=ReadingPage, reply=list[Item]),
]
