"""Cuts a file of saved uplinks into messages: one JSON document, an array, or one a line."""

import json
import math
import re

from gateway.model import MAX_MESSAGE_BYTES

_BETWEEN = re.compile(r"[\s,\[\]\ufeff\x00\x1a]*")
_END_OF_LINE = re.compile(r"[\r\n]")
_DECODER = json.JSONDecoder()
_USUAL_SIZE = 4096


class Splitter:
    """Takes text in pieces of any size, and holds back no more than one unfinished message."""

    def __init__(self) -> None:
        self._text = ""

    def feed(self, piece: str, *, last: bool = False, most: float = math.inf) -> list[str]:
        text, messages, done = self._text + piece, list[str](), 0
        while (start := _BETWEEN.match(text, done).end()) < len(text) and len(messages) < most:  # type: ignore[union-attr]
            end = _end_of_document(text, start) if text[start] == "{" else _find(_END_OF_LINE, text, start)
            if end is None:
                if not last and len(text) - start <= MAX_MESSAGE_BYTES:
                    break
                end = len(text)
            if not text.startswith(("#", "//"), start):
                messages.append(text[start:end])
            done = end
        self._text = text[done:][-2 * MAX_MESSAGE_BYTES :]
        return messages


def _end_of_document(text: str, start: int) -> int | None:
    size = _USUAL_SIZE  # an error counts the lines before it, so the decoder is shown no more than it needs
    while True:
        try:
            return start + _DECODER.raw_decode(text[start : start + size])[1]
        except json.JSONDecodeError as error:
            if _END_OF_LINE.search(error.doc, error.pos):
                break
            if start + size >= len(text):  # it may only be unfinished
                return None
            size *= 4
        except (ValueError, RecursionError):
            break
    # A broken document ends before the next line that is indented no deeper than its first.
    line = text[text.rfind("\n", 0, start) + 1 : start]
    indent = len(line) - len(line.lstrip())
    return _find(re.compile(rf"[\r\n][ \t]{{0,{indent}}}[^\s}}\]]"), text, start)


def _find(pattern: re.Pattern[str], text: str, start: int) -> int | None:
    match = pattern.search(text, start)
    return match.start() if match else None
