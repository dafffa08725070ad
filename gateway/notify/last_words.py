"""A daemon that cannot use its database, or meets a bug, ends without an alert. People are told all the same."""

import asyncio
import os
import socket
from contextlib import suppress
from pathlib import Path

from gateway.config import Config
from gateway.config.notify import Notify
from gateway.errors import UserError
from gateway.notify.sending import send
from gateway.times import HOUR, SECOND


def tell(config: Config, cause: str, now: int) -> None:
    """Once an hour, however often systemd tries again. Its runtime folder is in memory, so a bad card leaves it be."""
    marker = Path(os.environ.get("RUNTIME_DIRECTORY", config.database.parent), f"{config.database.name}-told")
    with suppress(OSError):
        if abs(now - marker.stat().st_mtime * SECOND) < HOUR:
            return
    title, body = f"{config.site or socket.gethostname()}: rimegate cannot run", f"Nothing is watched: {cause}"
    told = [route for route in config.routes.values() if asyncio.run(_sent(route, title, body))]
    if told:
        with suppress(OSError):
            marker.touch(0o600)


async def _sent(route: Notify, title: str, body: str) -> bool:
    with suppress(UserError):
        await send(route.secret(), title, body, "failure")
        return True
    return False
