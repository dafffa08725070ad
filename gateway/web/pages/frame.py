"""What every page shares: its frame, its static files, and how it reads a form and tells of a mistake."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import parse_qsl, urlencode
from zlib import crc32

import msgspec
from starlette.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse

from gateway.errors import StorageError, UserError
from gateway.model import Device
from gateway.report.rendering import stylesheet, templates
from gateway.store.readers import Busy
from gateway.web.pages import is_browser
from gateway.web.route import Call, Refusal

T = TypeVar("T")
_FOLDER = Path(__file__).parent
_STATIC = {"pages.css": "text/css", "pages.js": "text/javascript", "icon.svg": "image/svg+xml"}
_OWN_ADDRESS = re.compile(r"/(?:[a-z?][!-~]*)?")


def address(path: str, **query: object) -> str:
    given = {key.rstrip("_"): value for key, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def page(call: Call, template: str, status: int = 200, /, **values: object) -> Response:
    runtime, scope = call.runtime, call.request.scope
    values = {
        "account": None if scope["path"].startswith(("/login", "/static")) else call.account,
        "site": runtime.store.site,
        "zone": runtime.config.timezone,
        "now": runtime.clock.now(),
        "is_failing": runtime.trouble is not None,
        "here": f"{scope['path']}?{urlencode(call.request.query_params.multi_items())}".rstrip("?"),
        "address": address,
    } | values
    return HTMLResponse(_render(template, values), status)


def refusal_page(refusal: Refusal, headers: Mapping[str, str]) -> Response:
    """It is made without the store, which may be what has failed."""
    problem = "there is no such page" if refusal.status in (404, 405) else str(refusal)
    return HTMLResponse(_render("error", {"account": None, "problem": problem}), refusal.status, headers)


def _render(template: str, values: Mapping[str, object]) -> str:
    return templates(_FOLDER / "templates").get_template(f"{template}.html").render(values, version=_version())


async def with_errors_as_pages(handler: Callable[[Call], Awaitable[Response]], call: Call) -> Response:
    try:
        return await handler(call)
    except (Refusal, UserError) as error:
        if isinstance(error, StorageError) or not is_browser(call.request):
            raise
        status = error.status if isinstance(error, Refusal) else 429 if isinstance(error, Busy) else 400
        return page(call, "error", status, problem=str(error))


async def form(call: Call, shape: type[T]) -> T:
    try:
        return msgspec.convert(dict(parse_qsl((await call.body()).decode(errors="replace"))), shape, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"the form: {error}") from None


def go_on(wanted: str) -> Response:
    """Only to a page of this gateway."""
    return RedirectResponse(wanted if _OWN_ADDRESS.fullmatch(wanted) else "/", 303)


def csv_download(parts: AsyncIterator[str], *name: str) -> Response:
    async def marked() -> AsyncIterator[str]:
        yield "\N{ZERO WIDTH NO-BREAK SPACE}"  # or Excel does not read it as UTF-8
        async for part in parts:
            yield part

    file = re.sub(r"[^A-Za-z0-9]+", "-", "-".join(name))[:120].strip("-")
    return StreamingResponse(marked(), 200, {"Content-Disposition": f'attachment; filename="{file}.csv"'}, "text/csv")


def matches(device: Device, search: str) -> bool:
    """Every word is somewhere in its row."""
    row = " ".join([device.name, device.deviceid, *device.columns.values()]).casefold()
    return all(word in row for word in search.casefold().split())


async def static(call: Call) -> Response:
    if (name := call.request.path_params["file"]) not in _STATIC:
        raise Refusal(404, "there is no such file")
    is_versioned = call.request.query_params.get("v") == _version()
    return Response(_static(name), 200, {"Cache-Control": f"max-age={31_536_000 * is_versioned}"}, _STATIC[name])


@cache
def _static(name: str) -> bytes:
    return (stylesheet() if name == "pages.css" else "").encode() + (_FOLDER / "static" / name).read_bytes()


@cache
def _version() -> str:
    return f"{crc32(b''.join(map(_static, _STATIC))):x}"
