"""Lines from a serial bridge. The port may be missing, come and go, and print noise as its board boots."""

import asyncio
import os
import re
import termios

import serial

from gateway.config.radio import SerialInput
from gateway.envelopes.lines import without_noise
from gateway.inputs import Input
from gateway.model import MAX_MESSAGE_BYTES, Health, Message
from gateway.runtime import Runtime

_READ_BYTES = 64 * 1024


class LineFramer:
    """Cuts bytes into lines. Of an overlong line it keeps just enough to be refused."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        first, *later = re.split(rb"[\r\n]", data)
        self._unfinished += first
        del self._unfinished[MAX_MESSAGE_BYTES + 1 :]
        if not later:
            return []
        lines = [bytes(self._unfinished), *later[:-1]]
        self._unfinished = bytearray(later[-1])
        return [line for line in lines if line]


class SerialBridge(Input):
    def __init__(self, name: str, settings: SerialInput, runtime: Runtime) -> None:
        super().__init__(name, runtime)
        self._settings = settings

    async def connect_and_serve(self) -> None:
        try:
            port = serial.Serial(str(self._settings.port), self._settings.baud, timeout=0, exclusive=True)
        except (termios.error, ValueError) as error:
            raise OSError(f"the port cannot be set up: {error}") from None
        with port:
            self.report(Health(True))
            framer = LineFramer()
            while True:
                lines = framer.feed(await _read(port.fileno()))
                now = self._clock.now()
                if bodies := [body for body in map(without_noise, lines) if body]:
                    await self._runtime.commit([Message(self.name, body, now) for body in bodies])


async def _read(descriptor: int) -> bytes:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(descriptor)
    if data := os.read(descriptor, _READ_BYTES):
        return data
    raise OSError("the device was unplugged")
