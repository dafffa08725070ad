"""Finds the uplink in a message, whoever wrapped it. The format is recognised, never configured."""

import orjson

from gateway.envelopes import lines, servers
from gateway.errors import Rejection
from gateway.model import MAX_MESSAGE_BYTES, RawFrame, Uplink

_BOM = b"\xef\xbb\xbf"


def identify(body: bytes) -> Uplink | RawFrame | None:
    """The uplink, a frame for the network server, or None for what is no uplink and no error, such as a join."""
    if len(body) > MAX_MESSAGE_BYTES:
        raise Rejection("too-large", f"a message may have {MAX_MESSAGE_BYTES // 1024} KiB")
    body = body.removeprefix(_BOM).strip()
    if body in (b"", b"online", b"offline"):  # a cleared topic, or somebody's status
        return None
    if body[0] not in b"{[":
        return lines.read(body)
    try:
        return servers.read(orjson.loads(body))
    except orjson.JSONDecodeError as error:
        raise Rejection("malformed", f"not valid JSON: {error}") from None
