"""The JSON that network servers and feeds send. Fields are read from fixed paths, never searched for."""

from collections.abc import Callable
from typing import Any

from gateway.envelopes import fields
from gateway.errors import Rejection
from gateway.model import Uplink

Json = dict[str, Any]


def _campus(message: Json) -> Uplink | None:
    radio, data = message.get("radio") or {}, message.get("data") or {}
    if radio.get("type", "uplink") != "uplink":
        return None
    return Uplink(
        fields.deviceid(message["device_eui"]),
        fields.port(data.get("f_port")),
        fields.from_hex(data.get("payload_hex")),
        fields.counter(_unwrapped(radio.get("f_counter"))),
        fields.time(data.get("rx_timestamp") or radio.get("rx_timestamp")),
        fields.decibels(_unwrapped(radio.get("rssi"))),
        fields.decibels(_unwrapped(radio.get("snr"))),
        data.get("sensors"),
    )


def _things_stack(message: Json) -> Uplink | None:
    if (uplink := message.get("uplink_message")) is None:
        return None
    ids = message["end_device_ids"]
    return Uplink(
        fields.deviceid(ids.get("dev_eui") or ids.get("device_id")),  # an ABP device may have no EUI
        fields.port(uplink.get("f_port", 0)),
        fields.from_base64(uplink.get("frm_payload")),
        fields.counter(uplink.get("f_cnt", 0)),
        fields.time(uplink.get("received_at") or message.get("received_at")),
        *_strongest(uplink.get("rx_metadata")),
        uplink.get("decoded_payload"),
    )


def _chirpstack_4(message: Json) -> Uplink | None:
    if "data" not in message and "rxInfo" not in message:
        return None
    return Uplink(
        fields.deviceid(message["deviceInfo"].get("devEui")),
        fields.port(message.get("fPort", 0)),
        fields.from_base64(message.get("data")),
        fields.counter(message.get("fCnt", 0)),
        fields.time(message.get("time")),
        *_strongest(message.get("rxInfo")),
        message.get("object"),
    )


def _unwrapped(field: Any) -> Any:
    return field.get("value") if isinstance(field, dict) else field


def _strongest(receivers: list[Json] | None) -> tuple[float | None, float | None]:
    """RSSI and SNR of the best receiver. Protobuf's JSON leaves out an SNR of zero."""
    heard = [(rssi, each) for each in receivers or () if (rssi := fields.decibels(each.get("rssi"))) is not None]
    if not heard:
        return None, None
    rssi, best = max(heard, key=lambda pair: pair[0])
    return rssi, fields.decibels(best.get("snr", 0))


# Each format is known by a key that no other has.
_FORMATS: dict[str, Callable[[Json], Uplink | None]] = {
    "device_eui": _campus,
    "end_device_ids": _things_stack,
    "deviceInfo": _chirpstack_4,
}


def read(message: Any) -> Uplink | None:
    if isinstance(message, dict):
        if isinstance(message.get("result"), dict):  # The Things Stack's storage integration
            message = message["result"]
        for key, reader in _FORMATS.items():
            if key in message:
                try:
                    return reader(message)
                except ValueError as error:
                    raise Rejection("malformed", str(error)) from None
                except (AttributeError, TypeError):
                    raise Rejection("malformed", "a field is not of the type its format gives it") from None
    if _is_our_own(message):
        return None
    raise Rejection("malformed", "no device id where the known formats have one")


def _is_our_own(message: Any) -> bool:
    """An input that subscribes to # hears the upstream too. As dead letters, those would echo for ever."""
    item = message[0] if isinstance(message, list) and message else message
    return isinstance(item, dict) and "site" in item and not item.keys().isdisjoint(("seq", "rule", "reason"))
