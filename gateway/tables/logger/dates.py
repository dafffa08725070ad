"""Works out which columns hold the time, and by what patterns."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product

from gateway.tables.logger.columns import time_format_of
from gateway.tables.logger.headers import is_time_name, name_and_unit, snake, stated_zone
from gateway.tables.logger.layout import TIME, Field
from gateway.tables.logger.numbers import is_number
from gateway.tables.logger.patterns import HALF_DAY, MONTHS, OFFSET, Pattern
from gateway.times import END_OF_TIME

TimeFields = dict[int, Field]
"""The fields of a time, by column. One whose order is open has `_FIRST`, `_SECOND` and `_THIRD` in its pattern."""

_FIRST, _SECOND, _THIRD = "\x01", "\x02", "\x03"
ORDERS = {"dMy": "day first", "Mdy": "month first", "yMd": "year first"}
_NOUGHTS = str.maketrans("123456789", "000000000")
_CLOCK = re.compile(
    rf"(?<![0:])00?:00?(?::00?(?:[.,]0+|:000)?)?(?P<half> ?{HALF_DAY}(?![a-z]))?(?P<zone> ?(?:{OFFSET})(?![a-z0/.-]))?",
    re.IGNORECASE,
)
_WEEKDAY = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.IGNORECASE)
_PACKED = re.compile(r"00000000(?:([T _-]?)(0000|000000)(Z?))?")
_CLOCK_NAME = r"(local_|utc_)?(time|uhrzeit|zeit|heure)(?!_of_m)(_\w+)?"
_PARTS = {
    "y": "year|yr|yyyy|yy|jahr|year_rtm",
    "M": "month|mon|mo|monat",
    "d": "day|dd|dy|tag",
    "D": "doy|jday|julian_day|day_of_year|yday|day_rtm",
    "H": "hour|hr|hh|stunde|hora|heure",
    "m": "minute|min|mn",
    "s": "second|sec|ss|sekunde",
    "HHmm": "hhmm|hour_minute|hour_minute_rtm",
}
_COUNT_RANGES = {"excel": (25_000, 80_000), "unix_s": (3e8, 3e9), "unix_ms": (3e11, 3e12)}  # to 2065: no other epoch
_COUNT_RANGES |= {"unix_us": (3e14, 3e15), "unix_ns": (3e17, 3e18)}
_DAY_AND_HOUR = r"(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-4])"


def date_pattern(cell: str) -> str | None:
    """The pattern of a cell that is plainly a date, with or without a time of day."""
    return _date_pattern(" ".join(cell.translate(_NOUGHTS).split())) if 6 <= len(cell) <= 60 else None


@lru_cache(maxsize=2048)
def _date_pattern(shape: str) -> str | None:
    if packed := _PACKED.fullmatch(shape):
        return _packed_pattern(packed) if packed[1] else None
    if dashed := re.fullmatch(r"(0+([-/.])00?\2(?:0+))([ _T-])00?([-.h])00(\4(?:00))?", shape):
        day = _date_pattern(dashed[1])
        hours = _literal(dashed[4]).join(["HH", "mm", "ss"][: 3 if dashed[5] else 2])
        return day and f"{day}{_literal(dashed[3])}{hours}"
    clock = _CLOCK.search(shape)
    rest = f"{shape[: clock.start()]}\0{shape[clock.end() :]}" if clock else shape
    tokens = re.findall(r"0+|[^\W\d_]+|.", rest)
    numbers = [token for token in tokens if token[0] == "0"]
    has_month = any(token.lower() in MONTHS for token in tokens)
    lengths = "".join(str(min(len(number), 9)) for number in numbers)
    if has_month:
        letters = {"42": "yyyy dd", "41": "yyyy dd", "14": "dd yyyy", "24": "dd yyyy", "12": "dd yy", "22": "dd yy"}
        roles = letters.get(lengths, "").split()
    elif not re.search(r"0([-/.]) ?0+\1 ?0|0年", rest) and not (clock and re.search("0 0+ 0", rest)):
        return None
    elif re.fullmatch("4[12][12]", lengths):
        roles = ["yyyy", "MM", "dd"]
    else:
        roles = [_FIRST, _SECOND, _THIRD * (len(numbers[2]) // 2)] if re.fullmatch("[12][12][24]", lengths) else []
    if not roles:
        return None
    pieces = []
    for token in tokens:
        if token[0] == "0":
            pieces.append(roles.pop(0))
        elif clock and token == "\0":
            pieces.append(_clock_pattern(clock))
        elif token.lower() in MONTHS or _WEEKDAY.fullmatch(token):
            pieces.append("MMM" if token.lower() in MONTHS else "EEE")
        elif token in ("T", "at", "Uhr", "年", "月", "日", *" -/.,_"):
            pieces.append(_literal(token))
        else:
            return None
    return "".join(pieces)


def _literal(text: str) -> str:
    return f"'{text}'" if text.isalpha() else text


def _packed_pattern(packed: re.Match[str]) -> str:
    clock = _literal(packed[1]) + "HHmmss"[: len(packed[2])] + packed[3] if packed[2] else ""
    return f"yyyyMMdd{clock}"


def _clock_pattern(clock: re.Match[str]) -> str:
    """Seconds come and go, as spreadsheets drop them."""
    zone = " Z" if (clock["zone"] or "").startswith(" ") else "Z" if clock["zone"] else ""
    return f"{'hh' if clock['half'] else 'HH'}:mm[:ss[.S]]{' a' if clock['half'] else ''}{zone}"


def _clock_alone(cell: str) -> str | None:
    clock = _CLOCK.fullmatch(" ".join(cell.translate(_NOUGHTS).split()))
    return _clock_pattern(clock) if clock else None


def _usual(patterns: Sequence[str | None]) -> str | None:
    """What most cells of a column have. Where some are bare dates, those are midnight."""
    counts = Counter(filter(None, patterns))
    if 2 * counts.total() <= len(patterns):
        return None
    usual = max(counts, key=lambda pattern: ("mm" in pattern and 10 * counts[pattern] > len(patterns), counts[pattern]))
    bare = next((each for each in counts if each != usual and usual.startswith(f"{each} ")), None)
    return f"{bare}[{usual.removeprefix(bare)}]" if bare else usual


def _stamp(pattern: str, kind: str = "timestamp") -> Field:
    return Field(TIME, kind, pattern)


def find_time(header: Sequence[str], columns: Sequence[Sequence[str]]) -> TimeFields | None:
    """Of several times, the best is one that tells the time of day, then one that states its zone."""
    found = [
        _completed(
            {at: _stamp(pattern, "timestampl" if pattern.isalpha() and "y" in pattern else "timestamp")},
            header,
            columns,
        )
        for at, cells in enumerate(columns)
        if (pattern := _usual([date_pattern(cell) for cell in cells]) or _numeric_pattern(header[at], cells))
    ]
    if len(found) > 1:  # 10.30.00 under "Time" is no date
        dotted = [at for at, cells in enumerate(columns) if _mostly(r"\d\d?\.\d\d\.\d\d", cells)]
        clocks = {at for at in dotted if re.fullmatch(_CLOCK_NAME, snake(header[at]))}
        found = [fields for fields in found if not clocks & fields.keys()]
    if parts := _from_parts(header, columns):
        found.append(parts)

    def merit(fields: TimeFields) -> tuple[bool, ...]:
        text = " ".join(field.pattern for field in fields.values())
        varies = any(len(set(columns[at])) > 1 for at in fields)
        is_absolute = "Z" in text or "unix" in text or bool(stated_zone([header[at] for at in fields]))
        return varies, bool(re.search("[Hh]|unix|excel", text)), is_absolute, text != "excel"

    return max(found, key=merit, default=None)


def is_another_time(header: str, cells: Sequence[str]) -> bool:
    patterns = [date_pattern(cell) or _clock_alone(cell) for cell in cells]
    return bool(_usual(patterns) or _numeric_pattern(header, cells))


def _numeric_pattern(header: str, cells: Sequence[str]) -> str | None:
    """A number is a time only under a header that says so."""
    if not is_time_name(header) or 2 * len(numbers := [cell for cell in cells if is_number(cell)]) <= len(cells):
        return None
    middle = sorted(numbers)[len(numbers) // 2]
    if (packed := _PACKED.fullmatch(middle.translate(_NOUGHTS))) and middle.startswith(("19", "20")):
        return _packed_pattern(packed)
    if all(re.fullmatch(rf"(19|20)\d\d{_DAY_AND_HOUR}", number) for number in numbers):
        return "yyyyMMddHH"
    if all(re.fullmatch(rf"[23]\d{_DAY_AND_HOUR}([0-5]\d){{1,2}}", number) for number in numbers):
        return None  # as likely yyMMddHHmm as a count of seconds
    if not re.fullmatch(r"[0-9]+([.,][0-9]*)?", middle) or re.search(r"(?i)elapsed|run|up|\bm?s(ec\w*)?\b", header):
        ranges = {kind: span for kind, span in _COUNT_RANGES.items() if kind != "excel" and middle.isdecimal()}
    else:
        ranges = _COUNT_RANGES
    for kind, (low, high) in ranges.items():
        if low < float(middle.replace(",", ".")) < high:
            is_count = kind == "excel" and all(map(str.isdecimal, numbers)) and not re.search("(?i)dat", header)
            return None if is_count else kind
    return None


def _completed(fields: TimeFields, header: Sequence[str], columns: Sequence[Sequence[str]]) -> TimeFields:
    """Adds the columns that hold the rest of a date's time."""
    [(first, field)] = fields.items()
    is_day_number = field.pattern == "excel" and all(map(str.isdecimal, columns[first]))
    if field.pattern in _COUNT_RANGES and not is_day_number:
        return fields
    others = sorted(set(range(len(columns))) - {first}, key=lambda at: (abs(at - first), at < first))
    near = [at for at in others if abs(at - first) == 1 or re.fullmatch(_CLOCK_NAME, snake(header[at]))]
    midnights = {match and match[0] for match in (re.search(" 00?:00(:00)?$", cell) for cell in columns[first])}
    if len(midnights) == 1 and None not in midnights and any(_clock_alone(columns[at][0]) for at in near):
        field = fields[first] = _stamp(f"{field.pattern.partition(' HH')[0]}{midnights.pop()}")  # a spreadsheet's date
    if "mm" not in field.pattern:
        days_repeat = 2 * len(set(columns[first])) <= len(columns[first])
        places = near + [at for at in others if days_repeat and len(set(columns[at])) > 1]
        clocks = ((at, _usual([_clock_alone(cell) for cell in columns[at]])) for at in places)
        if clock := next(({at: _stamp(pattern)} for at, pattern in clocks if pattern), None):
            fields |= clock
        elif packed := next((at for at in others if _is_packed_clock(header[at], columns[at])), None):
            fields[packed] = _stamp("HHmmss" if max(map(len, columns[packed])) > 4 else "HHmm", "timestampl")
        else:
            fields |= _clock_parts(_parts(header))
    clock_at = next((at for at, each in fields.items() if "mm" in each.pattern), None)
    for at in range(max(fields) + 1, len(columns)) if clock_at is not None else ():
        assert clock_at is not None
        cells, clock_pattern = columns[at], fields[clock_at].pattern
        if _mostly(f"(?=..){HALF_DAY}", cells) and "HH" in clock_pattern:
            fields |= {clock_at: _stamp(clock_pattern.replace("HH", "hh")), at: _stamp("a")}
        elif _holds_offsets(header[at], cells):
            if any("Z" in each.pattern for each in fields.values()):
                break
            fields[at] = _stamp("Z")
        elif re.fullmatch(r"ms|msecs?|millisec\w*", snake(header[at])) and _mostly(r"\d{1,3}", cells):
            fields |= {clock_at: _stamp(clock_pattern.replace("[.S]", "")), at: _stamp("SSS", "timestampl")}
        elif re.search("(?i)fract.*sec", header[at]) and _mostly(r"0?([.,]\d+)?", cells):
            fields |= {clock_at: _stamp(clock_pattern.replace("[.S]", "")), at: _stamp("[0][.S]")}
        else:
            break
    return dict(sorted(fields.items()))


def _mostly(pattern: str, cells: Sequence[str]) -> bool:
    return 2 * sum(bool(re.fullmatch(pattern, cell, re.IGNORECASE)) for cell in cells) > len(cells)


def _holds_offsets(header: str, cells: Sequence[str]) -> bool:
    """A small signed number is an offset only under a header that says so."""
    is_named = bool(re.search("(?i)utc|gmt|time ?zone|tz", header))
    return _mostly(OFFSET, cells) and (is_named or _mostly(r"[A-Z].*|[+-]\d\d:\d\d|[+-]0\d[03]0", cells))


def _is_packed_clock(header: str, cells: Sequence[str]) -> bool:
    fits = all(re.fullmatch(r"\d|[0-5]\d|[012]?\d[0-5]\d|[012]?\d([0-5]\d){2}|0+\d*", cell) for cell in cells)
    return is_time_name(header) and fits and max(map(len, cells)) > 2


def _parts(header: Sequence[str]) -> dict[str, int]:
    """Columns that are named for one part of a time. Of two called MM, the first is the month."""
    parts: dict[str, int] = {}
    names = [name_and_unit(cell)[0] for cell in header]
    for at, name in enumerate(names):
        if name == "min" and (parts.get("H") != at - 1 or {*names[at + 1 : at + 2]} & {"max", "avg", "mean"}):
            continue  # a minimum
        letter = next((letter for letter, names in _PARTS.items() if re.fullmatch(names, name)), None)
        if letter := letter or (name == "mm" and ("m" if "H" in parts else "M")) or None:
            parts.setdefault(letter, at)
    return parts


def _clock_parts(parts: dict[str, int]) -> TimeFields:
    if "HHmm" in parts:
        return {parts["HHmm"]: _stamp("HHmm", "timestampl")}
    fields = {}
    for letter in "Hms":
        if letter not in parts:
            break
        fields[parts[letter]] = _stamp(letter)
    return fields


def _from_parts(header: Sequence[str], columns: Sequence[Sequence[str]]) -> TimeFields | None:
    parts = _parts(header)
    if "y" not in parts or not parts.keys() & {"d", "D"}:
        return None
    fields = _completed({parts["y"]: _stamp("yy")}, header, columns)
    if "M" in parts and "d" in parts:
        month = "MMM" if columns[parts["M"]][0].isalpha() else "M"
        return fields | {parts["M"]: _stamp(month), parts["d"]: _stamp("d")}
    return fields | {parts.get("D", parts.get("d", 0)): _stamp("D")}


def by_pattern(pattern: str, columns: Sequence[Sequence[str]]) -> TimeFields | None:
    """The neighbouring columns that the user's pattern reads, when it is cut at spaces to fit them."""
    Pattern(pattern)
    for pieces, first in product(list(_cuts(pattern.split())), range(len(columns))):
        try:
            fields = {first + at: _stamp(piece) for at, piece in enumerate(pieces)}
            times = time_format_of(list(fields.values())).read([columns[at] for at in fields])
        except (ValueError, IndexError):
            continue
        filled = all(any(columns[at]) for at in fields)
        if filled and 2 * sum(time <= END_OF_TIME for time in times) > len(times):
            return fields
    return None


def _cuts(words: list[str]) -> Iterator[list[str]]:
    yield [" ".join(words)]
    for at in range(1, len(words)) if len(words) <= 7 else ():
        yield from ([" ".join(words[:at]), *rest] for rest in _cuts(words[at:]))


def in_each_order(fields: TimeFields) -> dict[str, TimeFields]:
    """By the names in ORDERS. A date whose year comes first or whose month is a word has only one."""
    text = "".join(field.pattern for field in fields.values())
    if _FIRST not in text:
        return {"": fields}
    year = "yy" * text.count(_THIRD)
    choices = {"dMy": ("dd", "MM", year), "Mdy": ("MM", "dd", year)}
    if year == "yy":
        choices["yMd"] = ("yy", "MM", "dd")
    return {
        order: {
            at: _stamp(
                re.sub(f"{_THIRD}+", third, each.pattern).replace(_FIRST, first).replace(_SECOND, second), each.kind
            )
            for at, each in fields.items()
        }
        for order, (first, second, third) in choices.items()
    }


def order_of(pattern: str) -> str:
    return "".join(dict.fromkeys(re.findall("[dMy]", re.sub("'.*?'", "", pattern).replace("Y", "y"))))


def stated_order(text: str) -> str | None:
    """From a legend such as "Date (MM/DD/YYYY)"."""
    legend = re.search(
        r"(?i)(?<![a-z])([dtj]{1,2}|m{1,2}|yy)[-/.]([dtj]{1,2}|m{1,2})[-/.]([yja]{2,4}|dd)(?![a-z])", text
    )
    if not legend:
        return None
    return "yMd" if legend[1].lower() == "yy" else "Mdy" if legend[1][0] in "mM" else "dMy"
