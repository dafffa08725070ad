"""The gateway itself: inputs, backlogs, dead letters, disk and clock."""

from starlette.responses import Response

from gateway import status
from gateway.store import Store
from gateway.web.pages.frame import page
from gateway.web.route import Call, Refusal

_LETTERS_SHOWN = 20


async def show(call: Call) -> Response:
    if not call.account.may_read(None):
        raise Refusal(403, "this page is for those who may read every source")
    runtime = call.runtime

    def read(store: Store) -> Response:
        facts = status.of_gateway(store, runtime.config)
        letters = store.dead_letters.newest(_LETTERS_SHOWN)
        return page(call, "machine", facts=facts, letters=letters, is_clock_trusted=runtime.clock.trusted())

    return await call.read(read)
