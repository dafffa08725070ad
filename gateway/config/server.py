"""What every connection to somebody else's server has: an address, a login and TLS."""

from pathlib import Path
from typing import ClassVar
from urllib.parse import SplitResult, unquote, urlsplit

from gateway.config.section import Address, Section, read_secret


class Server(Section, frozen=True, kw_only=True):
    PORTS: ClassVar[dict[str, int]]
    """The usual port of each scheme, the plain one first."""

    url: str
    username: str | None = None
    password: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        plain, secure = self.PORTS
        try:
            url = self.parts
            valid = url.scheme in self.PORTS and url.hostname and url.hostname.encode("idna") and url.port != 0
        except ValueError:
            valid = False
        if not valid or not self.url.isprintable() or " " in url.netloc:
            raise ValueError(f'url: write "{plain}://HOST:PORT", or "{secure}://HOST:PORT" for TLS')
        if self.password is not None and self.password_file:
            raise ValueError("password: give this or password_file, not both")
        if (self.password or self.password_file) and not self.user:
            raise ValueError("username: a password needs one")
        if not self.tls and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError(f'url: certificates need TLS, so begin it with "{secure}://"')
        if self.key_file and not self.cert_file:
            raise ValueError("cert_file: key_file needs one")

    @property
    def parts(self) -> SplitResult:
        return urlsplit(self.url)

    @property
    def tls(self) -> bool:
        return self.parts.scheme.endswith("s")

    @property
    def address(self) -> Address:
        url = self.parts
        return Address(f"{url.hostname}:{url.port or self.PORTS[url.scheme]}")

    @property
    def user(self) -> str | None:
        return self.username or unquote(self.parts.username or "") or None

    def secret(self) -> str | None:
        return read_secret(self.password, self.password_file) or unquote(self.parts.password or "") or None
