"""POSTs batches. A 2xx is acceptance. A redirect is not followed, since it would drop the body or leak the login."""

import asyncio
import http.client
import re
import socket
from base64 import b64encode
from contextlib import closing, suppress
from urllib.parse import quote, unquote

import orjson

from gateway import tls
from gateway.clock import Clock
from gateway.config.section import read_secret
from gateway.config.upstreams import HttpUpstream, InfluxUpstream
from gateway.delivery import Denied, Refused, TryAgain, Unreachable, Upstream
from gateway.envelopes.redaction import redact
from gateway.errors import UserError
from gateway.model import Item, Log
from gateway.store import Store
from gateway.worker import in_words

_CONNECT_S, _ANSWER_S, _LONGEST_WAIT_S = 10, 30, 3600
_REPLY_KEPT = 300


class Poster(Upstream):
    """JSON arrays. A subclass says what else to send, and where."""

    TOKEN_SCHEME, CONTENT_TYPE = "Bearer", "application/json"

    def __init__(self, settings: HttpUpstream | InfluxUpstream, store: Store, clock: Clock) -> None:
        super().__init__(settings.name, store, clock, settings.batch)
        self._configured, self._settings = settings, settings.with_url()
        self._tls = tls.tls_context(self._settings)
        self._login()

    def target(self, log: Log) -> str:
        url = self._settings.parts
        return f"{url.path or '/'}?{url.query}".removesuffix("?").replace("{log}", log)

    def body(self, log: Log, items: list[Item]) -> bytes:
        return orjson.dumps(items)

    def blames_an_item(self, status: int, reply: str) -> bool:
        return status in (400, 413, 422)

    async def connect_and_serve(self) -> None:
        await self.deliver()

    async def send(self, log: Log, items: list[Item]) -> None:
        try:
            if (settings := self._configured.with_url()) != self._settings:
                self._settings, self._tls = settings, tls.tls_context(settings)
            response, reply = await self._post(log, self.body(log, items))
        except (OSError, http.client.HTTPException, UserError) as error:
            raise Unreachable(in_words(error)) from None
        self._judge(response, reply)

    def _judge(self, response: http.client.HTTPResponse, reply: str) -> None:
        status, why = response.status, f"HTTP {response.status}"
        if 200 <= status < 300:
            return
        if status in (401, 403):
            raise Denied(why)
        if self.blames_an_item(status, reply):
            raise Refused(f"{why} {reply}")
        if status in (429, 502, 503, 504):
            wait = response.getheader("Retry-After", "")
            raise Unreachable(why, min(int(wait[:9]), _LONGEST_WAIT_S) if wait.isdecimal() else 0)
        raise TryAgain(f"{why} {reply if 400 <= status < 500 else ''}".strip())

    def _login(self) -> dict[str, str]:
        settings = self._settings
        if token := read_secret(settings.token, settings.token_file):
            if not (token.isascii() and token.isprintable()):
                raise UserError("token: it holds a character that no header may; copy it again")
            header = getattr(settings, "token_header", None)
            return {header: token} if header else {"Authorization": f"{self.TOKEN_SCHEME} {token}"}
        if settings.user:
            return {
                "Authorization": "Basic " + b64encode(f"{settings.user}:{settings.secret() or ''}".encode()).decode()
            }
        return {}

    async def _post(self, log: Log, body: bytes) -> tuple[http.client.HTTPResponse, str]:
        host, port = self._settings.address.host, self._settings.address.port
        connection = (
            http.client.HTTPSConnection(host, port, timeout=_CONNECT_S, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(host, port, timeout=_CONNECT_S)
        )
        login = self._login()
        headers = {"Content-Type": self.CONTENT_TYPE, "User-Agent": "rimegate", "Rimegate-Log": log} | login
        target = quote(self.target(log), safe="%/?&=:@!$'()*+,;")

        def exchange() -> tuple[http.client.HTTPResponse, str]:
            with closing(connection):
                connection.connect()
                connection.sock.settimeout(_ANSWER_S)
                connection.request("POST", target, body, headers)
                response = connection.getresponse()
                return response, response.read(4 * _REPLY_KEPT).decode(errors="replace")

        try:
            response, reply = await asyncio.to_thread(exchange)
        except asyncio.CancelledError:
            with suppress(AttributeError, OSError):  # or the thread would hold up the daemon's exit
                connection.sock.shutdown(socket.SHUT_RDWR)
            raise
        return response, self._without_secrets(reply, [target, *(value.split()[-1] for value in login.values())])

    def _without_secrets(self, reply: str, sent: list[str]) -> str:
        """Some servers quote the request, or a piece of it, and any long piece of a URL may be a token."""
        url = self._settings.parts
        pieces = re.findall(r"[^/&=]{8,}", f"{url.path}/{url.query}")
        for secret in (*sent, *pieces, *map(unquote, pieces), url.path):
            reply = reply.replace(secret, "[redacted]") if len(secret) > 1 else reply
        return " ".join(redact(reply).split())[:_REPLY_KEPT]
