"""Turns a GSN virtual sensor's csv wrappers into settings for csv inputs, and names what is left behind."""

import csv
import re
from xml.etree import ElementTree

from msgspec import Struct

from gateway.tables.logger.formulas import Formula
from gateway.tables.logger.layout import TIME

_SELECT = re.compile(r"\s*select\s+(.*?)\s+from\s+(\w+)\s*(.*?)[\s;]*", re.IGNORECASE | re.DOTALL)
_ITEM = re.compile(r"(?:\w+\.(?=[a-z_*]))?(.*?)(?:\s+as\s+(\w+))?", re.DOTALL)
_EQUALS = re.compile(r"(\w+)\s*=\s*(?:'([^']*)'|(-?\d+(?:\.\d+)?))")
_CHECKPOINTS = ("check-point-directory", "use-counter-for-check-point")


class Converted(Struct):
    inputs: list[dict[str, object]] = []
    notes: list[str] = []


def convert(xml: bytes, default_name: str) -> Converted:
    root = _parse(xml)
    parents = {child: parent for parent in root.iter() for child in parent}
    name = next((each.get("name") for each in root.iter("virtual-sensor")), None) or default_name
    converted = Converted()
    for address in root.iter("address"):
        if (wrapper := address.get("wrapper", "").strip()).lower() != "csv":
            converted.notes.append(f"not carried over: the wrapper {wrapper!r}, which does not read CSV files")
            continue
        source = parents.get(address, address)
        queries = [each.findtext("query") for each in (source, parents.get(source)) if each is not None]
        own_name = f"{name}-{len(converted.inputs) + 1}" if converted.inputs else name
        settings = {"name": own_name, "device": name} | _settings(address, root, converted.notes)
        for query in filter(None, queries):
            _apply_query(query, settings, converted.notes)
        if TIME not in _names(settings) and "time_formula" not in settings:
            converted.notes.append("not carried over: stamping rows as they arrive; add a timed field or time_formula")
        if source.get("sampling-rate", "1") not in ("1", "1.0"):
            converted.notes.append("not carried over: sampling-rate, which drops rows at random; every row is read")
        converted.inputs.append(settings)
    if not converted.inputs:
        raise ValueError('it has no <address wrapper="csv">')
    for processor in root.iter("class-name"):
        if not (processor.text or "").strip().endswith("BridgeVirtualSensor"):
            converted.notes.append(f"not carried over: the processing class {(processor.text or '').strip()}")
    for tag, what in (("addressing", "the sensor's place; put it in the device table"), ("storage", "storage limits")):
        if any(len(each) or each.attrib for each in root.iter(tag)):
            converted.notes.append(f"not carried over: <{tag}>, {what}")
    return converted


def _parse(xml: bytes) -> ElementTree.Element:
    """A part of a file will do, even one that ends with the closing tag of a part around it."""
    if b"<!ENTITY" in xml:
        raise ValueError("it declares XML entities, which a virtual sensor has no use for")
    try:
        return ElementTree.fromstring(xml.lstrip())
    except (ElementTree.ParseError, LookupError) as error:
        try:
            return ElementTree.fromstring(b"<streams>" + xml.rstrip().removesuffix(b"</streams>") + b"</streams>")
        except ElementTree.ParseError:
            raise ValueError(f"it is not valid XML: {error}") from None


def split_list(text: str) -> list[str]:
    """As GSN writes one. A comma inside a pattern's brackets does not end it."""
    items: list[str] = []
    for piece in next(csv.reader([re.sub(r"\s*[\r\n]\s*", " ", text)], skipinitialspace=True), []):
        if items and items[-1].count("(") > items[-1].count(")"):
            items[-1] += f",{' ' if f'{items[-1]}, ' in text else ''}{piece}"
        else:
            items.append(piece)
    return [item.strip() for item in items]


def _settings(address: ElementTree.Element, root: ElementTree.Element, notes: list[str]) -> dict[str, object]:
    settings: dict[str, object] = {}
    for predicate in address.iter("predicate"):
        key, raw = predicate.get("key", "").strip().lower(), predicate.text or ""
        text = raw.strip()
        if key in ("file", "timezone"):
            settings[key] = text
        elif key in ("fields", "formats", "bad-values"):
            settings[key.replace("-", "_")] = split_list(text.lower() if key == "fields" else text)
        elif key in ("separator", "quote") and len(text or raw) == 1:
            settings[key] = text or raw
        elif key in ("sampling", "skip-first-lines") and text.isdecimal():
            settings[key.replace("-", "_")] = _duration(int(text)) if key == "sampling" else int(text)
        elif key in _CHECKPOINTS:
            notes.append(f"not needed: {key}, since checkpoints are kept in the database with the rows")
        else:
            notes.append(f"not carried over: {key} = {raw!r}")
    if missing := [key for key in ("file", "fields", "formats") if not settings.get(key)]:
        raise ValueError(f"a csv wrapper lacks the predicate {missing[0]}")
    fields, formats = _names(settings), _names(settings, "formats")
    while fields and formats and not fields[-1].strip(".") and not formats[-1].strip("."):
        del fields[-1], formats[-1]
        notes.append("not carried over: the columns that '....' stands for; add them to fields and formats")
    if len(fields) != len(formats):
        raise ValueError(f"a csv wrapper has {len(fields)} fields and {len(formats)} formats")
    units = {each.get("name", "").lower(): each.get("unit") for each in root.iter("field") if each.get("unit")}
    return settings | {"units": units}


def _names(settings: dict[str, object], key: str = "fields") -> list[str]:
    names = settings[key]
    assert isinstance(names, list)
    return names


def _duration(millis: int) -> str:
    return f"{millis // 1000}s" if millis and not millis % 1000 else f"{max(millis, 1)}ms"


def _apply_query(query: str, settings: dict[str, object], notes: list[str]) -> None:
    """Of SQL, what can be kept is a choice of columns, new names for them, a formula for the time, and `a = 1`."""
    if not (match := _SELECT.fullmatch(query)):
        notes.append(f"not carried over: the query {' '.join(query.split())!r}")
        return
    fields, formats = _names(settings), _names(settings, "formats")
    only = settings.setdefault("only", {})
    assert isinstance(only, dict)
    if clause := " ".join(match[3].split()):
        tests = [_EQUALS.fullmatch(each) for each in re.split(r"(?i) and ", re.sub(r"(?i)^where ", "", clause))]
        if all(test and test[1].lower() in fields for test in tests):
            only |= {test[1].lower(): test[3] or test[2] for test in tests if test}
        else:
            notes.append(f"not carried over: {clause!r} in a query")
    kept = {TIME: TIME} | {name: name for name in only}
    for item in split_list(match[1].lower()):
        expression, alias = _ITEM.fullmatch(item).groups()  # type: ignore[union-attr]
        if expression == "*":
            kept = {name: name for name in fields} | kept
        elif expression in (*fields, TIME) and (alias != TIME or expression == TIME):
            kept.setdefault(expression, alias or expression)
        elif alias == TIME and _formula_names(expression, fields):
            settings["time_formula"] = expression
        else:
            notes.append(f"not carried over: {item!r} in a query; the columns that it uses are kept as they are")
            kept = {name: name for name in re.findall(r"\w+", expression)} | kept
    if "time_formula" in settings:
        kept |= {name: name for name in _formula_names(str(settings["time_formula"]), fields)}
    formats[:] = [format_ if name in kept else "skip" for name, format_ in zip(fields, formats, strict=True)]
    fields[:] = [kept.get(name, name) for name in fields]


def _formula_names(expression: str, fields: list[str]) -> list[str]:
    try:
        names = Formula(expression).names
    except ValueError:
        return []
    return names if set(names) <= set(fields) else []
