"""Tells systemd how the service is doing (sd_notify). Outside a Type=notify unit it does nothing."""

import os
import socket
import time
from contextlib import suppress


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
            sender.sendto(state.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)


class Watchdog:
    def __init__(self) -> None:
        self._interval_s = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 / 4
        self._next = 0.0

    def feed(self) -> None:
        if self._interval_s and time.monotonic() >= self._next:
            self._next = time.monotonic() + self._interval_s
            notify("WATCHDOG=1")
