"""GET requests. The credentials in a URL go into a header, and never into an error or after a redirect."""

import base64
import json
from collections.abc import Mapping
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlencode, urlsplit
from urllib.request import Request, urlopen

TIMEOUT_S = 60.0


class GatewayError(ValueError):
    """The gateway refused. The text is its reason."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(status, reason)
        self.status = status

    def __str__(self) -> str:
        return "HTTP {}: {}".format(*self.args)


class Endpoint:
    def __init__(self, url: str, timeout_s: float) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("the URL must begin with http://NAME:TOKEN@HOST:PORT/, or with https://")
        credentials, _, host = parts.netloc.rpartition("@")
        self._url = f"{parts.scheme}://{host}{quote(parts.path.rstrip('/'), safe='/%')}"
        self._basic, self._timeout_s = base64.b64encode(unquote(credentials).encode()).decode(), timeout_s

    def get(self, path: str, parameters: Mapping[str, object]) -> list[dict[str, Any]]:
        request = Request(f"{self._url}{path}?{urlencode(parameters)}")
        if self._basic:
            request.add_unredirected_header("Authorization", f"Basic {self._basic}")
        try:
            with urlopen(request, timeout=self._timeout_s) as reply:
                return list(json.load(reply))
        except HTTPError as error:
            with error:
                is_ours = error.headers.get_content_type() == "application/json"
                raise GatewayError(error.code, json.load(error).get("title") if is_ours else error.reason) from None
