"""[devices]."""

from pathlib import Path
from typing import Literal

from gateway.config.section import Section, check_limit


class Devices(Section, frozen=True, kw_only=True):
    file: Path | None = None
    offline_after: str = "65min"
    offline_message: str | None = None
    partnumber: str | None = None
    link_readings: tuple[Literal["rssi", "snr", "f_counter"], ...] = ("rssi", "snr")

    def __post_init__(self) -> None:
        check_limit("offline_after", self.offline_after)
