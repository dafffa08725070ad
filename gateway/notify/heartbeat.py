"""Fetches a URL again and again, so that something outside can notice when the gateway has stopped."""

import asyncio
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from gateway.config.notify import Heartbeat
from gateway.errors import UserError
from gateway.model import Health
from gateway.runtime import Runtime
from gateway.times import SECOND
from gateway.worker import Worker, in_words

_TIMEOUT_S = 10
_RETRY_AFTER = 30 * SECOND


class Pulse(Worker):
    def __init__(self, settings: Heartbeat, runtime: Runtime) -> None:
        super().__init__("heartbeat", "heartbeat")
        settings.secret()
        self._settings, self._runtime = settings, runtime

    async def connect_and_serve(self) -> None:
        while True:
            if not self._runtime.trouble:  # a gateway that cannot store is as good as dead
                try:
                    await asyncio.to_thread(_fetch, self._settings.secret())
                    self.report(Health(True))
                except (OSError, UserError) as error:
                    self.report(Health(False, in_words(error)))
            every = self._settings.every
            await asyncio.sleep((every if self.health.up else min(every, _RETRY_AFTER)) / SECOND)


def _fetch(url: str) -> None:
    """No error may quote the URL."""
    try:
        urlopen(Request(url, headers={"User-Agent": "rimegate"}), timeout=_TIMEOUT_S).close()
    except HTTPError as error:
        error.close()
        raise UserError(f"the service answered with status {error.code}") from None
    except URLError as error:
        raise UserError(
            in_words(error.reason) if isinstance(error.reason, OSError) else "the URL is not valid"
        ) from None
    except (HTTPException, ValueError):
        raise UserError("the URL is not valid, or the answer is not HTTP") from None
