"""What a command works on: the config and the store, each opened when first asked for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.clock import Clock
from gateway.errors import StorageError, UserError

if TYPE_CHECKING:
    from gateway.config import Config
    from gateway.model import Device
    from gateway.store import Store

LOCAL_CONFIG, SYSTEM_CONFIG = Path("rimegate.toml"), Path("/etc/rimegate/rimegate.toml")


class Session:
    def __init__(self, given_path: Path | None, resources: ExitStack) -> None:
        self.given_path, self.clock, self._resources = given_path, Clock(), resources

    @cached_property
    def config(self) -> Config:
        from gateway import config

        is_installed = not LOCAL_CONFIG.exists() and SYSTEM_CONFIG.parent.exists()
        return config.load(self.given_path or (SYSTEM_CONFIG if is_installed else LOCAL_CONFIG))

    @cached_property
    def store(self) -> Store:
        return self.open_store(self.config)

    def open_store(self, config: Config, **options: bool) -> Store:
        from gateway import logs, site

        if options.get("as_daemon"):
            logs.configure()
            self._resources.enter_context(self._telling_people(config))
        store = self._resources.enter_context(site.open_store(config, self.clock, **options))
        self._resources.enter_context(store.database.errors_in_words())
        return store

    @contextmanager
    def _telling_people(self, config: Config) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            from gateway.notify.last_words import tell

            if isinstance(error, StorageError):
                tell(config, str(error), self.clock.now())
            elif not isinstance(error, UserError):
                # Only its type, since the text of an unforeseen error could hold a secret.
                tell(config, f"it failed with {type(error).__name__}; see its log", self.clock.now())
            raise

    def device(self, name_or_id: str | None) -> Device | None:
        return None if name_or_id is None else self.store.devices.find(name_or_id)

    def present_device(self, name_or_id: str) -> Device:
        if (device := self.store.devices.find(name_or_id)).removed:
            raise UserError(f"{device.name} was removed; import its row to bring it back")
        return device

    def time(self, text: str | None, option: str) -> int | None:
        from gateway.times import parse_time

        try:
            return None if text is None else parse_time(text, self.config.timezone, self.clock.now())
        except ValueError as error:
            raise UserError(f"{option}: {error}") from None


pass_session = click.make_pass_decorator(Session)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def payload_of(words: tuple[str, ...]) -> bytes:
    from gateway.model import bare_hex

    with suppress(ValueError):
        if payload := bytes.fromhex("".join(map(bare_hex, words))):
            return payload
    raise UserError("the payload is not hex: it needs pairs of the digits 0-9 and A-F")
