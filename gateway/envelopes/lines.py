"""The serial bridge's line: DEVEUI,PAYLOAD_HEX[,PORT[,COUNTER[,RSSI[,SNR]]]]."""

import re

from gateway.envelopes import fields
from gateway.errors import Rejection
from gateway.model import Uplink, normal_id

_EUI = rb"(?:[0-9A-Fa-f]{2}[:-]?){8}[ \t]*,"
_LINE = re.compile(_EUI)
_START = re.compile(rb'(?:^[ \t]*|(?<=[^ -~]))(?=%s|\{\s*")' % _EUI)
_DEFAULT_PORT = 2


def without_noise(line: bytes) -> bytes | None:
    """The message on a line, or None for a banner or an echo. A board that boots may put garbage in front."""
    match = _START.search(line)
    return line[match.end() :] if match else None


def read(line: bytes) -> Uplink:
    if not _LINE.match(line):
        raise Rejection("malformed", "neither JSON nor a line of DEVEUI,PAYLOAD_HEX")
    cells = [cell.strip() for cell in line.decode(errors="replace").split(",")]
    deviceid = normal_id(cells[0])
    try:
        if any(cells[6:]):
            raise ValueError("a line has at most six fields")
        payload, port, counter, rssi, snr = (cells + [""] * 4)[1:6]
        return Uplink(
            deviceid,
            fields.port(port or _DEFAULT_PORT),
            fields.from_hex(payload),
            fields.counter(counter),
            rssi=fields.decibels(rssi),
            snr=fields.decibels(snr),
        )
    except ValueError as error:
        raise Rejection("malformed", str(error), deviceid) from None
