"""Pipelines, and the two routes that `gateway.client` uses. The query machinery is imported on first use."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct, field
from starlette.responses import Response

from gateway.model import Item
from gateway.status import of_device
from gateway.store import Store
from gateway.times import END_OF_TIME, SECOND
from gateway.web.route import Call, Refusal, Route
from gateway.web.sending import LargeJson

if TYPE_CHECKING:
    from gateway.query.item import Asker, Pieces

_LAST_SECOND = END_OF_TIME // SECOND
Seconds = Annotated[int, Meta(ge=-_LAST_SECOND, le=_LAST_SECOND)]


class DeviceChoice(Struct, forbid_unknown_fields=True):
    device_id: str | None = field(default=None, name="deviceId")


class Span(Struct, forbid_unknown_fields=True):
    start: Seconds = field(name="from")
    end: Seconds = field(name="to")
    period: str | None = None
    interval: Annotated[int, Meta(ge=1, le=_LAST_SECOND)] | None = None


async def pipe(call: Call) -> Response:
    """Run a pipeline of stages."""
    body = await call.body()

    def answer(asker: Asker) -> Pieces:
        from gateway.query import pipeline

        return pipeline.run(body, asker)

    return await _ask(call, answer)


async def device_rows(call: Call) -> Response:
    """A source's device by its name or id, or all of them."""
    source, wanted = _source(call), call.query(DeviceChoice).device_id

    def answer(asker: Asker) -> Pieces:
        from gateway.query.item import json_array
        from gateway.query.stored import device_in, devices_in

        found = devices_in(asker, source) if wanted is None else filter(None, [device_in(asker, source, wanted)])
        return json_array(of_device(asker.store, device) | {"deviceId": wanted or device.deviceid} for device in found)

    return await _ask(call, answer)


async def timeseries(call: Call) -> Response:
    """One sensor's statistics for each period. The query is `SENSOR for SOURCE|DEVICE by 1min`."""
    source, query, span = _source(call), call.request.path_params["query"], call.query(Span)

    def answer(asker: Asker) -> Pieces:
        from gateway.query.timeseries import run

        return run(asker, source, query, span.start, span.end, span.period, span.interval)

    return await _ask(call, answer)


def _source(call: Call) -> str:
    if call.request.path_params["site"] != (site := call.runtime.store.site):
        raise Refusal(404, f"site: this gateway's is {site!r}", parameter="site")
    return str(call.request.path_params["source"])


async def _ask(call: Call, answer: Callable[[Asker], Pieces]) -> Response:
    now, zone = call.runtime.clock.now(), call.runtime.config.timezone

    def read(store: Store) -> Pieces:
        from gateway.query.item import Asker, QueryError

        try:
            return answer(Asker(store, call.account.may_read, now, zone))
        except QueryError as error:
            raise Refusal(error.status, str(error), None, **error.details) from None

    return LargeJson(call.shared.outbox, await call.read(read))


def _pipeline() -> Any:
    from gateway.query.pipeline import described

    return described()


def _item() -> Any:
    from gateway.query.item import Reply

    return Reply


def _buckets() -> Any:
    from gateway.query.timeseries import Bucket

    return list[Bucket]


ROUTES = [
    Route("POST", "/api/transform/pipe", "viewer", pipe, body=_pipeline, reply=_item),
    Route("GET", "/jets/streams/{site}/{source:path}/devices", "viewer", device_rows, DeviceChoice, reply=list[Item]),
    Route("GET", "/qapi/{site}/{source:path}/timeseries/{query:path}", "viewer", timeseries, Span, reply=_buckets),
]
