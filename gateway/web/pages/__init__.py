"""The dashboard. Its modules and templates load when a page is first asked for, so an idle daemon pays nothing."""

import asyncio
from importlib import import_module
from typing import Literal

from starlette.requests import Request
from starlette.responses import Response

from gateway.store.accounts import Role
from gateway.web.route import Call, Route


def is_browser(request: Request) -> bool:
    """It gets its errors as pages. Other callers get them in JSON, as everybody does from the API."""
    return "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/api/")


def _page(
    path: str,
    name: str,
    summary: str,
    role: Role | Literal["public"] = "viewer",
    method: Literal["GET", "POST"] = "GET",
) -> Route:
    """`name` is that of the handler, as in `module.function`."""
    module, function = name.split(".")

    async def handler(call: Call) -> Response:
        frame, page = await asyncio.to_thread(
            lambda: [import_module(f"{__name__}.{each}") for each in ("frame", module)]
        )
        response: Response = await frame.with_errors_as_pages(getattr(page, function), call)
        return response

    handler.__name__, handler.__doc__ = f"{module}_{function}", summary
    return Route(method, path, role, handler, sign_in=None if role == "public" else "/login")


ROUTES = [
    _page("/", "overview.show", "The page of every unit, trouble first."),
    _page("/unit", "unit.show", "The page of one unit."),
    _page("/unit.csv", "unit.download", "One unit's readings as CSV."),
    _page("/alerts", "alerts.show", "The page of open and past alerts."),
    _page(
        "/alerts", "alerts.act", "Acknowledge or close an alert, or silence a unit, from a page.", "operator", "POST"
    ),
    _page("/commissioning", "commissioning.show", "The page of sensors that have and have not been heard."),
    _page("/gateway", "machine.show", "The page of the gateway itself."),
    _page("/report", "reports.ask", "The page that asks for a report."),
    _page("/report/made", "reports.make", "The audit report, as HTML or CSV."),
    _page("/login", "signing.show", "The login page.", "public"),
    _page("/login", "signing.sign_in", "Start a session from the login page.", "public", "POST"),
    _page("/logout", "signing.sign_out", "End the session from a page.", method="POST"),
    _page("/static/{file}", "frame.static", "The stylesheet, the script and the icon.", "public"),
]
