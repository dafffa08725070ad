"""TLS for clients. The server's certificate and name are always verified."""

import ssl

from gateway.config.server import Server
from gateway.errors import UserError


def tls_context(server: Server) -> ssl.SSLContext | None:
    if not server.tls:
        return None
    key = "ca_file"
    try:
        context = ssl.create_default_context(cafile=server.ca_file)
        if server.cert_file:
            key = "cert_file and key_file"
            context.load_cert_chain(server.cert_file, server.key_file, password="")
    except OSError as error:
        cause = "not in PEM form, or locked by a passphrase" if isinstance(error, ssl.SSLError) else error.strerror
        raise UserError(f"{key}: {cause}") from None
    return context


def check(server: Server) -> None:
    """Raises UserError for a certificate or password that cannot be read."""
    tls_context(server)
    server.secret()
