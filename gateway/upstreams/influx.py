"""Line protocol, for InfluxDB 1 and 2 and VictoriaMetrics.

By default a point's tags are only what never changes for its reading, so a point sent twice overwrites itself.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import parse_qsl, urlencode

from gateway.clock import Clock
from gateway.config.upstreams import InfluxUpstream
from gateway.model import Item, Log
from gateway.store import Store
from gateway.times import parse_iso
from gateway.upstreams.http import Poster

_TAGS = ("site", "name", "deviceid", "unit")
_BAD_POINT = re.compile(r"partial write|unable to parse|cannot parse|field type conflict|points? (beyond|outside)")
_NANOSECONDS = 1_000_000  # in a millisecond


class Influx(Poster):
    TOKEN_SCHEME, CONTENT_TYPE = "Token", "text/plain; charset=utf-8"

    def __init__(self, settings: InfluxUpstream, store: Store, clock: Clock) -> None:
        super().__init__(settings, store, clock)
        self._columns = settings.tags
        self._keys = {"db": settings.database, "bucket": settings.bucket, "org": settings.org, "precision": "ns"}

    def target(self, log: Log) -> str:
        url = self._settings.parts
        path = url.path.rstrip("/")
        if not path.endswith("write"):
            path += "/api/v2/write" if self._keys["bucket"] else "/write"
        query = dict(parse_qsl(url.query)) | {key: value for key, value in self._keys.items() if value}
        return f"{path}?{urlencode(query)}"

    def blames_an_item(self, status: int, reply: str) -> bool:
        """A 400 also answers a database that is not named, which is no reason to set readings aside."""
        return status in (413, 422) or (status == 400 and _BAD_POINT.search(reply) is not None)

    def body(self, log: Log, items: list[Item]) -> bytes:
        line = {"readings": self._reading, "alerts": _alert, "dead-letters": _dead_letter}[log]
        return "".join(map(line, items)).encode()

    def _reading(self, reading: Item) -> str:
        tags = {key: reading[key] for key in _TAGS}
        if self._columns and (device := self._store.devices.named(reading["name"])):
            tags |= {column: reading.get(column) or device.columns.get(column) for column in self._columns}
        value = reading["value"]
        fields: dict[str, object] = {"text": value} if isinstance(value, str) else {"value": float(value)}
        fields |= dict.fromkeys(reading.get("flags", ()), True)
        return _line(reading["sensor"], tags, fields, parse_iso(reading["time"]) * _NANOSECONDS)


def _alert(alert: Item) -> str:
    tags = {key: alert[key] for key in ("site", "name", "rule")}
    fields = {"open": float(alert["state"] == "open"), "id": float(alert["id"]), "message": alert["message"]}
    return _line("rimegate_alert", tags, fields, _apart(alert["closed"] or alert["opened"], alert["id"]))


def _dead_letter(letter: Item) -> str:
    tags = {key: letter[key] for key in ("site", "name", "reason")}
    fields = {"id": float(letter["id"]), "detail": letter["detail"]}
    return _line("rimegate_dead_letter", tags, fields, _apart(letter["time"], letter["id"]))


def _apart(time: str, id_: int) -> int:
    """Two events in one millisecond must not overwrite each other."""
    return parse_iso(time) * _NANOSECONDS + id_ % _NANOSECONDS


def _line(measurement: str, tags: Mapping[str, str | None], fields: Mapping[str, object], time: int) -> str:
    values = ",".join(f"{key}={_field(value)}" for key, value in fields.items())
    return f"{_series(measurement, tuple(tags.items()))} {values} {time}\n"


@lru_cache(maxsize=4096)
def _series(measurement: str, tags: tuple[tuple[str, str | None], ...]) -> str:
    reserved = measurement.startswith(("#", "_"))  # a comment, and the database's own
    pairs = (f"{key}={_escaped(value, ', =')}" for key, value in sorted(tags) if value)
    return ",".join([_escaped("sensor" * reserved + measurement, ", "), *pairs])


def _escaped(text: str, special: str) -> str:
    """The protocol has no line break, and the databases disagree on a backslash that could be an escape."""
    text = re.sub(r'\\(?=[\\,= "]|$)', "_", re.sub(r"[\x00-\x1f]", " ", text))
    return re.sub(f"[{special}]", r"\\\g<0>", text)


def _field(value: object) -> str:
    if isinstance(value, str):
        return '"' + re.sub(r'["\\]', r"\\\g<0>", re.sub(r"[\r\n]+", " ", value)) + '"'
    return "true" if value is True else repr(value)
