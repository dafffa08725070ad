"""Builds the workers that a config asks for. `check`, start and reload all come through here."""

from collections.abc import Mapping

from msgspec import Struct

from gateway.config import Config
from gateway.config.csv import CsvInput
from gateway.config.mqtt import MqttInput, MqttUpstream
from gateway.config.notify import Heartbeat, Notify
from gateway.config.radio import ConcentratorInput, SerialInput
from gateway.config.section import Section
from gateway.config.upstreams import FileUpstream, HttpUpstream, InfluxUpstream
from gateway.config.web import Web
from gateway.errors import UserError
from gateway.runtime import Runtime
from gateway.worker import Worker, in_words

Key = tuple[str, str]
"""A part's heading in the config, and its name."""


class Part(Struct):
    settings: Section
    worker: Worker


def build(config: Config, runtime: Runtime, running: Mapping[Key, Part] = {}) -> dict[Key, Part]:
    """Nothing is started. A running part whose settings are the same is kept."""
    wanted: dict[Key, Section] = {("upstream", name): each for name, each in config.upstreams.items()}
    wanted |= {("input", name): each for name, each in config.inputs.items()}
    wanted |= {("notify", name): each for name, each in config.routes.items()}
    if config.heartbeat:
        wanted["heartbeat", ""] = config.heartbeat
    if config.web:
        wanted["web", ""] = config.web
    parts = {}
    for (heading, name), section in wanted.items():
        old = running.get((heading, name))
        try:
            kept = old if old and old.settings == section else None
            parts[heading, name] = kept or Part(section, _worker(name, section, runtime))
        except (OSError, UserError) as error:
            where = f"[[{heading}]] {name}," if name else f"[{heading}]"
            raise UserError(f"{config.path}: {where} {in_words(error)}") from None
    return parts


def _worker(name: str, section: Section, runtime: Runtime) -> Worker:
    match section:
        case MqttInput():
            from gateway.inputs.mqtt import MqttFeed

            return MqttFeed(name, section, runtime)
        case SerialInput() if section.dialect != "lines":
            from gateway.inputs.modem import Modem

            return Modem(name, section, runtime)
        case SerialInput():
            from gateway.inputs.serial import SerialBridge

            return SerialBridge(name, section, runtime)
        case ConcentratorInput():
            from gateway.inputs.concentrator import Concentrator

            return Concentrator(name, section, runtime)
        case CsvInput():
            from gateway.inputs.csv import CsvFollower

            return CsvFollower(name, section, runtime)
        case MqttUpstream():
            from gateway.upstreams.mqtt import MqttPublisher

            return MqttPublisher(section, runtime)
        case FileUpstream():
            from gateway.upstreams.file import JsonLines

            return JsonLines(section, runtime.store, runtime.clock)
        case Notify():
            from gateway.notify.route import Route

            return Route(section, runtime)
        case Heartbeat():
            from gateway.notify.heartbeat import Pulse

            return Pulse(section, runtime)
        case HttpUpstream():
            from gateway.upstreams.http import Poster

            return Poster(section, runtime.store, runtime.clock)
        case InfluxUpstream():
            from gateway.upstreams.influx import Influx

            return Influx(section, runtime.store, runtime.clock)
        case Web():
            from gateway.web import WebServer

            return WebServer(section, runtime)
    raise AssertionError(f"no worker for {type(section).__name__}")
