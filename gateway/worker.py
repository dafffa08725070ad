"""What inputs, upstreams and servers have in common: they run until cancelled, and outlive their connections."""

import asyncio
import os
import random
import ssl
from abc import ABC, abstractmethod
from contextlib import suppress

import structlog

from gateway.errors import UserError
from gateway.model import STARTING, Health

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.1, 5.0


class Backoff:
    def __init__(self, longest_s: float = _LONGEST_WAIT_S) -> None:
        self._longest_s = longest_s
        self.reset()

    def reset(self) -> None:
        self._wait_s = _FIRST_WAIT_S

    def next_s(self) -> float:
        """With jitter, so that many sites do not return to one broker at one moment."""
        wait_s, self._wait_s = self._wait_s, min(self._wait_s * 1.5, self._longest_s)
        return wait_s * random.uniform(0.75, 1)


class Worker(ABC):
    def __init__(self, role: str, name: str) -> None:
        self.name = name
        self.health = STARTING
        self._role = role

    @abstractmethod
    async def connect_and_serve(self) -> None:
        """Reports itself up once it is. Raises OSError or UserError to be started again."""

    async def run(self) -> None:
        backoff, loop = Backoff(), asyncio.get_running_loop()
        while True:
            started = loop.time()
            try:
                await self.connect_and_serve()
            except (OSError, UserError) as error:
                if self.health.up and loop.time() - started > 1:
                    backoff.reset()
                self.report(Health(False, in_words(error)))
            await asyncio.sleep(backoff.next_s())

    def report(self, health: Health) -> None:
        if health != self.health:
            self.health = health
            log = structlog.get_logger(
                **{self._role: self.name}, **({"detail": health.detail} if health.detail else {})
            )
            (log.info if health.up else log.warning)(f"{self._role} is {'up' if health.up else 'down'}")


async def rest(until: asyncio.Event, at_most_s: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(at_most_s):
            await until.wait()


def in_words(error: Exception) -> str:
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {getattr(error, 'verify_message', None) or error.reason or error}"
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno)
    return str(error) or ("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)
