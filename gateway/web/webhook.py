"""POST /api/uplinks, for network servers that push. A 2xx means that the message is on the disk."""

from contextlib import suppress

from msgspec import Struct
from starlette.responses import Response

from gateway import envelopes
from gateway.envelopes.saved import Splitter
from gateway.errors import Rejection
from gateway.model import Message, RawFrame
from gateway.web.route import Call, Refusal, Route, json_reply

INPUT = "webhook"
MAX_BYTES, MAX_MESSAGES = 1024 * 1024, 1000


class Query(Struct):
    event: str = "up"  # ChirpStack names the event only here


async def uplinks(call: Call) -> Response:
    """Takes a network server's message, or an array of them. Counts what became of each."""
    body, runtime = await call.body(), call.runtime
    if call.query(Query).event != "up":
        return json_reply({"ignored": 1})
    texts = Splitter().feed(body.decode(errors="backslashreplace"), last=True, most=MAX_MESSAGES + 1)
    if len(texts) > MAX_MESSAGES:
        raise Refusal(413, f"a request may hold {MAX_MESSAGES} messages")
    messages = [Message(INPUT, text.encode(), runtime.clock.now()) for text in texts]
    if call.account.sources is not None and not all(_may_write(call, message) for message in messages):
        raise Refusal(403, "this token is not for that device's source")
    outcomes = await call.write(lambda: runtime.intake.take(messages))
    if messages and outcomes["unreadable"] == len(messages):
        raise Refusal(400, "the body is no uplink in a known format; it is kept as a dead letter")
    return json_reply(dict(outcomes))


def _may_write(call: Call, message: Message) -> bool:
    store = call.runtime.store
    with suppress(Rejection):
        uplink = envelopes.identify(message.body)
        if isinstance(uplink, RawFrame):  # whose it is shows only once it has been taken
            return False
        fittings = store.devices.fittings_of_box(uplink.deviceid) if uplink else []
        return all(call.account.may_read(store.source_of(each.device)) for each in fittings)
    return True


ROUTES = [Route("POST", "/api/uplinks", "ingest", uplinks, Query, dict, dict[str, int], MAX_BYTES)]
