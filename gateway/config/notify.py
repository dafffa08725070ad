"""[[notify]] and [heartbeat]. Their URLs are secrets, so no error quotes one."""

import re
from pathlib import Path

from gateway.config.rules import ForDevices, Severity, check_limit
from gateway.config.section import Duration, Section, Text, read_secret
from gateway.errors import UserError
from gateway.times import MINUTE, SECOND

_SECOND_URL = re.compile(r"[\s,;](?!https?:)\w+://")  # a web address may be a parameter of the first


def _check_one_url(url: str | None, file: Path | None) -> None:
    if (url is None) == (file is None):
        raise ValueError("url: give this or url_file, and not both")
    if file and re.search(r"\w\w:/", str(file)):  # the error for a missing file would quote it
        raise ValueError("url_file: it takes the name of a file; give a URL as url")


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
        _check_one_url(self.url, self.url_file)
        check_limit("repeat", self.repeat)

    def secret(self) -> str:
        return _read_url(self.url, self.url_file, r"\w+", "ntfys://ntfy.example.org/freezers")


class Heartbeat(Section, frozen=True, kw_only=True):
    url: str | None = None
    url_file: Path | None = None
    every: Duration = Duration(5 * MINUTE)

    def __post_init__(self) -> None:
        _check_one_url(self.url, self.url_file)
        if self.every < SECOND // 10:
            raise ValueError('every: it must be at least "100ms"')

    def secret(self) -> str:
        return _read_url(self.url, self.url_file, "https?", "https://monitor.example.org/ping/TOKEN")
