"""The config file's shape. Whether its brokers, ports and files can be used is for `parts` to find out."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, Struct

from gateway.errors import UserError
from gateway.model import is_secret
from gateway.times import parse_limit

Text = Annotated[str, Meta(min_length=1)]
PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Address:
    """Where a server listens: HOST:PORT."""

    def __init__(self, text: str) -> None:
        host, _, port = text.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise ValueError('write HOST:PORT, such as "127.0.0.1:8080"')
        self.host, self.port = host.strip("[]"), int(port)

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Section(Struct, frozen=True, kw_only=True):
    pass


def read_secret(text: str | None, file: Path | None) -> str | None:
    if file is None:
        return text
    try:
        return file.read_text("utf-8-sig").strip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise UserError(f"cannot read the secret in {file}: {cause}") from None


class Devices(Section, frozen=True, kw_only=True):
    file: Path | None = None
    offline_after: str = "65min"
    offline_message: str | None = None
    partnumber: str | None = None
    link_readings: tuple[Literal["rssi", "snr", "f_counter"], ...] = ("rssi", "snr")

    def __post_init__(self) -> None:
        try:
            parse_limit(self.offline_after)
        except ValueError as error:
            raise ValueError(f"offline_after: {error}") from None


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


class SerialInput(Section, frozen=True, kw_only=True):
    name: Text | None = None
    port: Path
    baud: Annotated[int, Meta(gt=0, le=12_000_000)] = 115200
    dialect: Literal["lines"] = "lines"

    def default_name(self) -> str:
        return self.port.name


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


class FileUpstream(Section, frozen=True, kw_only=True):
    name: Text = "file"
    path: Path


class Web(Section, frozen=True, kw_only=True):
    listen: Address = msgspec.field(default_factory=lambda: Address("127.0.0.1:8080"))


InputSettings = MqttInput | SerialInput
UpstreamSettings = MqttUpstream | FileUpstream
INPUT_TYPES: dict[str, type[InputSettings]] = {"mqtt": MqttInput, "serial": SerialInput}
UPSTREAM_TYPES: dict[str, type[UpstreamSettings]] = {"mqtt": MqttUpstream, "file": FileUpstream}


class _TopLevel(Section, frozen=True, kw_only=True):
    site: Text | None = None
    database: Path | None = None
    timezone: ZoneInfo | None = None
    devices: dict[str, Any] = {}
    input: list[dict[str, Any]] = []
    upstream: list[dict[str, Any]] = []
    web: dict[str, Any] | None = None


class Config(Struct, frozen=True):
    path: Path
    site: str | None
    database: Path
    timezone: ZoneInfo | None  # None is the host's
    devices: Devices
    inputs: dict[str, InputSettings]
    upstreams: dict[str, UpstreamSettings]
    web: Web | None


def load(path: Path) -> Config:
    path = path.absolute()
    try:
        return _read(tomllib.loads(path.read_text("utf-8-sig")), path)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; `rimegate init` writes a config") from None
    except UnicodeError:
        raise UserError(f"{path}: save it as UTF-8, which TOML requires") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f'{path}: not valid TOML: {error}. Text goes in straight quotes: key = "x"') from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: {error}") from None


def _read(document: dict[str, Any], path: Path) -> Config:
    reader = _Reader(path.parent)
    top = reader.section(_TopLevel, document, "")
    inputs: dict[str, InputSettings] = {}
    for number, source in enumerate(reader.typed(INPUT_TYPES, top.input, "input"), 1):
        name = source.name or source.default_name()
        _add(inputs, f"{name}#{number}" if name in inputs and not source.name else name, source, "input")
    upstreams: dict[str, UpstreamSettings] = {}
    for upstream in reader.typed(UPSTREAM_TYPES, top.upstream, "upstream"):
        _add(upstreams, upstream.name, upstream, "upstream")
    return Config(
        path=path,
        site=top.site,
        database=top.database or path.with_name("rimegate.db"),
        timezone=top.timezone,
        devices=reader.section(Devices, top.devices, "[devices] "),
        inputs=inputs,
        upstreams=upstreams,
        web=None if top.web is None else reader.section(Web, top.web, "[web] "),
    )


S = TypeVar("S", bound=Section)


def _add(sections: dict[str, S], name: str, section: S, heading: str) -> None:
    if name in sections:
        raise ValueError(f"[[{heading}]] name: two are called {name!r}; give each a name of its own")
    sections[name] = section


def _choices(given: object, choices: list[str]) -> str:
    close = difflib.get_close_matches(str(given).lower(), choices, 1)
    return f"did you mean {close[0]}?" if close else f"use one of: {', '.join(choices)}"


class _Reader:
    """Turns TOML tables into sections, with errors that name the key and the fix."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def typed(self, types: Mapping[str, type[S]], tables: list[dict[str, Any]], heading: str) -> list[S]:
        sections = []
        for number, table in enumerate(tables, 1):
            where, kind = f"[[{heading}]] number {number}, ", str(table.pop("type", "")).lower()
            if kind not in types:
                problem = f"{kind!r} is unknown" if kind else "missing"
                raise ValueError(f"{where}type: {problem}; {_choices(kind, list(types))}")
            sections.append(self.section(types[kind], table, where))
        return sections

    def section(self, shape: type[S], table: dict[str, Any], where: str) -> S:
        fields = {field.encode_name: field for field in msgspec.structs.fields(shape)}
        for key in table:
            if key not in fields:
                raise ValueError(f"{where}{key}: unknown key; {_choices(key, list(fields))}")
        for key, field in fields.items():
            if field.required and key not in table:
                raise ValueError(f"{where}{key}: missing; add it")
        try:
            return msgspec.convert(table, shape, dec_hook=self._from_text)
        except msgspec.ValidationError as error:
            problem, _, at = str(error).partition(" - at `$.")
            if not at:
                raise ValueError(where + problem) from None
            key = re.split(r"\W", at)[0]
            raise ValueError(f"{where}{key}: {_in_plain_words(problem, key, fields[key].type)}") from None

    def _from_text(self, kind: type, value: object) -> object:
        if not isinstance(value, str) or not value or "\0" in value:
            raise ValueError("write it as text, in quotes")
        if kind is Path:
            return Path(value) if value == "-" else self._folder / value
        try:
            return kind(value)
        except (KeyError, OSError):
            raise ValueError(f'no zone is called {value!r}; write one such as "Europe/Berlin"') from None


def _in_plain_words(problem: str, key: str, kind: object) -> str:
    if problem.startswith("Invalid enum value"):
        choices = re.findall(r"'(.*?)'", str(kind))
        return f"{problem.removeprefix('Invalid enum value ')} is unknown; use one of: {', '.join(choices)}"
    if problem == "Expected `array`, got `object`":
        return f"write [[{key}]], with two brackets"
    if re.match(r"Expected `object.*got `array`", problem):
        return f"write [{key}], with one bracket"
    names = {"str": "text in quotes", "int": "a whole number", "array": "a list in [ ]", "object": "a table"}
    return re.sub(r"`(\w+)( \| null)?`", lambda match: names.get(match[1], match[1]), problem).lower()
