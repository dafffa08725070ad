"""The serial bridge's line: DEVEUI,PAYLOAD_HEX[,PORT[,COUNTER[,RSSI[,SNR]]]], or FRAME_HEX[,RSSI[,SNR]]."""

import re

from gateway.envelopes import fields
from gateway.errors import Rejection
from gateway.model import RawFrame, Uplink, normal_id

_EUI = rb"(?:[0-9A-Fa-f]{2}[:-]?){8}[ \t]*,"
_LINE = re.compile(_EUI)
_FRAME = rb"((?:[0-9A-Fa-f]{2}){12,259}) *(?:$|([,;\t])(.*))"
_FRAME_LINE = re.compile(_FRAME)
_NEARLY_A_LINE = rb"[0-9A-Fa-f]{14,18}[ \t]*,[ \t]*[0-9A-Fa-f]{2}"  # worth a dead letter
# An EUI is unmistakable wherever it starts. Other text may be the tail of a banner, or a key in an echo.
_START = re.compile(rb'(?:^[ \t]*|(?<=[^ -~]))(?=\{\s*"|%s)|(?<![0-9A-Fa-f])(?=%s|%s)' % (_FRAME, _EUI, _NEARLY_A_LINE))
_DEFAULT_PORT = 2


def without_noise(line: bytes) -> bytes | None:
    """The message on a line, or None for a banner or an echo. A board that boots may put garbage in front."""
    match = _START.search(line)
    return line[match.end() :] if match else None


def raw_frame(line: bytes) -> RawFrame | None:
    if not (match := _FRAME_LINE.match(line)):
        return None
    phy, separator, rest = (each.decode(errors="replace") for each in match.groups(b","))
    rssi, snr, *_ = (cell.replace(",", ".") for cell in (*rest.split(separator), ""))
    return RawFrame(bytes.fromhex(phy), fields.decibels(rssi), fields.decibels(snr))


def read(line: bytes) -> Uplink | RawFrame:
    if not _LINE.match(line):
        if frame := raw_frame(line):
            return frame
        raise Rejection("malformed", "neither JSON, nor a line of DEVEUI,PAYLOAD_HEX, nor a LoRaWAN frame in hex")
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
