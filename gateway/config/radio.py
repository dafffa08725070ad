"""Inputs with a radio at the other end."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from gateway.config.section import Section, Text


class SerialInput(Section, frozen=True, kw_only=True):
    name: Text | None = None
    port: Path
    baud: Annotated[int, Meta(gt=0, le=12_000_000)] = 115200
    dialect: Literal["lines"] = "lines"

    def default_name(self) -> str:
        return self.port.name


class ConcentratorInput(Section, frozen=True, kw_only=True):
    name: Text | None = None

    def default_name(self) -> str:
        return "concentrator"
