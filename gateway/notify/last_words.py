"""A daemon that cannot use its database cannot start, and so cannot raise an alert. People are told all the same."""

import asyncio
import socket
from contextlib import suppress

from gateway.config import Config
from gateway.config.notify import Notify
from gateway.errors import StorageError, UserError
from gateway.notify.sending import send
from gateway.times import HOUR, SECOND


def tell(config: Config, error: StorageError, now: int) -> None:
    """Once an hour, however often systemd tries again. An empty file's date needs no room on the disk."""
    marker = config.database.with_name(f"{config.database.name}-told")
    with suppress(OSError):
        if not config.routes or (marker.exists() and abs(now - marker.stat().st_mtime * SECOND) < HOUR):
            return
        marker.touch(0o600)
        title, body = f"{config.site or socket.gethostname()}: rimegate cannot start", f"Nothing is watched: {error}"
        told = [route for route in config.routes.values() if asyncio.run(_sent(route, title, body))]
        if not told:
            marker.unlink()


async def _sent(route: Notify, title: str, body: str) -> bool:
    with suppress(UserError):
        await send(route.secret(), title, body, "failure")
        return True
    return False
