"""Brokers, as inputs and as upstreams."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from gateway.config.section import Text
from gateway.config.server import Server
from gateway.model import is_secret

PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Broker(Server, frozen=True, kw_only=True):
    PORTS = {"mqtt": 1883, "mqtts": 8883}

    client_id: Text | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.parts.path not in "/":
            raise ValueError("url: a broker's has no path; topics have keys of their own")


class MqttInput(Broker, frozen=True, kw_only=True):
    name: Text | None = None
    topics: Annotated[tuple[Text, ...], Meta(min_length=1)]
    backfill: bool = False  # public networks ration downlinks

    def __post_init__(self) -> None:
        super().__post_init__()
        for topic in self.topics:
            if not re.fullmatch(r"(([^+#/]*|\+)/)*([^+#/]*|[+#])", topic) or not topic.isprintable():
                raise ValueError(f"topics: in {topic!r}, + must fill a level, and # the last one")

    def default_name(self) -> str:
        return f"{self.user}@{self.address}" if self.user else str(self.address)


class MqttUpstream(Broker, frozen=True, kw_only=True):
    name: Text = "mqtt"
    prefix: Text = "rimegate/{site}"
    topic: Text | None = None
    batch: Annotated[int, Meta(ge=1, le=1000)] = 250
    protocol: Literal["5", "3.1.1"] = "5"
    home_assistant: bool = False
    discovery_prefix: Text = "homeassistant"

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, template in (
            ("prefix", self.prefix),
            ("discovery_prefix", self.discovery_prefix),
            ("topic", self.topic or ""),
        ):
            if re.search(r"[+#{}]", PLACEHOLDER.sub("", template)) or not template.isprintable():
                raise ValueError(f"{key}: it cannot hold + or #, and braces go round a name, as in {{site}}")
            for column in PLACEHOLDER.findall(template):
                if is_secret(column):
                    raise ValueError(f"{key}: {{{column}}} is a secret; use another column")
                if key != "topic" and column != "site":
                    raise ValueError(f"{key}: only {{site}} can stand here; put {{{column}}} in topic")
