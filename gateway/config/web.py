"""[web]."""

import msgspec

from gateway.config.section import Address, Section


class Web(Section, frozen=True, kw_only=True):
    listen: Address = msgspec.field(default_factory=lambda: Address("127.0.0.1:8080"))
