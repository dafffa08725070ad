"""The HTTP server, inside the daemon's event loop."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from gateway.config.web import Web
from gateway.model import Health
from gateway.runtime import Runtime
from gateway.worker import Worker


def application(runtime: Runtime) -> Starlette:
    async def healthz(_request: Request) -> JSONResponse:
        status = runtime.condition()
        return JSONResponse({"status": status}, 503 if status == "failing" else 200)

    return Starlette(routes=[Route("/healthz", healthz)])


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # signals are the daemon's


class WebServer(Worker):
    def __init__(self, settings: Web, runtime: Runtime) -> None:
        super().__init__("web", str(settings.listen))
        self._address, self._application = settings.listen, application(runtime)

    async def connect_and_serve(self) -> None:
        host, port = self._address.host, self._address.port
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        options = uvicorn.Config(
            self._application,
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=1,
        )
        server = _Server(options)
        with socket.create_server((host, port), family=family) as listener:
            self.report(Health(True))
            try:
                await server.serve([listener])
            finally:
                if server.started:
                    await server.shutdown([listener])
