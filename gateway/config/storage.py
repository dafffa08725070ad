"""[storage]."""

from typing import Annotated

from msgspec import Meta

from gateway.config.section import Duration, Section


class Storage(Section, frozen=True, kw_only=True):
    retention: Duration | None = None
    warn_below_mb: Annotated[int, Meta(ge=1)] | None = None

    def __post_init__(self) -> None:
        if self.retention == 0:
            raise ValueError("retention: zero would keep nothing; leave the key out to keep everything")
