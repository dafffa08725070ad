"""All that is needed to read a file's rows, whether the user gave it or it was worked out."""

import re

from msgspec import Struct

TIME = "timed"
VALUE_KINDS = ("numeric", "mixed", "bigint", "string")
_OTHER_KINDS = ("skip", "unit", "sensor")
_TIMESTAMP = re.compile(r"(timestampl?)\s*\((.+)\)", re.IGNORECASE)


class Field(Struct, frozen=True, omit_defaults=True):
    """One column."""

    name: str
    kind: str
    pattern: str = ""
    unit: str | None = None

    @classmethod
    def parse(cls, name: str, format_: str, unit: str | None = None) -> "Field":
        name, format_ = name.strip().lower(), format_.strip()
        if match := _TIMESTAMP.fullmatch(format_):
            return cls(name, match[1].lower(), match[2].strip()) if name else cls(name, "skip")
        if format_.lower() not in (*VALUE_KINDS, *_OTHER_KINDS):
            choices = ", ".join((*VALUE_KINDS, "timestamp(PATTERN)", "timestampl(PATTERN)", *_OTHER_KINDS))
            raise ValueError(f"{format_!r} is unknown; use one of: {choices}")
        return cls(name, format_.lower() if name else "skip", unit=unit)

    @property
    def format(self) -> str:
        return f"{self.kind}({self.pattern})" if self.pattern else self.kind


class Layout(Struct, frozen=True, kw_only=True, omit_defaults=True):
    fields: list[Field]
    separator: str = ","
    quote: str = '"'
    skip: int = 0
    decimal: str | None = None
    bad_values: list[str] = []
    zone: str | None = None  # as the file states it
    header: list[str] | None = None  # of a layout that was worked out; blank where the file has none
    sources: dict[str, str] = {}  # by field, the only station that a worked-out file has named
    order_is_open: bool = False  # day-first and month-first have agreed so far
    encoding: str = "utf-8"
    newline: str = "\n"

    def time_columns(self) -> list[int]:
        return [at for at, field in enumerate(self.fields) if field.name == TIME]
