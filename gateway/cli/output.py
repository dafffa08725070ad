"""Tables for people, and JSON and CSV for programs. Users' text stays text in each."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import tzinfo
from typing import Any

import click

from gateway.times import local_text, parse_iso

_TIME_KEYS = {"time", "opened", "closed", "first_heard", "last_heard", "since", "until"}
_WIDEST_CELL = 160


def print_json(value: object) -> None:
    import orjson

    click.echo(orjson.dumps(value, option=orjson.OPT_INDENT_2))


def print_list(
    items: Iterable[Mapping[str, Any]], keys: Sequence[str], zone: tzinfo | None, *, as_json: bool, empty: str
) -> None:
    if as_json:
        _print_json_array(items)
    elif rows := [[shown(key, item.get(key), zone) for key in keys] for item in items]:
        print_table(rows, keys)
    else:
        click.echo(empty)


def _print_json_array(items: Iterable[Mapping[str, Any]]) -> None:
    import orjson

    opening = b"[\n"
    for item in items:
        sys.stdout.buffer.write(opening + orjson.dumps(item))
        opening = b",\n"
    click.echo("[]" if opening == b"[\n" else "\n]")


def print_table(rows: Iterable[Sequence[str]], headers: Sequence[str] = ()) -> None:
    from tabulate import tabulate

    click.echo(tabulate(rows, headers, tablefmt="simple" if headers else "plain", disable_numparse=True))


def shown(key: str, value: object, zone: tzinfo | None) -> str:
    if value is None:
        return ""
    if isinstance(value, dict):
        return summary(value)
    text = ", ".join(value) if isinstance(value, list) else str(value)
    if key in _TIME_KEYS and len(text) == 24 and text[10] + text[-1] == "TZ":
        return local_text(parse_iso(text), zone)
    text = text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 1] + "…"
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)


def summary(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count) or "none"
