"""The HTTP server."""

import asyncio
import ssl
from importlib import import_module

from gateway.config.web import Web
from gateway.errors import UserError
from gateway.model import Health
from gateway.runtime import Runtime
from gateway.worker import Worker


class WebServer(Worker):
    def __init__(self, settings: Web, runtime: Runtime) -> None:
        super().__init__("web", str(settings.listen))
        self._settings, self._runtime, self._tls = settings, runtime, _tls_context(settings)

    async def connect_and_serve(self) -> None:
        # Its libraries are a fifth of the daemon's start, which readings need not wait for.
        server = await asyncio.to_thread(import_module, "gateway.web.server")
        await server.serve(self._settings, self._tls, self._runtime, lambda: self.report(Health(True)))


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
