"""The config file's shape. Whether its brokers, ports and files can be used is for `parts` to find out."""

import tomllib
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct

from gateway.config.csv import CsvInput
from gateway.config.devices import Devices
from gateway.config.mqtt import MqttInput, MqttUpstream
from gateway.config.notify import Heartbeat, Notify
from gateway.config.radio import ConcentratorInput, SerialInput
from gateway.config.rules import FILTER_TYPES, Alerts, FilterSettings, MetricSettings, Trigger, check_together
from gateway.config.section import Reader, S, Section, Text
from gateway.config.storage import Storage
from gateway.config.upstreams import FileUpstream, HttpUpstream, InfluxUpstream
from gateway.config.web import Web
from gateway.disk import MIB, read_at_most
from gateway.errors import UserError

InputSettings = MqttInput | SerialInput | ConcentratorInput | CsvInput
UpstreamSettings = MqttUpstream | FileUpstream | HttpUpstream | InfluxUpstream
INPUT_TYPES: dict[str, type[InputSettings]] = {
    "mqtt": MqttInput,
    "serial": SerialInput,
    "concentrator": ConcentratorInput,
    "csv": CsvInput,
}
UPSTREAM_TYPES: dict[str, type[UpstreamSettings]] = {
    "mqtt": MqttUpstream,
    "file": FileUpstream,
    "http": HttpUpstream,
    "influx": InfluxUpstream,
}


class _TopLevel(Section, frozen=True, kw_only=True):
    site: Text | None = None
    database: Path | None = None
    timezone: ZoneInfo | None = None
    devices: dict[str, Any] = {}
    input: list[dict[str, Any]] = []
    upstream: list[dict[str, Any]] = []
    filter: list[dict[str, Any]] = []
    metric: list[dict[str, Any]] = []
    trigger: list[dict[str, Any]] = []
    alerts: dict[str, Any] = {}
    notify: list[dict[str, Any]] = []
    heartbeat: dict[str, Any] | None = None
    web: dict[str, Any] | None = None
    storage: dict[str, Any] = {}


class Config(Struct, frozen=True):
    path: Path
    site: str | None
    database: Path
    timezone: ZoneInfo | None  # None is the host's
    devices: Devices
    inputs: dict[str, InputSettings]
    upstreams: dict[str, UpstreamSettings]
    filters: list[FilterSettings]
    metrics: list[MetricSettings]
    triggers: list[Trigger]
    alerts: Alerts
    routes: dict[str, Notify]
    heartbeat: Heartbeat | None
    web: Web | None
    storage: Storage


def load(path: Path) -> Config:
    path = path.absolute()
    try:
        return _read(tomllib.loads(read_at_most(path, MIB).decode("utf-8-sig")), path)
    except FileNotFoundError as error:
        raise UserError(f"{path}: {error.strerror}; `rimegate init` writes a config") from None
    except PermissionError as error:
        raise UserError(f"{path}: {error.strerror}; run the command with sudo") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise UserError(f"{path}: save it as UTF-8, which TOML requires") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f'{path}: not valid TOML: {error}. Text goes in straight quotes: key = "x"') from None
    except RecursionError:
        raise UserError(f"{path}: its brackets are nested too deeply") from None
    except ValueError as error:
        raise UserError(f"{path}: {error}") from None


def _read(document: dict[str, Any], path: Path) -> Config:
    reader = Reader(path.parent)
    top = reader.section(_TopLevel, document, "")
    inputs: dict[str, InputSettings] = {}
    for number, source in enumerate(reader.typed(INPUT_TYPES, top.input, "input"), 1):
        name = source.name or source.default_name()
        _add(inputs, f"{name}#{number}" if name in inputs and not source.name else name, source, "input")
    upstreams: dict[str, UpstreamSettings] = {}
    for upstream in reader.typed(UPSTREAM_TYPES, top.upstream, "upstream"):
        _add(upstreams, upstream.name, upstream, "upstream")
    filters = reader.typed(FILTER_TYPES, top.filter, "filter")
    metrics = _each(reader, MetricSettings, top.metric, "metric")
    triggers = _each(reader, Trigger, top.trigger, "trigger")
    check_together([*filters, *metrics], triggers)
    routes: dict[str, Notify] = {}
    for route in _each(reader, Notify, top.notify, "notify"):
        _add(routes, route.name, route, "notify")
    return Config(
        path=path,
        site=top.site,
        database=top.database or path.with_name("rimegate.db"),
        timezone=top.timezone,
        devices=reader.section(Devices, top.devices, "[devices] "),
        inputs=inputs,
        upstreams=upstreams,
        filters=filters,
        metrics=metrics,
        triggers=triggers,
        alerts=reader.section(Alerts, top.alerts, "[alerts] "),
        routes=routes,
        heartbeat=None if top.heartbeat is None else reader.section(Heartbeat, top.heartbeat, "[heartbeat] "),
        web=None if top.web is None else reader.section(Web, top.web, "[web] "),
        storage=reader.section(Storage, top.storage, "[storage] "),
    )


def _each(reader: Reader, shape: type[S], tables: list[dict[str, Any]], heading: str) -> list[S]:
    return [reader.section(shape, table, f"[[{heading}]] number {number}, ") for number, table in enumerate(tables, 1)]


def _add(sections: dict[str, S], name: str, section: S, heading: str) -> None:
    if name in sections:
        raise ValueError(f"[[{heading}]] name: two are called {name!r}; give each a name of its own")
    sections[name] = section
