"""Large replies. One stays in memory until its client has taken it, so only so many bytes may wait."""

from collections.abc import Mapping

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from gateway.store.readers import Busy

MOST_UNSENT = 32 * 1024 * 1024
_SMALL = 64 * 1024


class Outbox:
    def __init__(self) -> None:
        self.unsent = 0

    def has_room(self, size: int) -> bool:
        return size <= _SMALL or not self.unsent or self.unsent + size <= MOST_UNSENT


class LargeJson(Response):
    def __init__(self, outbox: Outbox, pieces: list[bytes], headers: Mapping[str, str] | None = None) -> None:
        self._outbox, self._pieces, self._size = outbox, pieces, sum(map(len, pieces))
        super().__init__(None, 200, {"Content-Length": str(self._size), **(headers or {})}, "application/json")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_room = self._outbox.has_room(self._size)
        self._outbox.unsent += self._size
        try:
            if not has_room:
                raise Busy("other large replies are still being sent; try again in a moment")
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            while self._pieces:
                await send({"type": "http.response.body", "body": self._pieces.pop(0), "more_body": True})
            await send({"type": "http.response.body"})  # waits until the last piece has left
        finally:
            self._outbox.unsent -= self._size
            self._pieces.clear()  # a traceback would keep them
