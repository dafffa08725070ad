"""Reads times by Joda patterns, a column at a time: one search for the column, and one look-up for each field."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from functools import cache, lru_cache

from gateway.times import DAY, END_OF_TIME, HOUR, MINUTE, SECOND

BAD = 1 << 60
"""Stands for a time that cannot be read. Whatever is added to it, it stays past the end of time."""

COUNTS = {"unix_s": SECOND, "unix_ms": 1, "unix_us": 1e-3, "unix_ns": 1e-6, "excel": DAY}
"""Patterns for a time that is one number, and the length of its unit."""
_EXCEL_EPOCH = 25569 * DAY
_FIRST_TIME = -30_610_224_000_000  # the year 1000

_MONTHS = (
    "jan january januar janv janvier jän ene enero",
    "feb february februar févr février febrero",
    "mar march mär märz mrz mars marzo mrt",
    "apr april avr avril abr abril",
    "may mai mayo mei",
    "jun june juni juin junio",
    "jul july juli juil juillet julio",
    "aug august août ago agosto",
    "sep sept september septembre septiembre",
    "oct october okt oktober octobre octubre",
    "nov november novembre noviembre",
    "dec december dez dezember déc décembre dic diciembre",
)
MONTHS = {name: number for number, names in enumerate(_MONTHS, 1) for name in names.split()}
ZONE_HOURS = {"CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11}
ZONE_HOURS |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
OFFSET = rf"(?:UTC|GMT)? ?[+-]\d\d?(?::?\d\d)?|Z|UTC|GMT|{'|'.join(ZONE_HOURS)}"
HALF_DAY = r"[ap](?:\.? ?m\.?)?"

_TOKEN = re.compile(r"'[^']*'|([A-Za-z])\1*|\s+|.", re.DOTALL)
_SPACE = r"[^\S\n]"
_WORD = r"[^\W\d_]+"
_DIGITS = "yMdDHkhKmsS"
_STRFTIME = {"Y": "yyyy", "y": "yy", "m": "MM", "b": "MMM", "B": "MMM", "d": "dd", "j": "DDD", "a": "EEE", "H": "HH"}
_STRFTIME |= {"I": "hh", "M": "mm", "S": "ss", "f": "S", "p": "a", "z": "Z", "Z": "Z"}


class Pattern:
    def __init__(self, text: str, *, pad_left: bool = False) -> None:
        self.text, self._pad_left = text, pad_left
        self.letters: list[str] = []
        if text in COUNTS:
            return
        tokens = [match[0] for match in _TOKEN.finditer(text)]
        self._pad_right = len(tokens) > 1 and all(map(_is_numeric, tokens))
        pieces = [self._piece(token, after) for token, after in zip(tokens, [*tokens[1:], ""], strict=False)]
        edge = r"[ \t\r\0\ufeff]*+"
        try:
            self._findall = re.compile(f"^{edge}(?:{''.join(pieces)}{edge}|(.*))$", re.MULTILINE | re.I).findall
        except re.error:
            raise ValueError(f"{text!r} has a [ or a ] too many") from None
        if not self.letters:
            raise ValueError(f"{text!r} has no date or time in it; write one such as dd.MM.yyyy HH:mm")

    def _piece(self, token: str, after: str) -> str:
        letter = {"Y": "y", "z": "Z", "X": "Z"}.get(token[0], token[0])
        if letter == "'":
            return re.escape(token[1:-1] or "'")
        if token.isspace():
            return f"{_SPACE}*" if after[:1] in ("a", "Z", "z") else f"{_SPACE}+"
        if not (token.isascii() and token.isalpha()):
            before_fraction = token == "." and after[:1] == "S"
            return "[.,:]" if before_fraction else {"[": "(?:", "]": ")?"}.get(token, re.escape(token))
        if letter == "E":
            return _WORD
        if letter == "y":
            self.letters.append("yy" if len(token) == 2 else "y")
            return f"([0-9]{{1,{2 if len(token) == 2 and _is_numeric(after) else 4}}}+)"
        if letter not in f"{_DIGITS}aZ":
            raise ValueError(f"{self.text!r}: {letter} is not a pattern letter; put plain text in single quotes")
        self.letters.append(letter)
        if letter == "M" and len(token) > 2:
            return f"({_WORD})"
        return {"a": f"({HALF_DAY})", "Z": f"({OFFSET})", "S": "([0-9]+)", "D": "([0-9]{1,3}+)"}.get(
            letter, "([0-9]{1,2}+)"
        )

    def fields(self, cells: Sequence[str]) -> tuple[dict[str, Sequence[str]], Sequence[str]]:
        """Each letter's texts, and the cells that do not fit. Both are empty where there is none."""
        width = len(self.text)
        if self._pad_left:
            cells = [cell and cell.rjust(width, "0") for cell in map(str.strip, cells)]
        elif self._pad_right:
            cells = [cell.ljust(width, "0") if cell.isdecimal() else cell for cell in map(str.strip, cells)]
        found = self._findall("\n".join(cells))
        if len(found) != len(cells):
            found = self._findall("\n".join(cell.replace("\n", " ") for cell in cells))
        *texts, misfits = zip(*found, strict=True)
        return dict(zip(self.letters, texts, strict=True)), misfits


class TimeFormat:
    """The patterns of the columns that together give one time."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self._patterns = patterns
        self.text = " ".join(pattern.text for pattern in patterns)
        self._count = next((pattern.text for pattern in patterns if pattern.text in COUNTS), None)
        letters = [letter for pattern in patterns for letter in pattern.letters]
        self.is_absolute = "Z" in letters or self._count not in (None, "excel")
        """Whether its times are UTC, and not a wall clock's."""
        if self._count and len(patterns) == 1:
            return
        parts = [letter[0] for letter in letters] + [each.text for each in patterns if each.text in COUNTS]
        if twice := next((part for part in parts if parts.count(part) > 1), None):
            raise ValueError(f"{self.text!r} has {twice} twice; M is the month, m the minute, and S a fraction")
        has_date = bool({"y", "yy"} & {*letters}) and ({"M", "d"} <= {*letters} or "D" in letters)
        has_day_number = {*parts} & {*"yMdD", *COUNTS} == {"excel"}
        if not (has_day_number if self._count else has_date):
            raise ValueError(f"{self.text!r} is not a whole date; it needs y, and either M and d, or D")
        if "D" in letters and {"M", "d"} & {*letters}:
            raise ValueError(f"{self.text!r} has D, the day of the year; d is the day of the month")
        if bool({"h", "K"} & {*letters}) != ("a" in letters):
            raise ValueError(f"{self.text!r}: write H for a 24-hour clock, or h with a for AM and PM")

    def read(self, columns: Sequence[Sequence[str]]) -> list[int]:
        """A blank part of the time of day is nought."""
        if not columns[0]:
            return []
        fields: dict[str, Sequence[str]] = {}
        parts: list[Iterable[int]] = []
        for pattern, cells in zip(self._patterns, columns, strict=True):
            if pattern.text in COUNTS:
                parts.append([_counted(pattern.text, cell) for cell in cells])
                continue
            texts, misfits = pattern.fields(cells)
            fields |= texts
            if any(misfits):
                parts.append([BAD if misfit else 0 for misfit in misfits])
        if "24" in fields.get("H", ()):  # the end of the day, as some loggers write midnight
            later = zip(fields["H"], *(fields[letter] for letter in "msS" if letter in fields), strict=True)
            parts.append([BAD if hour == "24" and "".join(rest).strip("0") else 0 for hour, *rest in later])
        years = fields.pop("y") if "y" in fields else map(_full_year, fields.pop("yy", ()))
        if "D" in fields:
            parts.append(map(_day_of_year, years, fields.pop("D")))
        elif "d" in fields:
            parts.append(map(_day, years, fields.pop("M"), fields.pop("d")))
        parts += [map(_length_of(letter), texts) for letter, texts in fields.items()]
        return list(map(sum, zip(*parts, strict=True)))


def from_strftime(text: str) -> str:
    """People who know %d/%m/%Y may write that."""
    if "%" not in text:
        return text
    return re.sub(r"%(.)|([A-Za-z]+)", lambda m: f"'{m[2]}'" if m[2] else _STRFTIME.get(m[1], m[0]), text)


def as_time(millis: float) -> int:
    return round(millis) if _FIRST_TIME < millis < END_OF_TIME else BAD


def _is_numeric(token: str) -> bool:
    return bool(token) and token[0] in f"{_DIGITS}Y" and not token.startswith("MMM")


def _counted(kind: str, cell: str) -> int:
    try:
        millis = float(cell.replace(",", ".")) * COUNTS[kind]
    except ValueError:
        return BAD
    if kind != "excel":
        return as_time(millis)
    return as_time(round(millis - _EXCEL_EPOCH, -3))  # days are saved with too few digits for milliseconds


@cache
def _full_year(text: str) -> str:
    return str(int(text) + (1900 if int(text) > 68 else 2000)) if 0 < len(text) <= 2 else text


@lru_cache(maxsize=4096)
def _day(year: str, month: str, day: str) -> int:
    try:
        ordinal = date(int(year), MONTHS.get(month.lower()) or int(month), int(day)).toordinal()
    except ValueError:
        return BAD
    return as_time((ordinal - date(1970, 1, 1).toordinal()) * DAY)


@lru_cache(maxsize=4096)
def _day_of_year(year: str, day: str) -> int:
    time = _day(year, "1", "1") + (int(day or 0) - 1) * DAY
    return time if _day(year, "1", "1") <= time <= _day(year, "12", "31") else BAD


@cache
def _length_of(letter: str) -> Callable[[str], int]:
    return lru_cache(maxsize=1024)(lambda text: _length(letter, text) if text else 0)


def _length(letter: str, text: str) -> int:
    """What one field adds to the start of its day."""
    match letter:
        case "S":
            return int(text[:3].ljust(3, "0"))
        case "a":
            return 12 * HOUR if text[0] in "pP" else 0
        case "Z":
            return -offset_of(text)
        case "m" | "s":
            return int(text) * (MINUTE if letter == "m" else SECOND) if int(text) < 60 else BAD
    lowest, highest, turn = {"H": (0, 24, 25), "k": (1, 24, 24), "h": (0, 12, 12), "K": (0, 11, 12)}[letter]
    return int(text) % turn * HOUR if lowest <= int(text) <= highest else BAD


def offset_of(text: str) -> int:
    if not (match := re.search(r"([+-])(\d\d??):?(\d\d)?$", text)):
        return ZONE_HOURS.get(text.upper(), 0) * HOUR
    hours, minutes = int(match[2]), int(match[3] or 0)
    return int(f"{match[1]}1") * (hours * HOUR + minutes * MINUTE) if hours <= 14 and minutes < 60 else -BAD
