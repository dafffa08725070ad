"""What the lines above the rows say: each column's name and unit, and the zone of the times."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise

from msgspec import structs

from gateway.config.csv import Zone
from gateway.tables.logger.layout import TIME, Field, Layout
from gateway.tables.logger.numbers import NARROW, is_number
from gateway.tables.logger.patterns import ZONE_HOURS

_UNIT = re.compile(
    r"[°º˚%‰\u2103\u2109].{0,8}|\S{1,6}/\S{1,6}(?<![a-z]{4})|\S{1,5}[²³]|[µ\u03bc]\S{1,3}|[Dd]eg(rees)?[ _]?[CF]?"
    r"|[CFKVAW]|m[VAWSLl]|k[VWg]|[kM]?Wh|[chkm]?m|in|ft|[hkM]?Pa|m?bar|mb|psi( ?[ag])?|PSI|inHg|mmHg|[cm]?m ?H2O"
    r"|pp[mbt]|psu|PSU|[FN][NT]U|RFU|lx|[Ll]ux|[kM]?Hz|dB[mA]?|mph|kph|kts?|knots|rpm|[Vv]olts?|[Oo]hms?|RH ?%"
    r"|[Pp]ercent|Celsius|Fahrenheit"
)
_UNIT_IN_BRACKETS = re.compile(rf"(?i){_UNIT.pattern}|.*[°º%/].*|[a-z]|min|sec|ms|rh|ph|m3|counts?|o[cf]|\S+ \S+-[123]")
_BRACKETS = re.compile(r"\[([^][]*)\]|\(((?:[^()]|\([^()]*\))*)\)")
_SERIAL = re.compile(r"\s*[([][^()[\]]*(?:S/N|\bSN\b|serial|\d{6})[^()[\]]*[)\]]|[ ,]+(?:S/N|SN)\b[:# ]*\w+", re.I)
_TIME_WORDS = (
    "date|time|stamp|datetime|timestamp|ts|dt|timed|when|epoch|unix|unixtime|created_at|datum|zeit|uhrzeit|zeitstempel"
    "|yyyymmdd[hms]*|zeitpunkt|heure|horodatage|fecha|hora|tijd|tid|dato|czas|时间|日期|時間|日時|時刻"
)
_TIME_NAME = re.compile(rf"(?:^|_)(?:{_TIME_WORDS})(?:_|$)")
_STATED_OFFSET = re.compile(
    r"(?:UTC|GMT|Utc|(?<![A-Za-z])(?:utc|gmt)|(?=[+-]\d\d:\d\d))(?![A-Za-z])"
    r"(?: ?([+-]) ?(\d\d?)(?:[:.]?(\d\d?))?)?"
)
_ALL_TIMES = re.compile(r"(?i)\W*(?:all )?(?:times|timestamps)(?: are)?(?: in)? ((?:UTC|GMT)[-+:\d ]*)\W*")
_UNIT_OR_LABEL = {"A": "curr", "C": "te?mp", "F": "te?mp", "K": "te?mp", "W": "power", "in": "rain"}
"""As in "Temp A" and "Temp in": these are units only after a comma or their own quantity."""
_ZONE_LINE = re.compile(r"\W*((?:\w+ )?time[ _]?zone|zeitzone|tz|(?:utc|gmt)[ _]offset|zone)\b[\s:=]+(.+)", re.I)
_BARE_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-]?) ?(\d\d?)(?:[:.,]?(\d\d?))? ?(?:h|hours?)?", re.IGNORECASE)
_START = re.compile("(?i)start|begin|from|von")
_MOST_HEADER_ROWS = 12


def snake(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text.lower()).strip("_")


def tidy(cells: Sequence[str]) -> list[str]:
    return [" ".join(cell.strip("\ufeff\u200b").translate(NARROW).split()) for cell in cells]


def is_time_name(cell: str) -> bool:
    return bool(_TIME_NAME.search(snake(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cell)))) and not cell.endswith(":")


def is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell) or _BRACKETS.fullmatch(cell))


def name_and_unit(header: str) -> tuple[str, str | None]:
    text = _SERIAL.sub("", header[:200]).strip()
    for match in reversed(list(_BRACKETS.finditer(text))):
        inside = (match[1] or match[2] or "").strip()
        is_one = match[1] and not inside.isdecimal()
        if (is_one or _UNIT_IN_BRACKETS.fullmatch(inside)) and (
            name := snake(f"{text[: match.start()]} {text[match.end() :]}")
        ):
            return name, inside
    for gap in re.finditer(r"(?<=\S)(?:,? +|,| ?/ (?=\S)|(?=[°\u2103\u2109%]))", text):
        before, after = text[: gap.start()], text[gap.end() :].removeprefix("/ ")
        is_label = after in _UNIT_OR_LABEL and not re.search(f"(?i),|{_UNIT_OR_LABEL[after]}", text)
        if _UNIT.fullmatch(after) and not is_label and (name := snake(before).removesuffix("_in")):
            return name, after
    unit, _, rest = text.partition(" ")
    if re.search("^[°%]|[²³]", unit) and _UNIT.fullmatch(unit):
        return snake(rest or unit), unit
    return snake(text), None


def named_fields(header: Sequence[str], units: Sequence[str | None]) -> list[Field]:
    """Columns that would share a name are told apart by their units, or else by number."""
    parts = [name_and_unit(cell) for cell in header]
    parts = [(name or f"column_{at + 1}", unit or units[at]) for at, (name, unit) in enumerate(parts)]
    units_of: dict[str, set[str | None]] = {}
    for name, unit in parts:
        units_of.setdefault(name, set()).add(unit)
    fields, seen = [], Counter([TIME])
    for name, unit in parts:
        if len(units_of[name]) > 1:
            name = snake(f"{name} {unit or ''}")
        while seen[name]:
            seen[name] += 1
            name = f"{name}_{seen[name]}"
        seen[name] += 1
        fields.append(Field(name, "mixed", unit=unit))
    return fields


def is_header(cells: Sequence[str]) -> bool:
    """One that names a time."""
    is_worded = sum(map(bool, cells)) > 1 and not any(re.match(r"\d+[-/.:]\d", cell) for cell in cells)
    return is_worded and any(map(is_time_name, cells))


def share_names(one: Sequence[str], other: Sequence[str]) -> bool:
    return any(cell and not is_time_name(cell) for cell in {*one} & {*other})


def rearranged(layout: Layout, header: list[str], *, is_apart: bool) -> Layout | None:
    """The layout under a later header, if these cells are one. Set apart, it may head a table of other things."""
    starts = [at for at in layout.time_columns() if is_apart and at < len(header) and _START.fullmatch(header[at])]
    if not layout.header or not any(header) or not (header == layout.header or is_header(header) or starts):
        return None
    old: dict[str, list[Field]] = {}
    for cell, field in zip(layout.header, layout.fields, strict=True):
        old.setdefault(cell, []).append(field)
    fresh = named_fields(header, [None] * len(header))
    fields = [old[cell].pop(0) if old.get(cell) else field for cell, field in zip(header, fresh, strict=True)]
    unplaced = [field for left in old.values() for field in left if field.name == TIME]
    renamed = [at for at, cell in enumerate(header) if (is_time_name(cell) or at in starts) and cell not in old]
    if unplaced and (len(renamed) < len(unplaced) or not (is_apart or share_names(header, layout.header))):
        return None
    for at, field in zip(renamed, unplaced, strict=False):
        fields[at] = field
    zone = stated_zone([header[at] for at in renamed[: len(unplaced)]]) or layout.zone
    return structs.replace(layout, fields=fields, header=header, zone=zone)


def find_names(above: Sequence[list[str]], time_column: int, values: Sequence[int]) -> int | None:
    """Which of the rows above the data names its columns: the nearest that does, and best one that names the time."""

    def cells(at: int) -> list[str]:
        return [above[at][column] for column in values if column < len(above[at]) and above[at][column]]

    def names_time(at: int) -> bool:
        return any(map(is_time_name, above[at][max(0, time_column - 1) : time_column + 1]))

    near = [at for at in reversed(range(len(above))) if any(above[at])][:_MOST_HEADER_ROWS]
    worded = [at for at in near if 2 * sum(not is_number(cell) for cell in cells(at)) >= max(1, len(values))]
    worded = [at for at in worded if not next(filter(None, above[at])).endswith(":")]
    naming = [at for at in worded if not all(map(is_unit, cells(at)))]
    distinct = [at for at in naming if 2 * len(set(cells(at))) > len(cells(at))]
    distinct.sort(key=lambda at: 4 * sum(map(is_unit, cells(at))) >= len(cells(at)))
    timed = [at for at in near if names_time(at) and cells(at)]
    timed.sort(key=lambda at: "TS" in above[at] or any(map(is_unit, cells(at))))  # rows of units come last
    choices = [at for at in timed if at in naming] or [at for at in worded[:1] if at in timed] or distinct or timed
    return next(iter(choices or worded), None)


def whole_names(header: list[str], upper: list[str], time_columns: Iterable[int]) -> list[str]:
    """Names that repeat may begin on the line above, which is then blank over the time."""
    names = [cell for cell in header if cell]
    upper = (upper + [""] * len(header))[: len(header)]
    if len(set(names)) == len(names) or any(upper[at] for at in time_columns) or any(map(is_number, upper)):
        return header
    return [f"{top} {cell}".strip() for top, cell in zip(upper, header, strict=True)]


def find_units(above: Sequence[list[str]], names_at: int, values: Sequence[int]) -> list[str | None]:
    """From a row under the names, or else from lines such as "Level", "Unit: cm" above them."""
    names = above[names_at]
    below = [(cells + [""] * len(names))[: len(names)] for cells in above[names_at + 1 :] if any(cells)]
    for number, cells in enumerate(below):
        beside = [cell for at, cell in enumerate(cells) if at not in values]
        if any(is_unit(cells[at]) for at in values if at < len(cells)) or (
            any(re.fullmatch(r"(?i)#?units?:?|ts|[ymd]{2,4}[-/.].*", cell) for cell in beside) and not number
        ):
            return [(cell[1:-1] if _BRACKETS.fullmatch(cell) else cell) or None for cell in cells]
    preamble = "\n".join(" ".join(filter(None, cells)) for cells in above[:names_at])
    return [_unit_in(preamble, name) if name else None for name in names]


def _unit_in(preamble: str, name: str) -> str | None:
    match = re.search(rf"(?im)^{re.escape(name)}(?:(\s+units?)\s*[:=]?| ?[:=]) *(\S+)$", preamble)
    return match[2] if match and (match[1] or _UNIT.fullmatch(match[2])) else None


def stated_zone(time_headers: Sequence[str], above: Sequence[list[str]] = ()) -> str | None:
    for cell in time_headers:
        if match := _STATED_OFFSET.search(cell):
            return _offset_text(*match.groups())
        if zone := next(filter(None, map(_named_zone, re.findall(r"[\w/]+", cell))), None):
            return zone
    lines = [" ".join(filter(None, cells)) for cells in above]
    for keys, values in pairwise(above):  # settings as a table of one row
        lines += [f"{key} {value}" for key, value in zip(keys, values, strict=False) if "/" in value]
    for line in lines:
        if match := _ALL_TIMES.fullmatch(line[:200]):
            return stated_zone([match[1]])
        if match := _ZONE_LINE.fullmatch(line[:200]):
            value = match[2].strip("() ")
            is_place = match[1].lower() == "zone" and value.isdecimal()  # as in a warehouse
            if (offset := _BARE_OFFSET.fullmatch(value)) and not is_place:
                return _offset_text(*offset.groups())
            if zone := _named_zone(value):
                return zone
    return None


def _named_zone(name: str) -> str | None:
    if name in ZONE_HOURS:
        return f"{ZONE_HOURS[name]:+03}:00"
    with suppress(KeyError, ValueError, OSError):
        if "/" in name or name in ("UTC", "GMT"):
            return Zone(name).text
    return None


def _offset_text(sign: str | None, hours: str | None, minutes: str | None) -> str | None:
    minutes = {"5": "30", "50": "30", "75": "45", "0": "00"}.get(minutes or "0", minutes)  # as in 5.5 and 5.75
    is_real = int(hours or 0) <= 14 and minutes in ("00", "30", "45")
    return f"{sign or '+'}{int(hours or 0):02}:{minutes}" if is_real else None
