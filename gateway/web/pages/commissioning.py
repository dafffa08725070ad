"""For walking round with a phone: which sensors have been heard, and what is wrong with the rest."""

from starlette.responses import Response

from gateway.model import OFFLINE, Device
from gateway.report.audit import in_order
from gateway.store import Store
from gateway.store.states import Link
from gateway.times import MINUTE
from gateway.web.pages.frame import matches, page
from gateway.web.pages.listing import PAGE_SIZE, Listing
from gateway.web.route import Call

_JUST_NOW = 2 * MINUTE


async def show(call: Call) -> Response:
    listing = call.query(Listing)

    def read(store: Store) -> Response:
        links, now = store.links.all(), call.runtime.clock.now()
        every = [(each, links.get(each.deviceid) or Link()) for each in call.devices(store) if each.active]
        offline = {alert.device for alert in store.alerts.all_open() if alert.rule == OFFLINE}

        def rank(row: tuple[Device, Link]) -> tuple[object, ...]:
            device, link = row
            return not link.trouble, link.heard is not None, device.id not in offline, in_order(device)

        found = sorted((each for each in every if matches(each[0], listing.q)), key=rank)
        heard = [each for each in every if each[1].heard is not None and not each[1].trouble]
        newest = sorted(heard, key=lambda each: -(each[1].heard or 0))[:3]
        unknown = store.unknown.all() if call.account.may_read(None) else None
        return page(
            call,
            "commissioning",
            listing=listing,
            shown=listing.cut(found),
            heard=len(heard),
            total=len(every),
            offline=offline,
            newest=[each for each in newest if now - (each[1].heard or 0) < _JUST_NOW],
            unknown=unknown and [each for each in unknown if not store.devices.holding(each["deviceid"])][:PAGE_SIZE],
        )

    return await call.read(read)
