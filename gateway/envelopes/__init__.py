"""Finds the uplink in a message, whoever wrapped it. The format is recognised, never configured."""

from collections.abc import Callable

from msgspec import DecodeError, Raw, ValidationError, json

from gateway.envelopes import lines, servers
from gateway.errors import Rejection
from gateway.model import MAX_MESSAGE_BYTES, RawFrame, Uplink

_BOM = b"\xef\xbb\xbf"
_outline: Callable[[bytes | Raw], dict[str, Raw] | list[Raw]] = json.Decoder(dict[str, Raw] | list[Raw]).decode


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
        return _read_json(body)
    except ValidationError as error:
        raise Rejection("malformed", f"a member is not of the type its format gives it: {error}") from None
    except (DecodeError, UnicodeError, RecursionError) as error:
        raise Rejection("malformed", f"not valid JSON: {error}") from None
    except ValueError as error:
        raise Rejection("malformed", str(error)) from None


def _read_json(body: bytes) -> Uplink | None:
    message = _outline(body)
    if isinstance(message, dict):
        if "result" in message and (inner := bytes(message["result"])).startswith(b"{"):
            return _read_json(inner)  # The Things Stack's storage integration
        for member, format_ in servers.FORMATS.items():
            if member in message:
                return json.decode(body, type=format_).uplink()
    elif message and bytes(message[0]).startswith(b"{"):
        message = _outline(message[0])
    if isinstance(message, dict) and _is_our_own(message):
        return None
    raise ValueError("no device id where the known formats have one")


def _is_our_own(item: dict[str, Raw]) -> bool:
    """An input that subscribes to # hears the upstream too. As dead letters, those would echo for ever."""
    return "site" in item and not item.keys().isdisjoint(("sensor", "rule", "reason"))
