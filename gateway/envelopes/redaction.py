"""Takes keys and tokens out of a message before it is kept. It works on text, so on broken JSON too."""

import re

_HIDDEN = "[redacted]"
_NAMES = re.compile(r"key|token|secret|password|authorization|_url|://")
_VALUE = re.compile(
    r'\\?"\s*:\s*\\?"((?:[^"\\]|\\[^"]|\\"(?![,}]))+)'  # a JSON member, perhaps quoted twice
    r'| ?[=:] ?((?:[0-9a-f]{2}[ :-]){15}[0-9a-f]{2}|[^\s"&,]+)'  # a console's line, or a URL's query
    r'|(?<=://)([^\s"/@]+)@'
)


def redact(text: str) -> str:
    lower = text.encode().lower().decode()  # ASCII only, so that positions stay the same
    kept, done = [], 0
    for name in _NAMES.finditer(lower):
        if name.start() >= done and (value := _VALUE.match(lower, name.end())):
            start, end = value.span(value.lastindex or 0)
            kept += [text[done:start], _HIDDEN]
            done = end
    return "".join(kept) + text[done:]
