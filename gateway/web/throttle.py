"""Counts failed logins. A stranger's guesses at a name shut out the stranger long before its owner."""

import asyncio
from collections import deque

from gateway.times import MINUTE

WINDOW = 5 * MINUTE
_PER_PAIR, _PER_ADDRESS, _PER_NAME = 5, 20, 50


class Throttle:
    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        """Held across a try, so that guesses sent together are counted one by one, and one hash runs at a time."""
        self._failures: deque[tuple[int, str, str]] = deque()  # no more than can be hashed in a window

    def wait(self, address: str, name: str, now: int) -> int:
        """How long until this client may try this name, in milliseconds."""
        while self._failures and self._failures[0][0] <= now - WINDOW:
            self._failures.popleft()
        counted = (
            (_PER_PAIR, [time for time, *who in self._failures if who == [address, name]]),
            (_PER_ADDRESS, [time for time, other, _ in self._failures if other == address]),
            (_PER_NAME, [time for time, _, other in self._failures if other == name]),
        )
        return max((times[-most] + WINDOW - now for most, times in counted if len(times) >= most), default=0)

    def fail(self, address: str, name: str, now: int) -> None:
        self._failures.append((now, address, name))
