"""The JSON that network servers and feeds send. Fields are read from fixed paths, never searched for."""

from base64 import b64decode
from collections.abc import Callable
from typing import Any

import orjson
from msgspec import structs

from gateway.envelopes import fields
from gateway.errors import Rejection
from gateway.model import Uplink

Json = dict[str, Any]
_AWS_NO_PORT = 225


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
    found = Uplink(
        fields.deviceid(ids.get("dev_eui") or ids.get("device_id")),  # an ABP device may have no EUI
        fields.port(uplink.get("f_port", 0)),
        fields.from_base64(uplink.get("frm_payload")),
        fields.counter(uplink.get("f_cnt", 0)),
        fields.time(uplink.get("received_at") or message.get("received_at")),
        *_strongest(uplink.get("rx_metadata")),
        uplink.get("decoded_payload"),
    )
    return _sealed(found) if uplink.get("app_s_key") and found.payload else found


def _chirpstack_4(message: Json) -> Uplink | None:
    if "data" not in message and "rxInfo" not in message:
        return None
    found = Uplink(
        fields.deviceid(message["deviceInfo"].get("devEui")),
        fields.port(message.get("fPort", 0)),
        fields.from_base64(message.get("data")),
        fields.counter(message.get("fCnt", 0)),
        fields.time(message.get("time")),
        *_strongest(message.get("rxInfo")),
        message.get("object"),
    )
    return _sealed(found) if message.get("joinServerContext") and found.payload else found


def _chirpstack_3(message: Json) -> Uplink | None:
    if "data" not in message:
        return None
    eui, receivers = message["devEUI"], message.get("rxInfo") or []
    decoded = message.get("objectJSON")
    return Uplink(
        fields.deviceid(b64decode(eui).hex() if len(eui) == 12 else eui),  # hex is valid base64 too
        fields.port(message.get("fPort", 0)),
        fields.from_base64(message["data"]),
        fields.counter(message.get("fCnt", 0)),
        fields.time(message.get("publishedAt") or next(filter(None, (each.get("time") for each in receivers)), None)),
        *_strongest(receivers, snr="loRaSNR"),
        orjson.loads(decoded) if decoded else message.get("object"),
    )


def _helium(message: Json) -> Uplink | None:
    if message.get("type", "uplink") != "uplink":
        return None
    return Uplink(
        fields.deviceid(message.get("dev_eui")),
        fields.port(message.get("port")),
        fields.from_base64(message.get("payload")),
        fields.counter(message.get("fcnt")),
        fields.time(message.get("reported_at")),
        *_strongest(message["hotspots"]),
        (message.get("decoded") or {}).get("payload"),
    )


def _loriot(message: Json) -> Uplink | None:
    if message["cmd"] not in ("rx", "gw"):  # both come for one uplink, and the second is a repeat
        return None
    found = Uplink(
        fields.deviceid(message.get("EUI")),
        fields.port(message.get("port")),
        fields.from_hex(message.get("data")),
        fields.counter(message.get("fcnt")),
        fields.time(message.get("ts")),
        *_strongest(message.get("gws") or [message]),
    )
    return _sealed(found) if message.get("encdata") and not found.payload else found


def _aws(message: Json) -> Uplink | None:
    radio = message["WirelessMetadata"].get("LoRaWAN")
    if not radio:
        return None
    port = fields.port(radio.get("FPort", radio.get("Fport")))
    return Uplink(
        fields.deviceid(radio.get("DevEui")),
        0 if port == _AWS_NO_PORT else port,
        fields.from_base64(message.get("PayloadData")),
        fields.counter(radio.get("FCnt")),
        fields.time(radio.get("Timestamp")),
        *_strongest(radio.get("Gateways"), "Rssi", "Snr"),
    )


def _thingpark(message: Json) -> Uplink | None:
    uplink = message["DevEUI_uplink"]
    found = Uplink(
        fields.deviceid(uplink.get("DevEUI")),
        fields.port(uplink.get("FPort")),
        fields.from_hex(uplink.get("payload_hex")),
        fields.counter(uplink.get("FCntUp")),
        fields.time(uplink.get("Time")),
        *_strongest([uplink], "LrrRSSI", "LrrSNR"),
        uplink.get("payload"),
    )
    return _sealed(found) if uplink.get("AppSKey") and found.payload else found


def _everynet(message: Json) -> Uplink | None:
    if message.get("type") != "uplink":
        return None
    params = message.get("params") or {}
    found = Uplink(
        fields.deviceid(message["meta"].get("device")),
        fields.port(params.get("port")),
        fields.from_base64(params.get("payload")),
        fields.counter(params.get("counter_up")),
        fields.time(params.get("rx_time")),
        *_strongest([(params.get("radio") or {}).get("hardware") or {}]),
    )
    return _sealed(found) if params.get("encrypted_payload") and not found.payload else found


def _sealed(uplink: Uplink) -> Uplink:
    """A server that cannot decrypt says so, or passes the wrapped key on. Port 0 has only MAC commands."""
    doubt = Rejection("encrypted", "the network server did not decrypt the payload; give it the sensor's keys")
    return structs.replace(uplink, payload=None, doubt=None if uplink.port == 0 else doubt)


def _no_uplink(_message: Json) -> None:
    return None


def _unwrapped(field: Any) -> Any:
    return field.get("value") if isinstance(field, dict) else field


def _strongest(receivers: list[Json] | None, rssi: str = "rssi", snr: str = "snr") -> tuple[float | None, float | None]:
    """RSSI and SNR of the best receiver. Protobuf's JSON leaves out an SNR of zero."""
    heard = [(level, each) for each in receivers or () if (level := fields.decibels(each.get(rssi))) is not None]
    if not heard:
        return None, None
    level, best = max(heard, key=lambda pair: pair[0])
    return level, fields.decibels(best.get(snr, 0))


# Each format is known by the first of these keys that it has.
_FORMATS: dict[str, Callable[[Json], Uplink | None]] = {
    "device_eui": _campus,
    "end_device_ids": _things_stack,
    "deviceInfo": _chirpstack_4,
    "devEUI": _chirpstack_3,
    "hotspots": _helium,
    "cmd": _loriot,
    "WirelessMetadata": _aws,
    "DevEUI_uplink": _thingpark,
    "meta": _everynet,
    "DevEUI_downlink_Sent": _no_uplink,  # ThingPark's other reports
    "DevEUI_downlink_Rejected": _no_uplink,
    "DevEUI_multicast_summary": _no_uplink,
    "DevEUI_location": _no_uplink,
    "DevEUI_notification": _no_uplink,
    "app_eui": _no_uplink,  # Helium's acknowledgements
    "eventType": _no_uplink,  # AWS's joins and status
    "downlinks": _no_uplink,  # commands to The Things Stack and ChirpStack, ours among them
    "devEui": _no_uplink,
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
    return isinstance(item, dict) and "site" in item and not item.keys().isdisjoint(("sensor", "rule", "reason"))
