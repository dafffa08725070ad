"""Logging in and out. A session is given twice: in the reply for programs, and as a cookie for browsers."""

import asyncio
from typing import Annotated

import structlog
from msgspec import Meta, Struct
from starlette.responses import Response

from gateway import access
from gateway.times import SECOND
from gateway.web.gate import COOKIE, session_of
from gateway.web.route import Call, Refusal, Route, json_reply


class Login(Struct):
    username: Annotated[str, Meta(max_length=access.LONGEST_NAME)]
    password: Annotated[str, Meta(max_length=access.LONGEST_PASSWORD)]


class LoggedIn(Struct):
    session: str


async def start_session(call: Call, name: str, password: str) -> str:
    """Raises a Refusal: 401, or 429 after too many failures."""
    store, clock, logins = call.runtime.store, call.runtime.clock, call.shared.logins
    address = call.request.client.host if call.request.client else ""

    def refuse_if_throttled() -> None:
        if wait_s := -(-logins.wait(address, name, clock.monotonic()) // SECOND):
            raise Refusal(429, f"too many failed logins; try again in {wait_s} s", {"Retry-After": str(wait_s)})

    refuse_if_throttled()
    async with logins.turn:
        refuse_if_throttled()
        user = store.accounts.named("user", name)
        hashed = store.accounts.password_hash(user) if user else None
        if not (matches := await asyncio.to_thread(access.password_matches, password, hashed)):
            logins.fail(address, name, clock.monotonic())
            structlog.get_logger().warning("a login failed", address=address)  # a name may be a mistyped password

    def start() -> str | None:
        is_unchanged = user and store.accounts.password_hash(user) == hashed
        return access.start_session(store, user, clock.now()) if user and is_unchanged else None

    if matches and (session := await call.write(start)):
        return session
    raise Refusal(401, "wrong name or password", {"WWW-Authenticate": "Bearer"})


def with_cookie(call: Call, response: Response, session: str) -> Response:
    """Lax, so that a link in a notification opens signed in. An empty session clears the cookie."""
    life_s = access.SESSION_LIFE // SECOND if session else 0
    is_tls = call.request.scope["scheme"] == "https"
    response.set_cookie(COOKIE, session, life_s, secure=is_tls, httponly=True, samesite="lax")
    return response


async def login(call: Call) -> Response:
    """Start a session."""
    given = await call.json(Login)
    session = await start_session(call, given.username, given.password)
    return with_cookie(call, json_reply(LoggedIn(session)), session)


async def logout(call: Call) -> Response:
    """End the session that this request carries."""
    await call.write(lambda: access.end_session(call.runtime.store, session_of(call.request)))
    return with_cookie(call, json_reply({}), "")


ROUTES = [
    Route("POST", "/api/login", "public", login, body=Login, reply=LoggedIn, most_bytes=16 * 1024),
    Route("POST", "/api/logout", "viewer", logout, reply=dict),
]
