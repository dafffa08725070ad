"""uvicorn, inside the daemon's event loop."""

import asyncio
import socket
import ssl
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn

from gateway.config.web import Web
from gateway.runtime import Runtime
from gateway.store.readers import Readers
from gateway.times import SECOND
from gateway.web.gate import application
from gateway.web.route import Shared
from gateway.web.routes import ROUTES

MOST_CONNECTIONS = 256
_STALLED_AFTER = 60 * SECOND


class _Listener(socket.socket):
    """The oldest connection makes room, even before its TLS handshake: inputs and alarms need file descriptors too."""

    def __init__(self, host: str, port: int) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__(fileno=socket.create_server((host, port), family=family).detach())
        self._accepted: list[socket.socket] = []
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a small reply waits 40 ms for an ACK
        if sys.platform == "linux":  # a client that stops reading loses its reply, and its place in the outbox
            self.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _STALLED_AFTER)

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        self._accepted = [each for each in self._accepted if each.fileno() >= 0] + [connection]
        if len(self._accepted) > MOST_CONNECTIONS:
            with suppress(OSError):
                self._accepted.pop(0).shutdown(socket.SHUT_RDWR)
        return connection, address


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # signals are the daemon's


async def serve(settings: Web, tls: ssl.SSLContext | None, runtime: Runtime, on_listening: Callable[[], None]) -> None:
    readers = Readers(runtime.store, settings.query_timeout / SECOND)
    options = uvicorn.Config(
        application(Shared(runtime, readers, ROUTES)),
        http="h11",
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
    options.ssl = tls
    server = _Server(options)
    with _Listener(settings.listen.host, settings.listen.port) as listener:
        on_listening()
        try:
            await server.serve([listener])
        finally:
            asyncio.get_running_loop().remove_reader(listener)  # uvicorn leaves it there if it is stopped as it starts
            await readers.close()
            if server.started:
                await server.shutdown([listener])
