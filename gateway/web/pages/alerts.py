"""Open and past alerts, and what an operator does about them."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

from msgspec import Struct
from starlette.responses import Response

from gateway.config.rules import SEVERITIES
from gateway.errors import UserError
from gateway.store import Store
from gateway.store.alerts import Alert
from gateway.times import parse_duration
from gateway.web.lists import Position
from gateway.web.pages.frame import form, go_on, page
from gateway.web.pages.listing import Listing
from gateway.web.route import Call, Refusal

_PAST_SHOWN = 30


class _View(Listing):
    before: Position | None = None


class _Action(Struct):
    action: Literal["acknowledge", "close", "silence"]
    alert: int = 0
    device: str = ""
    note: str = ""
    length: str = "0s"
    next: str = "/alerts"


async def show(call: Call) -> Response:
    view = call.query(_View)

    def past(store: Store) -> Iterator[Alert]:
        before = view.before
        while alerts := store.alerts.page(state="closed", before=before, limit=200):
            yield from (each for each in alerts if call.may_read_alert(store, each))
            before = alerts[-1].id

    def read(store: Store) -> Response:
        now, silences = call.runtime.clock.now(), store.alerts.silences
        open_ = [each for each in store.alerts.all_open() if call.may_read_alert(store, each)]
        open_.sort(key=lambda each: (bool(each.actions), -SEVERITIES.index(each.severity), not each.breach, -each.id))
        closed = list(islice(past(store), _PAST_SHOWN + 1))
        return page(
            call,
            "alerts",
            listing=view,
            open_count=len(open_),
            open=view.cut(open_),
            past=closed[:_PAST_SHOWN],
            older=closed[_PAST_SHOWN - 1].id if len(closed) > _PAST_SHOWN else None,
            silences=[silence for each in call.devices(store) if (silence := silences.current(each, now))],
            device_of=store.devices.by_id,
        )

    return await call.read(read)


async def act(call: Call) -> Response:
    given, store, user = await form(call, _Action), call.runtime.store, call.account.name

    def work() -> None:
        now, alerts = call.runtime.clock.now(), store.alerts
        if given.action == "silence":
            alerts.silences.set(call.device(store, given.device), user, now, _length(given.length), given.note)
        elif not _is_there(call, store, given.alert):
            raise Refusal(404, "there is no such alert")
        else:
            (alerts.close_by_hand if given.action == "close" else alerts.acknowledge)(
                given.alert, user, now, given.note
            )

    await call.write(work)
    return go_on(given.next)


def _is_there(call: Call, store: Store, id_: int) -> bool:
    """One of another source is refused just as one that does not exist."""
    try:
        return call.may_read_alert(store, store.alerts.get(id_))
    except UserError:
        return False


def _length(text: str) -> int:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise UserError(str(error)) from None
