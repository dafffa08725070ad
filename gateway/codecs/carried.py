"""Values that a network server or feed decoded, for devices with no built-in decoder."""

import math
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice

import orjson

from gateway.errors import Rejection
from gateway.model import Measurement

MAX_VALUES, MAX_DEPTH, MAX_NAME = 500, 8, 200
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,14})(\.[0-9]{1,17})?")  # vendors' decoders often give text
_ESCAPE = re.compile(r"\\u([0-9a-cA-CeEfF][0-9a-fA-F]{3})")  # the campus feed escapes units twice
_NO_PROBE = 327.67


def from_json(text: bytes) -> list[Measurement]:
    try:
        return measurements(orjson.loads(text))
    except orjson.JSONDecodeError as error:
        raise Rejection("malformed", f"the decoded values are not valid JSON: {error}") from None


def measurements(carried: object) -> list[Measurement]:
    """From a list of {name, value, unit, scale}, or from an object of values, whose paths become names."""
    found = list(islice(_walk(carried, "", 0), MAX_VALUES + 1))
    if len(found) > MAX_VALUES or any(len(each.sensor) + len(each.unit or "") > MAX_NAME for each in found):
        limits = f"{MAX_VALUES} values, named in at most {MAX_NAME} characters"
        raise Rejection("too-large", f"a message may carry {limits}")
    return [each for each in found if each.sensor and not _is_sentinel(each)]


def _walk(node: object, path: str, depth: int) -> Iterator[Measurement]:
    if depth > MAX_DEPTH:
        raise Rejection("too-large", f"decoded values may be nested {MAX_DEPTH} deep")
    if isinstance(node, dict) and _is_one_value(node, path):
        unit = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), str(node.get("unit") or ""))
        if (value := _number(node["value"], node.get("scale"))) is not None:
            yield Measurement(str(node.get("name") or path), value, unit or None)
    elif isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _walk(child, f"{path}_{key}" if path else str(key), depth + 1)
    elif (value := _number(node, None)) is not None:
        yield Measurement(path, value)


def _is_one_value(node: dict[str, object], path: str) -> bool:
    """At the top, `value` and `unit` may just be two of many members."""
    is_described = "name" in node or (bool(path) and "unit" in node)
    return "value" in node and is_described and (bool(path) or node.keys() <= {"name", "value", "unit", "scale"})


def _number(value: object, scale: object) -> float | int | None:
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        value = float(value) if "." in value else int(value)
    if not isinstance(value, int | float):
        return None
    if scale:
        power = _number(scale, None)
        if power is None or power not in range(-30, 31):
            raise Rejection("undecodable", "a scale must be a whole number from -30 to 30")
        value = float(Decimal(str(+value)).scaleb(int(power)))  # exact, unlike 903.1 * 10**6
    if isinstance(value, int) and abs(value) < 2**63:
        return int(value)
    return float(value) if math.isfinite(value) else None


def _is_sentinel(measurement: Measurement) -> bool:
    """Dragino's own decoders pass on a missing probe as a temperature."""
    is_temperature = "temp" in measurement.sensor.lower() or measurement.unit == "°C"
    return is_temperature and measurement.value in (_NO_PROBE, -_NO_PROBE)
