"""[[notify]] and [heartbeat]. Their URLs are secrets, so no error quotes one."""

import re
from pathlib import Path

from gateway.config.rules import ForDevices, Severity
from gateway.config.section import Duration, Section, Text, check_limit, check_one_url, read_secret
from gateway.errors import UserError
from gateway.times import MINUTE, SECOND

_SECOND_URL = re.compile(r"[\s,;](?!https?:)\w+://")  # a web address may be a parameter of the first


def _read_url(url: str | None, file: Path | None, scheme: str, example: str) -> str:
    text = (read_secret(url, file) or "").strip()
    if not re.fullmatch(rf"{scheme}://.*", text, re.IGNORECASE) or _SECOND_URL.search(text):
        raise UserError(f'{"url_file" if file else "url"}: it must be one URL, such as "{example}"')
    return text


class Notify(ForDevices, frozen=True, kw_only=True):
    name: Text = "notify"
    url: str | None = None
    url_file: Path | None = None
    after: Duration = Duration(0)
    repeat: str = "1h"
    severity: Severity = "info"
    fahrenheit: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_one_url(self.url, self.url_file)
        check_limit("repeat", self.repeat)

    def secret(self) -> str:
        return _read_url(self.url, self.url_file, r"\w+", "ntfys://ntfy.example.org/freezers")


class Heartbeat(Section, frozen=True, kw_only=True):
    url: str | None = None
    url_file: Path | None = None
    every: Duration = Duration(5 * MINUTE)

    def __post_init__(self) -> None:
        check_one_url(self.url, self.url_file)
        if self.every < SECOND // 10:
            raise ValueError('every: it must be at least "100ms"')

    def secret(self) -> str:
        return _read_url(self.url, self.url_file, "https?", "https://monitor.example.org/ping/TOKEN")
