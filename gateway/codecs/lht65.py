"""Dragino LHT65, LHT65N and LHT65S payloads. Fields are big-endian. A sentinel gives no measurement.

Byte 6 holds the "Ext" type, which says what is plugged in, under two flags. Bit 6 marks a record from the
datalog. Bit 7 marks a lost cable on the LHT65, but a resent record on the later models.
"""

import struct
from typing import Any

from gateway.errors import Rejection
from gateway.model import BACKFILL, CLOCK, SUSPECT, Decoded, Measurement, Sample
from gateway.times import MINUTE, SECOND

NONE, DS18B20, TMP117, CONTACT, LIGHT, ADC, COUNT_16, COUNT_32 = 0, 1, 2, 4, 5, 6, 7, 8
DS18B20_TIMED, TMP117_TIMED, SHT31, PIR, DS18B20_ID, SHT31_ID, TMP117_ID = 9, 10, 11, 14, 15, 0x10, 0x20
_THERMOMETERS = {DS18B20, TMP117, DS18B20_TIMED, TMP117_TIMED, SHT31, SHT31_ID, TMP117_ID}
_CABLE_CHECKED = range(CONTACT, COUNT_32 + 1)
_POLLED, _BIT_7 = 0x40, 0x80

_READINGS_PORT, MULTI_SAMPLE_PORT, STATUS_PORT = 2, 3, 5
_SET_INTERVAL, _SET_CLOCK, POLL = 0x01, 0x30, 0x31
_REPLY_PAUSE_S = 5
_PORTS_WITHOUT_READINGS = (4, 8, 12)
_RECORD = struct.Struct(">HhHBI")
_LIVE = struct.Struct(">HhHBHH")
_POWER_ON_VALUE = 8500  # what a DS18B20 holds before it has measured; it can also be true
_SETTABLE_TIMES = range(0x60135000, 0x7F000000)  # the firmware refuses to set its clock any earlier
_MILLIVOLTS = range(1800, 4000)
_FIRST_SOLD = 1_546_300_800  # 2019: an earlier time comes from a clock that was never set
_BANDS = dict(
    enumerate(["EU868", "US915", "IN865", "AU915", "KZ865", "RU864", "AS923", "AS923-1", "AS923-2", "AS923-3"], 1)
) | {15: "AS923-4"}


def decode(payload: bytes, port: int, *, resends: bool) -> Decoded:
    """`resends` tells the LHT65N and LHT65S from the first LHT65."""
    if len(payload) <= 1 or port in _PORTS_WITHOUT_READINGS:  # fillers, and answers to commands
        return Decoded([])
    if port == STATUS_PORT:
        return _status(payload)
    if payload == bytes(_RECORD.size):  # the datalog has nothing for the span asked
        return Decoded([], log_is_empty=True)
    records = _holds_records(payload)
    dated = records and int.from_bytes(payload[7:11]) in _SETTABLE_TIMES
    if port == MULTI_SAMPLE_PORT and len(payload) % 2 and 1 <= payload[2] <= 4 and not dated:
        return _multi_sample(payload)
    if records and (resends or len(payload) > _RECORD.size or payload[6] ^ _BIT_7 not in _CABLE_CHECKED):
        return Decoded([_record(*fields) for fields in _RECORD.iter_unpack(payload)])
    return _live(payload, resends)


def is_logged(decoded: Decoded) -> bool:
    """Whether this is a live reading of the kind that the sensor also puts in its log."""
    if len(decoded.samples) != 1 or decoded.samples[0].time is not None:
        return False
    return any(each.sensor == "humidity" for each in decoded.samples[0].measurements)


def makes_sense(payload: bytes, port: int | None) -> bool | None:
    """Random bytes pass about once in three hundred. None when there is too little to go by."""
    if port != _READINGS_PORT or len(payload) < 7 or not any(payload):
        return None
    battery, temperature, humidity = struct.unpack_from(">HhH", payload)
    if payload[6] >= _POLLED and payload[6] ^ _BIT_7 not in _CABLE_CHECKED:
        if int.from_bytes(payload[7:11]) not in _SETTABLE_TIMES:
            return False
    elif payload[6] & 0x0F not in (DS18B20_TIMED, TMP117_TIMED) and battery & 0x3FFF not in _MILLIVOLTS:
        return False
    has_id = payload[6] in (DS18B20_ID, SHT31_ID, TMP117_ID)
    is_sentinel = temperature == 0x7FFF or humidity == 0xFFFF
    return None if has_id or is_sentinel else bool(_temperature("", temperature)) and humidity & 0x3FFF <= 1000


def poll_command(start: int, end: int) -> bytes:
    """Asks for the log's records from `start` to `end`, both included."""
    first, last = (min(max(0, seconds), 2**32 - 1) for seconds in (start // SECOND, -(-end // SECOND)))
    return struct.pack(">BIIB", POLL, first, last, _REPLY_PAUSE_S)


def clock_command(uplink_ended: int) -> bytes:
    return struct.pack(">BIB", _SET_CLOCK, uplink_ended // SECOND, uplink_ended % SECOND * 256 // SECOND)


def interval_command(interval: int) -> bytes:
    if not 5 * SECOND <= interval < 2**24 * SECOND:
        raise ValueError("an LHT65 takes intervals from 5s to 194d")
    return bytes([_SET_INTERVAL]) + (interval // SECOND).to_bytes(3)


def _holds_records(payload: bytes) -> bool:
    return len(payload) % _RECORD.size == 0 and payload[6] >= _POLLED and min(payload[6 :: _RECORD.size]) >= _POLLED


def _live(payload: bytes, resends: bool) -> Decoded:
    if not (len(payload) == 11 or (len(payload), payload[6:7]) in ((7, b"\0"), (15, b"\4"), (15, b"\x84"))):
        raise Rejection("undecodable", f"no LHT65 frame is like this one of {len(payload)} bytes")
    first, temperature, humidity, flags, external, last = _LIVE.unpack_from(payload.ljust(11, b"\0"))
    ext = flags if flags in (SHT31_ID, TMP117_ID) else flags & 0x0F
    status: dict[str, Any] = {}

    if ext in (DS18B20_TIMED, TMP117_TIMED):
        measured = [Measurement("battery_status", humidity >> 14)]
        status["clock_s"] = int.from_bytes(payload[7:11])
        external = first
    else:
        measured = [_battery(first)]

    if ext in (DS18B20_ID, SHT31_ID, TMP117_ID):
        rest = {DS18B20_ID: payload[7:11], SHT31_ID: b"", TMP117_ID: payload[9:11]}[ext]
        status["probe_id"] = (payload[2:6] + rest).hex()
    else:
        measured += _temperature("temperature", temperature) + _humidity("humidity", humidity)

    if ext in _CABLE_CHECKED and not resends:
        status["cable"] = "lost" if flags & _BIT_7 else "connected"

    if ext == COUNT_32:
        measured.append(Measurement("count", int.from_bytes(payload[7:11])))
    elif ext == PIR:
        measured += [
            Measurement("count", int.from_bytes(payload[8:11])),
            Measurement("motion", payload[7] & 1),
        ]
    elif not (ext == LIGHT and flags & _BIT_7 and external == 0xFFFF):
        measured += _external(ext, external)
    if ext in (SHT31, SHT31_ID):
        measured += _humidity("probe_humidity", last)
    if len(payload) == 15:
        measured.append(Measurement("count", int.from_bytes(payload[9:12])))
    return Decoded([Sample(measured)], status)


def _record(external: int, temperature: int, humidity: int, flags: int, seconds: int) -> Sample:
    measured = _temperature("temperature", temperature) + _humidity("humidity", humidity)
    measured += _external(flags & 0x0F, external)
    return Sample(measured, time=seconds * SECOND, flags=BACKFILL | (CLOCK if seconds < _FIRST_SOLD else 0))


def _multi_sample(payload: bytes) -> Decoded:
    sensor = "temperature" if payload[2] == 3 else "probe_temperature"
    values = struct.unpack(f">{len(payload) // 2 - 1}h", payload[3:])
    earlier = [
        Sample(_temperature(sensor, raw), age=(len(values) - number) * MINUTE)
        for number, raw in enumerate(values[:-1], 1)
    ]
    newest = _temperature(sensor, values[-1]) if values else []
    return Decoded([*earlier, Sample([_battery(int.from_bytes(payload[:2])), *newest])])


def _status(payload: bytes) -> Decoded:
    if len(payload) != 7:
        raise Rejection("undecodable", f"an LHT65 status frame has 7 bytes, and this has {len(payload)}")
    model, major, minor, band, sub_band, millivolts = struct.unpack(">BBBBBH", payload)
    status = {
        "model_code": model,
        "firmware": f"{major & 0x0F}.{minor >> 4}.{minor & 0x0F}",
        "band": _BANDS.get(band, str(band)),
        "sub_band": None if sub_band == 0xFF else sub_band,
    }
    return Decoded([Sample([_battery(millivolts)])], status)


def _external(ext: int, raw: int) -> list[Measurement]:
    if ext in _THERMOMETERS:
        suspect = raw == _POWER_ON_VALUE and ext in (DS18B20, DS18B20_TIMED)
        return _temperature("probe_temperature", raw - (raw >> 15 << 16), SUSPECT if suspect else 0)
    if ext == CONTACT:
        return [Measurement("contact", int(raw > 0xFF))]
    if ext == LIGHT:
        return [Measurement("illuminance", raw, "lx")]
    if ext == ADC and raw != 0xFFFF:
        return [Measurement("adc", raw / 1000, "V")]
    if ext in (COUNT_16, COUNT_32, PIR):
        return [Measurement("count", raw)]
    return []


def _battery(raw: int) -> Measurement:
    return Measurement("battery", (raw & 0x3FFF) / 1000, "V")


def _temperature(sensor: str, hundredths: int, flags: int = 0) -> list[Measurement]:
    return [Measurement(sensor, hundredths / 100, "°C", flags)] if -5500 <= hundredths <= 15000 else []


def _humidity(sensor: str, raw: int) -> list[Measurement]:
    tenths = raw & 0x0FFF
    return [Measurement(sensor, tenths / 10, "%")] if tenths <= 1000 else []
