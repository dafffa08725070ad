"""MAC commands: an id and a body of fixed length, back to back."""

import struct

from gateway.lorawan.regions import Rate

LINK_CHECK, LINK_ADR, DEVICE_TIME = 0x02, 0x03, 0x0D
REPEATED_UNTIL_ANSWERED = {0x05, 0x08, 0x0A}
_UPLINK_LENGTHS = {2: 0, 3: 1, 4: 0, 5: 1, 6: 2, 7: 1, 8: 0, 9: 0, 0x0A: 1, 0x0D: 0, 0x10: 1, 0x11: 1, 0x13: 1}
_GPS_EPOCH_S, _LEAP_SECONDS = 315_964_800, 18
_ALL_NARROW_CHANNELS_OFF = 7


def parse(data: bytes) -> dict[int, bytes]:
    """A sensor's commands, up to the first unknown one. The bodies of a repeated command are joined."""
    commands: dict[int, bytes] = {}
    while data and (length := _UPLINK_LENGTHS.get(data[0], len(data))) < len(data):
        commands[data[0]] = commands.get(data[0], b"") + data[1 : 1 + length]
        data = data[1 + length :]
    return commands


def link_check(snr: float | None, rate: Rate, gateways: int) -> bytes:
    margin = 0 if snr is None else int(snr - rate.snr_floor)
    return bytes([LINK_CHECK, min(max(margin, 0), 254), min(gateways, 255)])


def device_time(uplink_ended: int) -> bytes:
    seconds, millis = divmod(uplink_ended, 1000)
    return struct.pack("<BIB", DEVICE_TIME, (seconds - _GPS_EPOCH_S + _LEAP_SECONDS) % 2**32, millis * 256 // 1000)


def link_adr(data_rate: int, power: int, sub_band: int | None, channel_count: int) -> bytes:
    """With a sub-band, two requests that leave only its channels on. Otherwise, the first `channel_count`."""
    if sub_band:
        block, upper_half = divmod(sub_band - 1, 2)
        masks = [(1 << sub_band - 1, _ALL_NARROW_CHANNELS_OFF), (0xFF << 8 * upper_half, block)]
    else:
        masks = [((1 << channel_count) - 1, 0)]
    return b"".join(struct.pack("<BBHB", LINK_ADR, data_rate << 4 | power, mask, at << 4 | 1) for mask, at in masks)


def is_accepted(link_adr_answers: bytes) -> bool:
    return all(answer & 7 == 7 for answer in link_adr_answers)
