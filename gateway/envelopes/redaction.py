"""Takes keys and tokens out of a message before it is kept. It works on text, so on broken JSON too."""

import re

_HIDDEN = "[redacted]"
_NAME = r"(?:key|token|secret|password|authorization|_url)"
_SECRETS = re.compile(
    rf'(?P<name>{_NAME}\\?"\s*:\s*\\?")(?:[^"\\]|\\[^"]|\\"(?![,}}]))*'  # a JSON member, perhaps quoted twice
    rf"|(?P<label>{_NAME} ?[=:] ?)(?:(?:[0-9a-f]{{2}}[ :-]){{15}}[0-9a-f]{{2}}|[^\s\"&,]+)"  # a console, a URL
    r'|(?P<scheme>://)[^\s"/@]+(?=@)',
    re.IGNORECASE,
)


def redact(text: str) -> str:
    return _SECRETS.sub(lambda match: (match["name"] or match["label"] or match["scheme"]) + _HIDDEN, text)
