"""Builds the workers that a config asks for. `check`, start and reload all come through here."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from gateway import config as settings
from gateway.clock import Clock
from gateway.config import Config, Section
from gateway.errors import UserError
from gateway.inputs import Commit
from gateway.store import Store
from gateway.worker import Worker

Key = tuple[str, str]
"""A part's heading in the config, and its name."""


class Context(Struct):
    store: Store
    clock: Clock
    commit: Commit
    condition: Callable[[], str]


class Part(Struct):
    settings: Section
    worker: Worker


def build(config: Config, context: Context, running: Mapping[Key, Part] = {}) -> dict[Key, Part]:
    """Nothing is started. A running part whose settings are the same is kept."""
    wanted: dict[Key, Section] = {("upstream", name): each for name, each in config.upstreams.items()}
    wanted |= {("input", name): each for name, each in config.inputs.items()}
    if config.web:
        wanted["web", ""] = config.web
    parts = {}
    for (heading, name), section in wanted.items():
        old = running.get((heading, name))
        try:
            kept = old if old and old.settings == section else None
            parts[heading, name] = kept or Part(section, _worker(name, section, context))
        except UserError as error:
            raise UserError(f"{config.path}: [[{heading}]] {name}, {error}") from None
    return parts


def _worker(name: str, section: Section, context: Context) -> Worker:
    store, clock, commit = context.store, context.clock, context.commit
    match section:
        case settings.MqttInput():
            from gateway.inputs.mqtt import MqttFeed

            return MqttFeed(name, section, store, clock, commit)
        case settings.SerialInput():
            from gateway.inputs.serial import SerialBridge

            return SerialBridge(name, section, store, clock, commit)
        case settings.MqttUpstream():
            from gateway.upstreams.mqtt import MqttPublisher

            return MqttPublisher(section, store, clock)
        case settings.FileUpstream():
            from gateway.upstreams.file import JsonLines

            return JsonLines(section, store, clock)
        case settings.Web():
            from gateway.web import WebServer

            return WebServer(section, context.condition)
    raise AssertionError(f"no worker for {type(section).__name__}")
