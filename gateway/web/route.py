"""How a route is declared, and what its handler has to work with."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from gateway.errors import StorageError, UserError
from gateway.model import Device
from gateway.runtime import Runtime
from gateway.store import Store
from gateway.store.accounts import Account, Role
from gateway.store.alerts import Alert
from gateway.store.readers import Readers
from gateway.times import parse_time
from gateway.web.sending import Outbox
from gateway.web.throttle import Throttle

T = TypeVar("T")
_BODY_WAIT_S, _WRITE_WAIT_S = 30, 5


class Refusal(Exception):
    """Becomes an error reply. Any other UserError becomes a 400."""

    def __init__(self, status: int, title: str, headers: Mapping[str, str] | None = None, **details: object) -> None:
        super().__init__(title)
        self.status, self.headers, self.details = status, headers, details


class Route(Struct, frozen=True):
    """The gate and the OpenAPI description both work from this. The handler's docstring is its summary."""

    method: Literal["GET", "POST"]
    path: str
    role: Role | Literal["public"]
    handler: Callable[["Call"], Awaitable[Response]]
    query: type[Struct] | None = None
    body: Any = None  # a type, or a function that imports and returns one
    reply: Any = None  # the same; None if it is not JSON
    most_bytes: int = 64 * 1024
    sign_in: str | None = None  # for a page: where to send somebody who is not signed in


class Shared(Struct):
    """What lasts as long as the server."""

    runtime: Runtime
    readers: Readers
    routes: Sequence[Route]
    logins: Throttle = msgspec.field(default_factory=Throttle)
    outbox: Outbox = msgspec.field(default_factory=Outbox)


class Call:
    """One request, from somebody who has the route's role. Which sources they may read is the handler's to ask."""

    def __init__(self, request: Request, route: Route, shared: Shared, account: Account | None) -> None:
        self.request, self.shared, self.runtime = request, shared, shared.runtime
        self._route, self._account = route, account

    @property
    def account(self) -> Account:
        assert self._account, "a public route has no account"
        return self._account

    async def read(self, work: Callable[[Store], T]) -> T:
        """Runs `work` in another thread, on a read-only store. Build a large reply in there too."""
        return await self.shared.readers.run(work)

    async def write(self, work: Callable[[], T]) -> T:
        """Runs `work` in a transaction on `runtime.store`. It gives up if nothing can be stored."""
        try:
            async with asyncio.timeout(_WRITE_WAIT_S):
                return await self.runtime.write(work)
        except TimeoutError:
            raise StorageError("nothing can be stored") from None

    def devices(self, store: Store, *, removed_too: bool = False) -> list[Device]:
        """Those that the caller may read."""
        devices = store.devices.everything() if removed_too else store.devices.all()
        return [device for device in devices if self.account.may_read(store.source_of(device))]

    def device(self, store: Store, name_or_id: str) -> Device:
        """One of another source is refused just as one that does not exist."""
        try:
            device = store.devices.find(name_or_id)
        except UserError:
            device = None
        if not device or not self.account.may_read(store.source_of(device)):
            raise Refusal(404, "device: none that you may read has this name or id", parameter="device")
        return device

    def may_read_alert(self, store: Store, alert: Alert) -> bool:
        return self.account.may_read(store.source_of(store.devices.by_id(alert.device)) if alert.device else None)

    def time(self, text: str | None, parameter: str) -> int | None:
        """As commands take it."""
        try:
            return None if text is None else parse_time(text, self.runtime.config.timezone, self.runtime.clock.now())
        except ValueError as error:
            raise Refusal(400, f"{parameter}: {error}", parameter=parameter) from None

    def query(self, shape: type[T]) -> T:
        try:
            return msgspec.convert(dict(self.request.query_params), shape, strict=False)
        except msgspec.ValidationError as error:
            raise Refusal(400, f"the query string: {error}") from None

    async def body(self) -> bytes:
        most, body = self._route.most_bytes, bytearray()
        too_large = Refusal(413, f"the body is over the limit of {most:,} bytes")
        if int(self.request.headers.get("content-length", 0)) > most:
            raise too_large
        try:
            async with asyncio.timeout(_BODY_WAIT_S):
                async for chunk in self.request.stream():
                    body += chunk
                    if len(body) > most:
                        raise too_large
        except TimeoutError:
            raise Refusal(408, f"the body did not arrive within {_BODY_WAIT_S} s") from None
        return bytes(body)

    async def json(self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(await self.body(), type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Refusal(400, f"the body: {error}") from None


def json_reply(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")
