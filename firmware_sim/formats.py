"""A frame as a serial bridge or a network server would pass it on."""

import json
from base64 import b64encode
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from firmware_sim.lht65 import Frame


def _line(frame: Frame, _time: str) -> str:
    return f"{frame.dev_eui},{frame.payload.hex()},{frame.f_port},{frame.f_cnt},{frame.rssi},{frame.snr}"


def _campus(frame: Frame, time: str) -> str:
    return json.dumps(
        {
            "device_eui": frame.dev_eui,
            "radio": {
                "f_counter": frame.f_cnt,
                "rssi": {"value": frame.rssi, "unit": "dBm"},
                "snr": {"value": frame.snr, "unit": "dB"},
            },
            "data": {"f_port": frame.f_port, "rx_timestamp": time, "payload_hex": frame.payload.hex()},
        }
    )


def _things_stack(frame: Frame, time: str) -> str:
    uplink = {
        "f_port": frame.f_port,
        "f_cnt": frame.f_cnt,
        "frm_payload": b64encode(frame.payload).decode(),
        "rx_metadata": [_without_zeros({"rssi": frame.rssi, "snr": frame.snr})],
        "received_at": time,
    }
    ids = {"device_id": f"eui-{frame.dev_eui.lower()}", "dev_eui": frame.dev_eui}
    return json.dumps({"end_device_ids": ids, "received_at": time, "uplink_message": _without_zeros(uplink)})


def _chirpstack(frame: Frame, time: str) -> str:
    return json.dumps(
        {
            "time": time,
            "deviceInfo": {"devEui": frame.dev_eui.lower()},
            "fCnt": frame.f_cnt,
            "fPort": frame.f_port,
            "data": b64encode(frame.payload).decode(),
            "rxInfo": [{"rssi": frame.rssi, "snr": frame.snr}],
        }
    )


def _without_zeros(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


FORMATS: dict[str, Callable[[Frame, str], str]] = {
    "lines": _line,
    "campus": _campus,
    "tts": _things_stack,
    "chirpstack": _chirpstack,
}
TOPICS = {
    "lines": "uplinks/{dev_eui}",
    "campus": "uplinks/{dev_eui}",
    "tts": "v3/simulator/devices/eui-{dev_eui}/up",
    "chirpstack": "application/simulator/device/{dev_eui}/event/up",
}


def wrap(frame: Frame, format_: str, epoch_s: float) -> str:
    return FORMATS[format_](frame, datetime.fromtimestamp(epoch_s, UTC).isoformat(timespec="milliseconds"))
