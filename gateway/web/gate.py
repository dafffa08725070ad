"""The one way in: every request is checked against its route's declaration before a handler sees it."""

import base64
from collections.abc import Awaitable, Callable
from urllib.parse import quote

import structlog
from starlette import routing
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response

from gateway import access
from gateway.errors import StorageError, UserError
from gateway.runtime import Runtime
from gateway.store.accounts import Account
from gateway.store.database import OutOfTime
from gateway.store.readers import Busy
from gateway.web.pages import is_browser
from gateway.web.route import Call, Refusal, Route, Shared, json_reply

COOKIE, SESSION_HEADER = "rimegate_session", "OD-SESSION"
_UNLESS_SET = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def application(shared: Shared) -> Starlette:
    routes = [routing.Route(each.path, _endpoint(each, shared), methods=[each.method]) for each in shared.routes]
    failures = (Refusal, UserError, HTTPException, ClientDisconnect)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, _error_reply))


def _endpoint(route: Route, shared: Shared) -> Callable[[Request], Awaitable[Response]]:
    async def serve(request: Request) -> Response:
        account = None
        if route.role != "public":
            with shared.runtime.store.database.errors_in_words():
                account = _identify(request, shared.runtime)
            if not account and route.sign_in:
                wanted = f"{quote(request.scope['path'])}?{request.scope['query_string'].decode('latin-1')}"
                return RedirectResponse(f"{route.sign_in}?next={quote(wanted.rstrip('?'))}", 303)
            if not account:
                raise Refusal(401, "this needs a valid token or session", {"WWW-Authenticate": "Bearer"})
            if not account.has_role(route.role):
                raise Refusal(403, f"this needs the role {route.role}")
        if route.method != "GET" and _may_be_forged(request, by_cookie=account is not None and _has_no_header(request)):
            raise Refusal(403, "a browser may send this only from the gateway's own pages")
        response = await route.handler(Call(request, route, shared, account))
        for header, value in _UNLESS_SET.items():
            response.headers.setdefault(header, value)
        return response

    return serve


def session_of(request: Request) -> str:
    return request.headers.get(SESSION_HEADER, request.cookies.get(COOKIE, ""))


def _has_no_header(request: Request) -> bool:
    return "authorization" not in request.headers and SESSION_HEADER not in request.headers


def _identify(request: Request, runtime: Runtime) -> Account | None:
    """The first credential that is there decides, even if it is wrong."""
    store, now = runtime.store, runtime.clock.now()
    if "authorization" not in request.headers:
        return access.by_session(store, session_of(request), now)
    scheme, _, credential = request.headers["authorization"].partition(" ")
    if scheme.lower() == "bearer":
        return access.by_token(store, credential.strip(), now)
    if scheme.lower() != "basic":
        return None
    try:
        name, _, token = base64.b64decode(credential).decode().partition(":")
    except ValueError:
        return None
    account = access.by_token(store, token, now)
    return account if account and account.name == name else None


def _may_be_forged(request: Request, *, by_cookie: bool) -> bool:
    """Browsers say where a request comes from. One that relies on the cookie has to."""
    if site := request.headers.get("sec-fetch-site"):  # sent only to HTTPS and loopback
        return site != "same-origin"
    if origin := request.headers.get("origin"):
        return origin.partition("://")[2] != request.headers.get("host")
    return by_cookie


async def _error_reply(request: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            refusal = error
        case HTTPException():
            refusal = Refusal(error.status_code, error.detail, error.headers)
        case Busy():
            refusal = Refusal(429, str(error), {"Retry-After": "1"})
        case OutOfTime():
            refusal = Refusal(422, str(error))
        case StorageError():
            structlog.get_logger().error("a request failed", detail=str(error))
            refusal = Refusal(503, "the gateway's database is failing; its log says why")
        case _:
            refusal = Refusal(400, str(error))
    headers = _UNLESS_SET | dict(refusal.headers or {})
    if is_browser(request):
        from gateway.web.pages.frame import refusal_page

        return refusal_page(refusal, headers)
    body = {"status": refusal.status, "title": str(refusal), "details": refusal.details}
    return json_reply(body, refusal.status, headers)
