"""JSON lines in a file. Alerts and dead letters go to files beside it, so that each file has one shape."""

import asyncio
import os
import select
import sys
from pathlib import Path
from typing import BinaryIO

import orjson

from gateway import disk
from gateway.clock import Clock
from gateway.config.upstreams import FileUpstream
from gateway.delivery import TryAgain, Upstream
from gateway.errors import UserError
from gateway.model import Item, Log
from gateway.store import Store
from gateway.worker import in_words

_LONGEST_LINE = 2 * 1024 * 1024


class JsonLines(Upstream):
    def __init__(self, settings: FileUpstream, store: Store, clock: Clock) -> None:
        super().__init__(settings.name, store, clock)
        self._path = settings.path
        if self._path.is_dir():
            raise UserError(f"path: {self._path} is a folder; name a file in it")

    async def connect_and_serve(self) -> None:
        await self.deliver()

    async def send(self, log: Log, items: list[Item]) -> None:
        lines = bytearray()
        for item in items:
            lines += orjson.dumps(item, option=orjson.OPT_APPEND_NEWLINE)
        try:
            if self._path == Path("-"):
                await _print(lines)
            else:
                path = self._path if log == "readings" else self._path.with_suffix(f".{log}{self._path.suffix}")
                await asyncio.to_thread(_append, path, lines)
        except OSError as error:
            raise TryAgain(in_words(error)) from None


async def _print(lines: bytearray) -> None:
    """A reader that has stopped must hold up neither the loop nor the daemon's exit."""
    stdout, unsent = sys.stdout.fileno(), memoryview(lines)
    while unsent:
        if select.select([], [stdout], [], 0)[1]:
            unsent = unsent[os.write(stdout, unsent[: select.PIPE_BUF]) :]
        else:
            await asyncio.sleep(0.01)
    await asyncio.sleep(0)


def _append(path: Path, lines: bytearray) -> None:
    """Opened each time, so that logrotate may move the file away."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        is_new = file.tell() == 0
        _mend_last_line(file)
        file.write(lines)
        file.flush()
        os.fsync(file.fileno())
    if is_new:
        disk.sync(path.parent)


def _mend_last_line(file: BinaryIO) -> None:
    """A power cut can leave half an item, which is about to be sent again."""
    size = file.tell()
    if size == 0 or os.pread(file.fileno(), 1, size - 1) == b"\n":
        return
    fragment = os.pread(file.fileno(), _LONGEST_LINE, max(0, size - _LONGEST_LINE)).rpartition(b"\n")[2]
    if fragment.startswith((b"{", b"\0")):
        file.truncate(size - len(fragment))
    else:
        file.write(b"\n")
