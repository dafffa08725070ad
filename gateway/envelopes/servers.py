"""The JSON that network servers and feeds send. Members are read from fixed paths, and the rest is only skipped.

Values are `Any`, and are checked by `fields`, since servers also write numbers as text.
"""

from base64 import b64decode
from collections.abc import Iterable
from typing import Annotated, Any

from msgspec import UNSET, Meta, Raw, Struct, field, structs

from gateway.envelopes import fields
from gateway.errors import Rejection
from gateway.model import Uplink

_ABSENT = Raw()
_AWS_NO_PORT = 225
# Relays in Lua and PHP cannot tell an empty list from an empty object.
_NoList = Annotated[dict[Any, Any], Meta(max_length=0)] | None
_NoObject = tuple[()] | None


class _Members(Struct, gc=False):
    pass


class _Receiver(_Members):
    rssi: Any = None
    snr: Any = 0  # Protobuf's JSON leaves out a zero


class Format(_Members):
    def uplink(self) -> Uplink | None:
        """None for another event. Raises ValueError."""
        return None


class _Campus(Format):
    class Radio(_Members):
        type: Any = "uplink"
        f_counter: Any = None
        rx_timestamp: Any = None
        rssi: Any = None
        snr: Any = None

    class Data(_Members):
        f_port: Any = None
        payload_hex: Any = None
        rx_timestamp: Any = None
        sensors: Raw = _ABSENT

    device_eui: Any
    radio: Radio | _NoObject = None
    data: Data | _NoObject = None

    def uplink(self) -> Uplink | None:
        radio, data = self.radio or self.Radio(), self.data or self.Data()
        if radio.type != "uplink":
            return None
        return Uplink(
            fields.deviceid(self.device_eui),
            fields.port(data.f_port),
            fields.from_hex(data.payload_hex),
            fields.counter(_unwrapped(radio.f_counter)),
            fields.time(data.rx_timestamp or radio.rx_timestamp),
            fields.decibels(_unwrapped(radio.rssi)),
            fields.decibels(_unwrapped(radio.snr)),
            data.sensors,
        )


class _ThingsStack(Format):
    class Ids(_Members):
        dev_eui: Any = None  # an ABP device may have none
        device_id: Any = None

    class Up(_Members):
        f_port: Any = 0
        f_cnt: Any = 0
        frm_payload: Any = None
        received_at: Any = None
        rx_metadata: list[_Receiver] | _NoList = None
        decoded_payload: Raw = _ABSENT
        app_s_key: Any = None

    end_device_ids: Ids
    uplink_message: Up | None = None
    received_at: Any = None

    def uplink(self) -> Uplink | None:
        if not (up := self.uplink_message):
            return None
        found = Uplink(
            fields.deviceid(self.end_device_ids.dev_eui or self.end_device_ids.device_id),
            fields.port(up.f_port),
            fields.from_base64(up.frm_payload),
            fields.counter(up.f_cnt),
            fields.time(up.received_at or self.received_at),
            *_strongest(up.rx_metadata),
            up.decoded_payload,
        )
        return _sealed(found) if up.app_s_key and found.payload else found


class _ChirpStack4(Format, rename="camel"):
    class Device(_Members, rename="camel"):
        dev_eui: Any = None

    device_info: Device
    f_port: Any = 0
    f_cnt: Any = 0
    data: Any = None
    time: Any = None
    rx_info: list[_Receiver] | _NoList = None
    object: Raw = _ABSENT
    join_server_context: Any = None

    def uplink(self) -> Uplink | None:
        if self.data is None and self.rx_info is None:
            return None
        found = Uplink(
            fields.deviceid(self.device_info.dev_eui),
            fields.port(self.f_port),
            fields.from_base64(self.data),
            fields.counter(self.f_cnt),
            fields.time(self.time),
            *_strongest(self.rx_info),
            self.object,
        )
        return _sealed(found) if self.join_server_context and found.payload else found


class _ChirpStack3(Format, rename="camel"):
    class Receiver(_Receiver):
        snr: Any = field(default=0, name="loRaSNR")
        time: Any = None

    eui: str = field(name="devEUI")
    f_port: Any = 0
    f_cnt: Any = 0
    data: Any = UNSET
    published_at: Any = None
    rx_info: list[Receiver] | _NoList = None
    object: Raw = _ABSENT
    object_text: str | None = field(default=None, name="objectJSON")

    def uplink(self) -> Uplink | None:
        if self.data is UNSET:
            return None
        return Uplink(
            fields.deviceid(b64decode(self.eui).hex() if len(self.eui) == 12 else self.eui),  # hex is valid base64 too
            fields.port(self.f_port),
            fields.from_base64(self.data),
            fields.counter(self.f_cnt),
            fields.time(self.published_at or next((each.time for each in self.rx_info or () if each.time), None)),
            *_strongest(self.rx_info),
            Raw(self.object_text) if self.object_text else self.object,
        )


class _Helium(Format):
    class Decoded(_Members):
        payload: Raw = _ABSENT

    hotspots: list[_Receiver] | _NoList
    type: Any = "uplink"
    dev_eui: Any = None
    port: Any = None
    fcnt: Any = None
    payload: Any = None
    reported_at: Any = None
    decoded: Decoded | _NoObject = None

    def uplink(self) -> Uplink | None:
        if self.type != "uplink":
            return None
        return Uplink(
            fields.deviceid(self.dev_eui),
            fields.port(self.port),
            fields.from_base64(self.payload),
            fields.counter(self.fcnt),
            fields.time(self.reported_at),
            *_strongest(self.hotspots),
            (self.decoded or self.Decoded()).payload,
        )


class _Loriot(Format):
    cmd: Any
    eui: Any = field(default=None, name="EUI")
    port: Any = None
    fcnt: Any = None
    data: Any = None
    encdata: Any = None
    ts: Any = None
    gws: list[_Receiver] | _NoList = None
    rssi: Any = None
    snr: Any = 0

    def uplink(self) -> Uplink | None:
        if self.cmd not in ("rx", "gw"):  # both come for one uplink, and the second is a repeat
            return None
        found = Uplink(
            fields.deviceid(self.eui),
            fields.port(self.port),
            fields.from_hex(self.data),
            fields.counter(self.fcnt),
            fields.time(self.ts),
            *_strongest(self.gws or [_Receiver(self.rssi, self.snr)]),
        )
        return _sealed(found) if self.encdata and not found.payload else found


class _AwsRadio(_Members, rename="pascal"):
    class Receiver(_Receiver, rename="pascal"):
        rssi: Any = None
        snr: Any = 0

    dev_eui: Any = None
    f_port: Any = None
    fport: Any = None
    f_cnt: Any = None
    timestamp: Any = None
    gateways: list[Receiver] | _NoList = None


class _Aws(Format, rename="pascal"):
    class Metadata(_Members):
        radio: _AwsRadio | None = field(default=None, name="LoRaWAN")

    wireless_metadata: Metadata
    payload_data: Any = None

    def uplink(self) -> Uplink | None:
        if not (radio := self.wireless_metadata.radio):
            return None
        port = fields.port(radio.fport if radio.f_port is None else radio.f_port)
        return Uplink(
            fields.deviceid(radio.dev_eui),
            0 if port == _AWS_NO_PORT else port,
            fields.from_base64(self.payload_data),
            fields.counter(radio.f_cnt),
            fields.time(radio.timestamp),
            *_strongest(radio.gateways),
        )


class _ThingPark(Format):
    class Up(_Members):
        DevEUI: Any = None
        FPort: Any = None
        FCntUp: Any = None
        Time: Any = None
        LrrRSSI: Any = None
        LrrSNR: Any = 0
        AppSKey: Any = None
        payload_hex: Any = None
        payload: Raw = _ABSENT

    up: Up = field(name="DevEUI_uplink")

    def uplink(self) -> Uplink | None:
        found = Uplink(
            fields.deviceid(self.up.DevEUI),
            fields.port(self.up.FPort),
            fields.from_hex(self.up.payload_hex),
            fields.counter(self.up.FCntUp),
            fields.time(self.up.Time),
            *_strongest([_Receiver(self.up.LrrRSSI, self.up.LrrSNR)]),
            self.up.payload,
        )
        return _sealed(found) if self.up.AppSKey and found.payload else found


class _EverynetParams(_Members):
    class Radio(_Members):
        hardware: _Receiver | _NoObject = None

    port: Any = None
    counter_up: Any = None
    payload: Any = None
    encrypted_payload: Any = None
    rx_time: Any = None
    radio: Radio | _NoObject = None


class _Everynet(Format):
    meta: Any
    type: Any = None
    params: _EverynetParams | None = None

    def uplink(self) -> Uplink | None:
        if self.type != "uplink":
            return None
        params = self.params or _EverynetParams()
        found = Uplink(
            fields.deviceid(self.meta.get("device") if isinstance(self.meta, dict) else None),
            fields.port(params.port),
            fields.from_base64(params.payload),
            fields.counter(params.counter_up),
            fields.time(params.rx_time),
            *_strongest([params.radio.hardware] if params.radio and params.radio.hardware else []),
        )
        return _sealed(found) if params.encrypted_payload and not found.payload else found


def _sealed(uplink: Uplink) -> Uplink:
    """A server that cannot decrypt says so, or passes the wrapped key on. Port 0 has only MAC commands."""
    doubt = Rejection("encrypted", "the network server did not decrypt the payload; give it the sensor's keys")
    return structs.replace(uplink, payload=None, doubt=None if uplink.port == 0 else doubt)


def _unwrapped(member: Any) -> Any:
    return member.get("value") if type(member) is dict else member


def _strongest(receivers: Iterable[_Receiver] | None) -> tuple[float | None, float | None]:
    """RSSI and SNR of the best receiver."""
    best, snr = None, None
    for each in receivers or ():
        if (rssi := fields.decibels(each.rssi)) is not None and (best is None or rssi > best):
            best, snr = rssi, each.snr
    return best, fields.decibels(snr)


FORMATS: dict[str, type[Format]] = {
    "device_eui": _Campus,
    "end_device_ids": _ThingsStack,
    "deviceInfo": _ChirpStack4,
    "devEUI": _ChirpStack3,
    "hotspots": _Helium,
    "cmd": _Loriot,
    "WirelessMetadata": _Aws,
    "DevEUI_uplink": _ThingPark,
    "meta": _Everynet,
    "DevEUI_downlink_Sent": Format,  # ThingPark's other reports
    "DevEUI_downlink_Rejected": Format,
    "DevEUI_multicast_summary": Format,
    "DevEUI_location": Format,
    "DevEUI_notification": Format,
    "app_eui": Format,  # Helium's acknowledgements
    "eventType": Format,  # AWS's joins and status
    "downlinks": Format,  # commands to The Things Stack and ChirpStack, ours among them
    "devEui": Format,
}
"""A message has the format of the first of these members that it has."""
