"""A LoRa modem on a serial port, which is set up to hear one channel and never transmits."""

import asyncio
from collections import Counter

from gateway.config.radio import SerialInput, hertz
from gateway.inputs.serial import Port, SerialBridge
from gateway.inputs.tally import Tally
from gateway.lorawan.modems import DIALECTS, Event, Packet, Reader
from gateway.model import Health, Message, RawFrame
from gateway.runtime import Runtime

_REPLY_S, _PAUSE_S = 1.0, 0.05  # for a reply to begin, and to be over
_RETRY_S = 30
_SET_UP_AGAIN_S = 30 * 60  # not every modem says when it has restarted


class Modem(SerialBridge):
    def __init__(self, name: str, settings: SerialInput, runtime: Runtime) -> None:
        super().__init__(name, settings, runtime)
        assert settings.frequency and settings.sf
        self._dialect = DIALECTS[settings.dialect]
        self._commands = self._dialect.commands(hertz(settings.frequency), settings.sf)
        self._baud = settings.baud or self._dialect.baud

    async def _serve(self, port: Port, tally: Tally) -> None:
        self._port, self._tally, self._reader = port, tally, Reader(self._dialect)
        while True:
            problem = await self._set_up()
            self.report(Health(not problem, problem))
            while (events := await self._listen(_SET_UP_AGAIN_S if self.health.up else _RETRY_S)) is not None:
                if "banner" in events:
                    break

    async def _set_up(self) -> str:
        """What went wrong, if anything. Packets that come meanwhile are taken."""
        answered, refused, commands = False, list[str](), list(self._commands)
        restarts_left = 2  # a change of mode restarts some modems
        while commands:
            command = commands.pop(0)
            self._port.write_line(command.removeprefix("?"))
            replies = await self._reply()
            answered |= bool(replies)
            if "banner" in replies and restarts_left:
                refused, commands, restarts_left = [], list(self._commands), restarts_left - 1
            elif "error" in replies and not command.startswith("?"):
                refused.append(command)
        if refused:
            return f"the modem refused {refused[0]}; check dialect, frequency and its firmware"
        return "" if answered else "the modem does not answer; check dialect and baud"

    async def _reply(self) -> list[Event]:
        replies, loop = list[Event](), asyncio.get_running_loop()
        deadline = loop.time() + _REPLY_S
        while (left_s := deadline - loop.time()) > 0:
            if (events := await self._listen(_PAUSE_S if replies else left_s)) is None:
                break
            replies += events
        return replies

    async def _listen(self, within_s: float) -> list[Event] | None:
        """None when the modem has printed nothing."""
        data = await self._port.receive(4 * _PAUSE_S if self._reader.held else within_s)
        events = self._reader.feed(data) if data else self._reader.flush()
        if "deaf" in events:
            self._port.write_line(self._commands[-1])
        self._tally.add(Counter(noise=events.count("damaged")))
        now = self._clock.now()
        frames = [RawFrame(each.phy, each.rssi, each.snr) for each in events if isinstance(each, Packet)]
        if frames:
            self.report(Health(True))
        if ours := [frame for frame in frames if self._is_ours(frame, self._tally)]:
            await self._runtime.commit([Message(self.name, frame.line(), now) for frame in ours])
        return events if data or events else None
