"""Lines from a serial bridge. The port may be missing, come and go, and print noise as its board boots."""

import asyncio
import os
import re
import termios
from collections import Counter
from contextlib import suppress

import serial

from gateway.config.radio import SerialInput
from gateway.envelopes.lines import raw_frame, without_noise
from gateway.inputs import Input
from gateway.inputs.tally import Tally
from gateway.model import MAX_MESSAGE_BYTES, Health, Message, RawFrame
from gateway.runtime import Runtime
from gateway.worker import rest

_READ_BYTES = 64 * 1024
_USUAL_BAUD = 115200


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


class Port(serial.Serial):
    async def receive(self, within_s: float | None = None) -> bytes:
        """Empty if nothing came in time."""
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self.fileno(), readable.set)
        try:
            await rest(readable, within_s)
        finally:
            loop.remove_reader(self.fileno())
        if not readable.is_set():
            return b""
        if data := os.read(self.fileno(), _READ_BYTES):
            return data
        raise OSError("the device was unplugged")

    def write_line(self, text: str) -> None:
        with suppress(BlockingIOError):  # a modem that reads nothing shows by not answering
            os.write(self.fileno(), text.encode() + b"\r\n")


class SerialBridge(Input):
    def __init__(self, name: str, settings: SerialInput, runtime: Runtime) -> None:
        super().__init__(name, runtime)
        self._path, self._baud = settings.port, settings.baud or _USUAL_BAUD

    async def connect_and_serve(self) -> None:
        try:
            port = Port(str(self._path), self._baud, timeout=0, exclusive=True)
        except (termios.error, ValueError) as error:
            raise OSError(f"the port cannot be set up: {error}") from None
        with port, Tally(self.name, self._store) as tally:
            await self._serve(port, tally)

    async def _serve(self, port: Port, tally: Tally) -> None:
        self.report(Health(True))
        framer = LineFramer()
        while True:
            bodies = [without_noise(line) for line in framer.feed(await port.receive())]
            now = self._clock.now()
            tally.add(Counter(noise=bodies.count(None)))
            wanted = [body for body in bodies if body and self._is_ours(raw_frame(body), tally)]
            if wanted:
                await self._runtime.commit([Message(self.name, body, now) for body in wanted])

    def _is_ours(self, frame: RawFrame | None, tally: Tally) -> bool:
        """A radio hears everybody. What is not a raw frame was meant for us."""
        if frame and (reason := self._runtime.intake.network.screen(frame.phy)):
            tally.add(Counter([reason]))
            return False
        return True
