"""A packet forwarder's UDP socket. The input is up for as long as a forwarder keeps calling."""

import asyncio
from contextlib import closing, suppress
from functools import partial
from typing import Any

from gateway.config.radio import ConcentratorInput
from gateway.errors import UserError
from gateway.inputs import Input
from gateway.inputs.tally import Tally
from gateway.radio.switchboard import Heard, Switchboard, Transmission
from gateway.runtime import Runtime
from gateway.times import SECOND
from gateway.worker import in_words, rest

_IDLE_S = 1.0


class Concentrator(Input, asyncio.DatagramProtocol):
    def __init__(self, name: str, settings: ConcentratorInput, runtime: Runtime) -> None:
        super().__init__(name, runtime)
        self._listen = settings.listen
        self._board = Switchboard(name, settings, self._store, self._clock)
        self._called = asyncio.Event()

    async def connect_and_serve(self) -> None:
        loop, address = asyncio.get_running_loop(), (self._listen.host, self._listen.port)
        try:
            self._socket, _ = await loop.create_datagram_endpoint(lambda: self, local_addr=address)
        except OSError as error:
            raise UserError(f"cannot listen on {self._listen}: {in_words(error)}") from None
        with closing(self._socket), Tally(self.name, self._store) as tally:
            try:
                while True:
                    await self._take(self._board.ripe())
                    tally.add(self._board.counts)
                    self._board.counts.clear()
                    self.report(self._board.health())
                    await self._rest()
            finally:  # what was acknowledged cannot be asked for again
                if last := self._board.ripe(all_=True):
                    with suppress(UserError), self._store.transaction():
                        self._serve(last)

    def datagram_received(self, data: bytes, addr: Any) -> None:
        self._board.hear(data, addr)
        self._send()
        self._called.set()

    async def _take(self, batch: list[Heard]) -> None:
        if batch or self._board.unsent:
            self._board.transmit(await self._runtime.write(partial(self._serve, batch)))
            self._send()

    def _serve(self, batch: list[Heard]) -> list[Transmission]:
        intake = self._runtime.intake
        return self._board.serve(batch, intake.network, intake.take)

    async def _rest(self) -> None:
        wait = self._board.wait()
        self._called.clear()
        await rest(self._called, _IDLE_S if wait is None else wait / SECOND)

    def _send(self) -> None:
        for datagram, address in self._board.outbox:
            self._socket.sendto(datagram, address)
        self._board.outbox.clear()
