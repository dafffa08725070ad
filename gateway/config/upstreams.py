"""Upstreams other than brokers."""

from pathlib import Path
from typing import Annotated, Self

from msgspec import Meta, structs

from gateway.config.section import Section, Text, check_one_url, read_secret
from gateway.config.server import Server
from gateway.errors import UserError
from gateway.model import is_secret


class FileUpstream(Section, frozen=True, kw_only=True):
    name: Text = "file"
    path: Path


class _HttpServer(Server, frozen=True, kw_only=True):
    PORTS = {"http": 80, "https": 443}

    url: str = ""
    url_file: Path | None = None
    token: str | None = None
    token_file: Path | None = None
    batch: Annotated[int, Meta(ge=1, le=1000)] = 1000

    def __post_init__(self) -> None:
        check_one_url(self.url or None, self.url_file)
        if self.url_file:
            return  # `with_url` checks the rest
        super().__post_init__()
        if self.token is not None and self.token_file:
            raise ValueError("token: give this or token_file, not both")
        if (self.token or self.token_file) and self.user:
            raise ValueError("token: give this or a username, not both")

    def with_url(self) -> Self:
        """These settings, with what `url_file` holds now as their `url`."""
        if not self.url_file:
            return self
        try:
            url = (read_secret(None, self.url_file) or "").strip()
            keys = structs.asdict(self)
            keys.update(url=url or "none", url_file=None)
            return type(self)(**keys)
        except ValueError as error:
            raise UserError(str(error).replace("url:", "url_file:", 1)) from None


class HttpUpstream(_HttpServer, frozen=True, kw_only=True):
    name: Text = "http"
    token_header: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]+\Z")] | None = None


class InfluxUpstream(_HttpServer, frozen=True, kw_only=True):
    name: Text = "influx"
    database: Text | None = None
    bucket: Text | None = None
    org: Text | None = None
    tags: tuple[Text, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.database and self.bucket:
            raise ValueError("database: this is for InfluxDB 1, and bucket for InfluxDB 2; give one")
        for column in self.tags:
            if is_secret(column) or not column.isidentifier() or column in ("time", "value", "sensor"):
                raise ValueError(f"tags: {column!r} cannot be one; name a device column that is no secret")
