"""A downlink as The Things Stack and ChirpStack v4 take it over MQTT. The uplink's topic tells where it goes."""

import re
from base64 import b64encode

import orjson
from msgspec import Struct

_THINGS_STACK = re.compile(r"(.*\bv3/[^/]+/devices/[^/]+)/up")
_CHIRPSTACK = re.compile(r"(.*\bapplication/[0-9]*[^/0-9][^/]*/device/([0-9a-f]{16}))/event/up")  # v3 has numbers


class Command(Struct, frozen=True):
    topic: str
    body: bytes
    qos: int


def takes_commands(uplink_topic: str) -> bool:
    return bool(_THINGS_STACK.fullmatch(uplink_topic) or _CHIRPSTACK.fullmatch(uplink_topic))


def command(uplink_topic: str, payload: bytes, port: int, *, confirmed: bool) -> Command:
    data = b64encode(payload).decode()
    if match := _CHIRPSTACK.fullmatch(uplink_topic):
        body = {"devEui": match[2], "confirmed": confirmed, "fPort": port, "data": data}
        return Command(f"{match[1]}/command/down", orjson.dumps(body), 1)
    downlink = {"f_port": port, "frm_payload": data, "priority": "NORMAL", "confirmed": confirmed}
    return Command(f"{uplink_topic.removesuffix('/up')}/down/push", orjson.dumps({"downlinks": [downlink]}), 0)
