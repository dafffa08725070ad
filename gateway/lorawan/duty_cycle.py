"""One transmitter's airtime in the last hour. A forwarder does not count it, so the server must."""

from collections import defaultdict, deque
from collections.abc import Sequence

from gateway.lorawan.regions import Band, Window
from gateway.times import HOUR


class DutyCycle:
    def __init__(self, bands: Sequence[Band]) -> None:
        self._bands = bands
        self._sent = defaultdict[Band, deque[tuple[int, float]]](deque)

    def allows(self, window: Window, length: int, now: int) -> bool:
        if not (band := self._band(window)):
            return True
        sent = self._sent[band]
        while sent and sent[0][0] < now - HOUR:
            sent.popleft()
        return sum(airtime for _, airtime in sent) + window.rate.airtime_ms(length) <= band.duty_cycle * HOUR

    def spend(self, window: Window, length: int, now: int) -> None:
        if band := self._band(window):
            airtime = window.rate.airtime_ms(length)
            self._sent[band].append((now + window.delay_s * 1000 + round(airtime), airtime))

    def _band(self, window: Window) -> Band | None:
        return next((band for band in self._bands if band.low <= window.frequency < band.high), None)
