"""Cells as numbers. A mark that could be read in two ways is an error, unless the user has named the decimal mark."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from math import inf, isfinite

import msgspec

from gateway.model import Value

_NOTHING = re.compile(r"|nan|-nan|n/?a|n\.a\.|null|none|[-\u2013\u2014]+(?:[.,]-+)?|#n/?a|#nv|#-1", re.IGNORECASE)
_PLAIN = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_GROUPS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,'\u2019 \xa0\u202f])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]*)?")
_TWO_WAYS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_WITH_UNIT = re.compile(r"([+-]?[0-9.,]*[0-9]) ?((?:[^\W\d_]|[°%\u2103\u2109])[^\s:]{0,7}(?: ?RH)?)")
NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0x2212: ord("-")}
"""Full-width signs and digits, and the typeset minus, as plain ones."""
_decode_floats = msgspec.json.Decoder(list[float]).decode


def tidy(cell: str) -> str:
    text = (cell if cell.isascii() else cell.translate(NARROW)).strip()
    return text[0] + text[1:].lstrip() if text.startswith(("+ ", "- ")) else text  # a sign set apart, for alignment


def is_nothing(cell: str) -> bool:
    return _NOTHING.fullmatch(cell.strip()) is not None


def is_number(cell: str) -> bool:
    """Under either decimal mark."""
    return bool(_PLAIN.fullmatch((text := tidy(cell)).replace(",", ".")) or _GROUPS.fullmatch(text))


def split_unit(cell: str) -> tuple[str, str | None]:
    match = None if is_number(cell) else _WITH_UNIT.fullmatch(tidy(cell))
    return (match[1], match[2]) if match else (cell, None)


def decimal_mark(columns: Iterable[Sequence[str]], separator: str) -> str | None:
    """The mark that the numbers show, or None where they have none."""
    sure, unsure = Counter[str](), Counter[str]()
    doubt = None
    for column in columns:
        numbers = [text for cell in column if is_number(text := tidy(split_unit(cell)[0]))]
        for text in numbers:
            if not (marks := re.findall("[.,]", text)):
                continue
            if not _TWO_WAYS.fullmatch(text):
                sure[marks[-1] if marks.count(marks[-1]) == 1 else ",."[marks[-1] == ","]] += 1
                continue
            unsure[marks[0]] += 1
            beside_hundreds = any(re.fullmatch(r"[+-]?[0-9]{3}", other) for other in numbers[:100])
            if (marks[0] == "," and separator == ",") or (beside_hundreds and (marks[0] == "," or separator == ";")):
                doubt = doubt or text
    if doubt and not sure:
        raise ValueError(_two_ways(doubt))
    return next((mark for mark, _ in (sure or unsure).most_common(1)), None)


def _two_ways(text: str) -> str:
    whole, fraction = re.sub("[.,]", "", text), text.replace(",", ".")
    return f'{text!r} may be {fraction} or {whole}; set decimal (--decimal) to "." or ","'


class Numbers:
    def __init__(self, decimal: str | None, bad_values: Iterable[str], *, is_stated: bool) -> None:
        self._decimal, self._is_stated = decimal, is_stated
        self._bad_texts = {text.strip().lower() for text in bad_values}
        texts = (text.replace(",", ".") for text in self._bad_texts)
        self._bad_numbers = {float(text) for text in texts if _PLAIN.fullmatch(text)}

    def is_bad_value(self, cell: str) -> bool:
        text = cell.strip().lower()
        return text in self._bad_texts or bool(_PLAIN.fullmatch(text) and float(text) in self._bad_numbers)

    def all_plain(self, cells: Sequence[str]) -> list[float] | None:
        """The quick way, for a column with nothing in it but ordinary numbers."""
        if self._decimal == ",":
            if "." in (text := "\n".join(cells)):
                return None
            text = text.replace(",", ".").replace("\n", ",")
        elif "." in (text := ",".join(cells)) and not self._decimal:
            return None
        try:
            values = _decode_floats(f"[{text}]")
        except msgspec.DecodeError:
            return None
        if len(values) != len(cells):
            return None
        lowest = min(values) if self._bad_numbers else inf  # most bad values lie far below any reading
        return None if any(lowest <= bad and bad in values for bad in self._bad_numbers) else values

    def number(self, cell: str, unit: str | None = None) -> float | None:
        """None for a missing value. Raises ValueError with the cause."""
        text = tidy(cell)
        if not _PLAIN.fullmatch(text):
            if is_nothing(text) or text.lower() in self._bad_texts:
                return None
            text = self._with_point(text.removesuffix(unit or "").rstrip())
        elif self._decimal == ",":
            text = self._with_point(text)
        if not _PLAIN.fullmatch(text) or not isfinite(value := float(text)):
            raise ValueError(f"{cell.strip()[:40]!r} is not a number")
        return None if value in self._bad_numbers else value

    def whole(self, cell: str) -> int | None:
        text = tidy(cell)
        if is_nothing(text) or self.is_bad_value(text):
            return None
        if not re.fullmatch(r"[+-]?[0-9]{1,19}", text) or not -(1 << 63) <= int(text) < 1 << 63:
            raise ValueError(f"{text[:40]!r} is not a whole number of 64 bits")
        return int(text)

    def text(self, cell: str) -> Value | None:
        if "\N{REPLACEMENT CHARACTER}" in cell:
            raise ValueError("it is in another encoding than the start of the file; set encoding")
        return None if not cell.strip() or self.is_bad_value(cell) else cell.strip()

    def _with_point(self, text: str) -> str:
        mark = self._decimal or ("," if "," in text and not _GROUPS.fullmatch(text) else ".")
        if (groups := _GROUPS.fullmatch(text)) and groups[1] != mark:
            if _TWO_WAYS.fullmatch(text) and not self._is_stated:
                raise ValueError(_two_ways(text))
            text = text.replace(groups[1], "")
        if ",."[mark == ","] in text and is_number(text):
            raise ValueError(f"{text[:40]!r} does not have the file's decimal mark, {mark!r}")
        return text.replace(",", ".")
