"""Signing in and out in a browser."""

from msgspec import Struct
from starlette.responses import Response

from gateway import access
from gateway.web.gate import session_of
from gateway.web.login import start_session, with_cookie
from gateway.web.pages import is_browser
from gateway.web.pages.frame import form, go_on, page
from gateway.web.route import Call, Refusal


class _Arrival(Struct):
    next: str = "/"
    key: str = ""


class _Login(Struct):
    username: str = ""
    password: str = ""
    next: str = "/"


async def show(call: Call) -> Response:
    arrival = call.query(_Arrival)
    if arrival.key and (session := await _by_link(call, arrival.key)):
        return with_cookie(call, go_on(arrival.next), session)
    return _login_page(call, _Login(next=arrival.next), "this link has expired" if arrival.key else None)


async def _by_link(call: Call, key: str) -> str | None:
    """The key is a short session of a user who has no password. Only the demo makes one."""
    store, now = call.runtime.store, call.runtime.clock.now()
    account = access.by_session(store, key, now)
    if not account or store.accounts.password_hash(account):
        return None
    return await call.write(lambda: access.start_session(store, account, now))


async def sign_in(call: Call) -> Response:
    given = await form(call, _Login)
    try:
        session = await start_session(call, given.username.strip()[: access.LONGEST_NAME + 1], given.password)
    except Refusal as refusal:
        if not is_browser(call.request):
            raise
        return _login_page(call, given, str(refusal), refusal.status)
    return with_cookie(call, go_on(given.next), session)


def _login_page(call: Call, given: _Login, problem: str | None, status: int = 200) -> Response:
    return page(call, "login", status, username=given.username, next=given.next, problem=problem)


async def sign_out(call: Call) -> Response:
    await call.write(lambda: access.end_session(call.runtime.store, session_of(call.request)))
    return with_cookie(call, go_on("/login"), "")
