"""Hands one message to Apprise, in a process that ends with it."""

import asyncio
import json
import subprocess
import sys
from contextlib import suppress
from typing import Literal

from gateway.errors import UserError

Kind = Literal["info", "success", "warning", "failure"]
_CHILD = (sys.executable, "-P", "-m", "gateway.notify.child")
_LONGEST_S = 60


def check_url(url: str) -> None:
    """Sends nothing. Raises UserError."""
    child = subprocess.run(_CHILD, input=json.dumps({"url": url}).encode(), capture_output=True)
    if child.returncode:
        raise _failure(child.stdout)


async def send(url: str, title: str, body: str, kind: Kind) -> None:
    """Returns once the service has accepted it. Raises UserError."""
    request = json.dumps({"url": url, "title": title, "body": body, "kind": kind}).encode()
    pipe = subprocess.PIPE
    child = await asyncio.create_subprocess_exec(*_CHILD, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    try:
        said, _ = await asyncio.wait_for(child.communicate(request), _LONGEST_S)
    except TimeoutError:
        raise UserError("the service did not answer in time") from None
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
    if child.returncode:
        raise _failure(said)


def _failure(said: bytes) -> UserError:
    return UserError(said.decode(errors="replace").strip() or "Apprise failed on this URL")
