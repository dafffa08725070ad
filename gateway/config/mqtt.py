"""Brokers, as inputs and as upstreams."""

import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import unquote, urlsplit

from msgspec import Meta

from gateway.config.section import Address, Section, Text, read_secret
from gateway.model import is_secret

PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Broker(Section, frozen=True, kw_only=True):
    url: str
    username: str | None = None
    password: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    client_id: Text | None = None

    def __post_init__(self) -> None:
        try:
            url = urlsplit(self.url)
            valid = url.scheme in ("mqtt", "mqtts") and url.hostname and url.port != 0 and url.path in "/"
            (url.hostname or "").encode("idna")
        except ValueError:
            valid = False
        if not valid:
            raise ValueError('url: write "mqtt://HOST:PORT", or "mqtts://HOST:PORT" for TLS')
        if self.password is not None and self.password_file:
            raise ValueError("password: give this or password_file, not both")
        if (self.password or self.password_file) and not self.user:
            raise ValueError("username: a password needs one")
        if not self.tls and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError('url: certificates need TLS, so begin it with "mqtts://"')
        if self.key_file and not self.cert_file:
            raise ValueError("cert_file: key_file needs one")

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def address(self) -> Address:
        url = urlsplit(self.url)
        return Address(f"{url.hostname}:{url.port or (8883 if self.tls else 1883)}")

    @property
    def user(self) -> str | None:
        return self.username or unquote(urlsplit(self.url).username or "") or None

    def secret(self) -> str | None:
        in_url = unquote(urlsplit(self.url).password or "")
        return read_secret(self.password, self.password_file) or in_url or None


class MqttInput(Broker, frozen=True, kw_only=True):
    name: Text | None = None
    topics: Annotated[tuple[Text, ...], Meta(min_length=1)]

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

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, template in (("prefix", self.prefix), ("topic", self.topic or "")):
            if re.search(r"[+#{}]", PLACEHOLDER.sub("", template)) or not template.isprintable():
                raise ValueError(f"{key}: it cannot hold + or #, and braces go round a name, as in {{site}}")
            for column in PLACEHOLDER.findall(template):
                if is_secret(column):
                    raise ValueError(f"{key}: {{{column}}} is a secret; use another column")
                if key == "prefix" and column != "site":
                    raise ValueError(f"prefix: only {{site}} can stand here; put {{{column}}} in topic")
