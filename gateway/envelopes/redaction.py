"""Takes keys and tokens out of a message before it is kept. It works on text, so on broken JSON too."""

import re

_HIDDEN = "[redacted]"
_NAMES = re.compile(r"key|token|secret|passw|authorization|_url|pin(?<![a-z]pin)\b|://")
_MEMBER = r"""(?:s|ord|d)?\\?["']\s*:\s*"""
_VALUE = re.compile(
    rf'{_MEMBER}\\?"((?:[^"\\]|\\[^"]|\\"(?![,}}]))+)'  # JSON text, perhaps quoted twice
    rf"|{_MEMBER}('[^']*'?|\[[^\]]*\]?|\{{[^}}]*\}}?|[-0-9]\w*)"  # any other value
    r'|(?:ord|d)? ?[=:] ?((?:[0-9a-f]{2}[ :-]){15}[0-9a-f]{2}|[^\s"&,]+)'  # a console's line, or a URL's query
    r'|(?<=://)([^\s"/@]+)@'
)
_UNQUOTED = 2


def redact(text: str) -> str:
    lower = text.encode().lower().decode()  # ASCII only, so that positions stay the same
    kept, done = [], 0
    for name in _NAMES.finditer(lower):
        if name.start() >= done and (value := _VALUE.match(lower, name.end())):
            start, end = value.span(value.lastindex or 0)
            kept += [text[done:start], f'"{_HIDDEN}"' if value.lastindex == _UNQUOTED else _HIDDEN]
            done = end
    return "".join(kept) + text[done:]
