"""[web]."""

from pathlib import Path

import msgspec

from gateway.config.section import Address, Duration, Section


class Web(Section, frozen=True, kw_only=True):
    listen: Address = msgspec.field(default_factory=lambda: Address("127.0.0.1:8080"))
    cert_file: Path | None = None
    key_file: Path | None = None
    query_timeout: Duration = Duration.parse("30s")

    def __post_init__(self) -> None:
        if self.key_file and not self.cert_file:
            raise ValueError("cert_file: key_file needs one")
        if not self.query_timeout:
            raise ValueError('query_timeout: no query ends in no time; write a longer one, such as "30s"')
