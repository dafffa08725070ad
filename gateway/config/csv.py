"""The csv input."""

import re
from datetime import timedelta, timezone, tzinfo
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta

from gateway.config.section import Duration, Section, Text
from gateway.times import SECOND

_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", re.IGNORECASE)
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Zone:
    """A zone's name, or the fixed offset of a logger that ignores summer time."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.info: tzinfo
        if match := _OFFSET.fullmatch(text):
            offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
            self.info = timezone(-offset if match[1] == "-" else offset)
        else:
            self.info = ZoneInfo("UTC" if text.upper() in ("UTC", "Z") else text)

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other)

    def __repr__(self) -> str:
        return self.text


class CsvInput(Section, frozen=True, kw_only=True):
    name: Text | None = None
    file: Path
    device: Text | None = None
    device_field: Text | None = None
    sampling: Duration = Duration(10 * SECOND)
    fields: tuple[str, ...] = ()
    formats: tuple[str, ...] = ()
    units: dict[str, str] = {}
    only: dict[str, str | int | float] = {}
    timezone: Zone | None = None
    time_format: Text | None = None
    time_formula: Text | None = None
    separator: str | None = None
    quote: str = '"'
    skip_first_lines: Annotated[int, Meta(ge=0)] | None = None
    bad_values: tuple[str | int | float, ...] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Text | None = None

    def __post_init__(self) -> None:
        if self.device and self.device_field:
            raise ValueError("device_field: give either this or device")
        if len(self.fields) != len(self.formats):
            counts = f"there are {len(self.fields)} fields and {len(self.formats)} formats"
            raise ValueError(f"formats: {counts}; give one for each field, or leave both out")
        if self.fields and self.time_format:
            raise ValueError("time_format: with fields, the pattern goes in formats, as timestamp(PATTERN)")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in f"\r\n{self.quote}"):
            raise ValueError('separator: write one character other than the quote, or "tab" or "space"')
        if len(self.quote) > 1 or self.quote.isspace():
            raise ValueError('quote: write one character, or "" for none')
        if self.sampling <= 0:
            raise ValueError('sampling: write a time above zero, such as "10s"')
        try:
            "\n".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise ValueError(f'encoding: {self.encoding!r} is unknown; write one such as "cp1250"') from None

    @property
    def delimiter(self) -> str | None:
        return self.separator and _SEPARATOR_NAMES.get(self.separator.lower(), self.separator)

    def default_name(self) -> str:
        return self.file.name
