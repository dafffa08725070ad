"""What the server says of itself: its health, and the OpenAPI description of its routes."""

import asyncio
import inspect
import re
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct
from starlette.responses import Response

from gateway.web.gate import COOKIE, SESSION_HEADER
from gateway.web.route import Call, Route, json_reply

_PATH_PARAMETER = re.compile(r"\{(\w+)(?::\w+)?\}")
_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"},
    "basic": {"type": "http", "scheme": "basic", "description": "The token's name, and the JWT as the password."},
    "session": {"type": "apiKey", "in": "header", "name": SESSION_HEADER},
    "cookie": {"type": "apiKey", "in": "cookie", "name": COOKIE},
}


class Condition(Struct):
    status: Literal["ok", "degraded", "failing"]


class Problem(Struct):
    status: int
    title: str
    details: dict[str, Any]


async def healthz(call: Call) -> Response:
    """Whether the gateway works."""
    status = call.runtime.condition()
    return json_reply({"status": status}, 503 if status == "failing" else 200)


async def openapi(call: Call) -> Response:
    """This description."""
    return json_reply(await asyncio.to_thread(_describe, call.shared.routes))


def _describe(routes: Sequence[Route]) -> dict[str, Any]:
    from importlib.metadata import version

    components: dict[str, Any] = {}

    def schema(shape: Any) -> dict[str, Any]:
        shape = shape() if inspect.isfunction(shape) else shape
        [described], parts = msgspec.json.schema_components([shape], ref_template="#/components/schemas/{name}")
        components.update(parts)
        return described

    def content(shape: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schema(shape)}}} if shape else {}

    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        parameters = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in _PATH_PARAMETER.findall(route.path)
        ] + [
            {"name": field.encode_name, "in": "query", "required": field.required, "schema": schema(field.type)}
            for field in (msgspec.structs.fields(route.query) if route.query else ())
        ]
        is_public = route.role == "public"
        paths.setdefault(_PATH_PARAMETER.sub(r"{\1}", route.path), {})[route.method.lower()] = {
            "summary": inspect.getdoc(route.handler) or "",
            "description": "Open to all." if is_public else f"Needs the role {route.role}.",
            "security": [] if is_public else [{name: []} for name in _SCHEMES],
            "parameters": parameters,
            **({"requestBody": {"required": True, **content(route.body)}} if route.body else {}),
            "responses": {
                "200": {"description": "Done.", **content(route.reply)},
                "4XX": {"description": "Refused.", **content(Problem)},
                "503": {"description": "The database is failing."},
            },
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "rimegate", "version": version("rimegate")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": _SCHEMES},
    }


ROUTES = [
    Route("GET", "/healthz", "public", healthz, reply=Condition),
    Route("GET", "/api/openapi.json", "viewer", openapi, reply=dict),
]
