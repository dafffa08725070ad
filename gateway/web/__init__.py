"""The HTTP server, inside the daemon's event loop."""

import asyncio
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from gateway.config.web import Web
from gateway.errors import UserError
from gateway.model import Health
from gateway.runtime import Runtime
from gateway.store.readers import Readers
from gateway.times import SECOND
from gateway.web.gate import application
from gateway.web.route import Shared
from gateway.web.routes import ROUTES
from gateway.worker import Worker

MOST_CONNECTIONS = 256


class _Connection(H11Protocol):
    """The oldest makes room. uvicorn keeps a silent one for ever, and inputs and alarms need file descriptors too."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.opened = self.loop.time()
        if len(self.connections) > MOST_CONNECTIONS:
            oldest = min(
                (each for each in self.connections if isinstance(each, _Connection)), key=lambda each: each.opened
            )
            self.connections.discard(oldest)
            oldest.transport.abort()


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # signals are the daemon's


class WebServer(Worker):
    def __init__(self, settings: Web, runtime: Runtime) -> None:
        super().__init__("web", str(settings.listen))
        self._settings, self._runtime, self._tls = settings, runtime, _tls_context(settings)

    async def connect_and_serve(self) -> None:
        readers = Readers(self._runtime.store, self._settings.query_timeout / SECOND)
        options = uvicorn.Config(
            application(Shared(self._runtime, readers, ROUTES)),
            http=_Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            backlog=MOST_CONNECTIONS // 2,
            timeout_graceful_shutdown=1,
        )
        options.load()
        options.ssl = self._tls
        server = _Server(options)
        host, port = self._settings.listen.host, self._settings.listen.port
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a small reply waits 40 ms for an ACK
            self.report(Health(True))
            try:
                await server.serve([listener])
            finally:
                await readers.close()
                if server.started:
                    await server.shutdown([listener])


def _tls_context(settings: Web) -> ssl.SSLContext | None:
    if not settings.cert_file:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except ssl.SSLError:
        raise UserError("cert_file and key_file: not a pair in PEM form, or locked by a passphrase") from None
    except OSError as error:
        raise UserError(f"cert_file and key_file: {error.strerror}") from None
    return context
