"""What sections are made of, and how one is read from TOML."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from gateway.disk import MIB, read_at_most
from gateway.errors import UserError
from gateway.times import parse_duration, parse_limit

Text = Annotated[str, Meta(min_length=1)]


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


class Duration(int):
    """Milliseconds, written as text."""

    @classmethod
    def parse(cls, text: str) -> "Duration":
        return cls(parse_duration(text))


class Section(Struct, frozen=True, kw_only=True):
    pass


def check_limit(key: str, text: str | None) -> None:
    try:
        parse_limit("off" if text is None else text)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def check_one_url(url: str | None, file: Path | None) -> None:
    if (url is None) == (file is None):
        raise ValueError("url: give this or url_file, and not both")
    if file and re.search(r"\w\w:/", str(file)):  # the error for a missing file would quote it
        raise ValueError("url_file: it takes the name of a file; give a URL as url")


def read_secret(text: str | None, file: Path | None) -> str | None:
    if file is None:
        return text
    try:
        return read_at_most(file, MIB).decode("utf-8-sig").strip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise UserError(f"cannot read the secret in {file}: {cause}") from None


S = TypeVar("S", bound=Section)


def _choices(given: object, choices: list[str]) -> str:
    close = difflib.get_close_matches(str(given).lower(), choices, 1)
    return f"did you mean {close[0]}?" if close else f"use one of: {', '.join(choices)}"


class Reader:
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
        if kind is Duration:
            return Duration.parse(value)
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
    return re.sub(r"`(\w+)( \| null)?`", lambda match: names.get(match[1], match[1]), problem).replace(
        "Expected", "expected"
    )
