"""Inputs with a radio at the other end."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from gateway.config.section import Address, Section, Text

_LORA_BANDS = range(137_000_000, 1_020_000_001)


def hertz(frequency: float) -> int:
    """People write MHz, and data sheets Hz."""
    in_hertz = frequency * 1e6 if frequency < 10_000 else frequency
    if not _LORA_BANDS.start <= in_hertz < _LORA_BANDS.stop:
        raise ValueError(f"{frequency:g} is no LoRa frequency; write it in MHz, such as 868.1")
    return round(in_hertz)


class SerialInput(Section, frozen=True, kw_only=True):
    name: Text | None = None
    port: Path
    baud: Annotated[int, Meta(gt=0, le=12_000_000)] | None = None
    dialect: Literal["lines", "wio-e5", "rak3172", "la66", "rn2483", "reyax"] = "lines"
    frequency: float | None = None
    sf: Annotated[int, Meta(ge=7, le=12)] | None = None

    def __post_init__(self) -> None:
        for key in ("frequency", "sf"):
            if self.dialect == "lines" and getattr(self, key) is not None:
                raise ValueError(f"{key}: only a modem has one; give its dialect")
            if self.dialect != "lines" and getattr(self, key) is None:
                raise ValueError(f"{key}: missing; a modem hears one frequency and one sf, such as 868.1 and 7")
        if self.frequency is not None:
            hertz(self.frequency)

    def default_name(self) -> str:
        return self.port.name


class ConcentratorInput(Section, frozen=True, kw_only=True):
    name: Text | None = None
    listen: Address = field(default_factory=lambda: Address("127.0.0.1:1700"))
    region: Literal["EU868", "US915", "AU915", "AS923", "AS923-2", "AS923-3", "AS923-4"]
    sub_band: Annotated[int, Meta(ge=1, le=8)] | None = None
    channels: Annotated[tuple[float, ...], Meta(max_length=5)] | None = None
    power: Annotated[int, Meta(ge=0, le=30)] | None = None
    backfill: bool = True

    def __post_init__(self) -> None:
        if self.channels is not None and self.region in ("US915", "AU915"):
            raise ValueError(f"channels: those of {self.region} are fixed; choose them with sub_band")
        for channel in self.channels or ():
            hertz(channel)

    def default_name(self) -> str:
        return "concentrator"
