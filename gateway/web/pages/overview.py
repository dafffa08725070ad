"""Every unit, trouble first."""

from collections import Counter

from starlette.responses import Response

from gateway.report.audit import in_order
from gateway.report.standing import TONES, Standings
from gateway.store import Store
from gateway.web.pages.frame import matches, page
from gateway.web.pages.listing import Listing
from gateway.web.route import Call


async def show(call: Call) -> Response:
    listing = call.query(Listing)

    def read(store: Store) -> Response:
        standings = Standings(store, call.runtime.config, call.runtime.clock.now())
        every = list(map(standings.of, call.devices(store)))
        found = [each for each in every if matches(each.device, listing.q)]
        found.sort(
            key=lambda each: (
                TONES.index(each.tone),
                not any(alert.breach for alert in each.alerts),
                in_order(each.device),
            )
        )
        notices = [each for each in store.alerts.all_open() if each.device is None and call.account.may_read(None)]
        values = {"shown": listing.cut(found), "tones": Counter(each.tone for each in every), "notices": notices}
        return page(call, "overview", standings=standings, listing=listing, **values)

    return await call.read(read)
