"""The ways out: a pty, a broker, or stdout."""

import fcntl
import os
import select
import struct
import termios
import time
import tty
from collections import deque
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from threading import Event
from urllib.parse import unquote, urlsplit

from firmware_sim.formats import wrap
from firmware_sim.lht65 import Frame

_BOOT_NOISE = b"\x00\xff\xfe\x1b[0m\r\nrst:0x1 (POWERON_RESET)\r\nLoRa bridge ready\r\n"
_PATIENCE_S = 30


class Wire(AbstractContextManager["Wire"]):
    """Stdout, and the shape of the others."""

    def wait_for_listener(self, stop: Event) -> None:
        pass

    def send(self, frame: Frame, text: str, stop: Event) -> None:
        print(text, flush=True)

    def __exit__(self, *error: object) -> None:
        pass


class Pty(Wire):
    """A serial bridge, plugged in at `link` for as long as this is open."""

    def __init__(self, link: Path) -> None:
        self._link = link
        self._bridge, self._port = os.openpty()
        tty.setraw(self._port)
        fcntl.ioctl(self._bridge, termios.TIOCPKT, struct.pack("i", 1))
        os.set_blocking(self._bridge, False)
        if link.is_symlink():
            link.unlink()
        link.symlink_to(os.ttyname(self._port))

    def wait_for_listener(self, stop: Event) -> None:
        """Opening a port discards what waits in it, which packet mode lets this side see."""
        while not stop.is_set():
            if self._read()[0] & termios.TIOCPKT_FLUSHREAD:
                self.write(_BOOT_NOISE, stop)
                return

    def _read(self) -> bytes:
        """A status byte, and what the port was sent in the next moment."""
        return os.read(self._bridge, 1024) if select.select([self._bridge], [], [], 0.1)[0] else b"\0"

    def send(self, frame: Frame, text: str, stop: Event) -> None:
        self.write(text.encode() + b"\r\n", stop)

    def write(self, data: bytes, stop: Event | None = None) -> None:
        while data and not (stop and stop.is_set()):
            if select.select([], [self._bridge], [], 0.1)[1]:
                data = data[os.write(self._bridge, data) :]

    def __exit__(self, *error: object) -> None:
        for _ in range(40):  # closing discards what has not been read
            time.sleep(0.05)
            if not select.select([self._port], [], [], 0)[0]:
                break
        self._link.unlink(missing_ok=True)
        os.close(self._bridge)
        os.close(self._port)


class Broker(Wire):
    """Publishes at QoS 1. `topic` may hold {dev_eui}."""

    def __init__(self, url: str, topic: str) -> None:
        from paho.mqtt.client import Client, MQTTMessageInfo
        from paho.mqtt.enums import CallbackAPIVersion

        parts, self._topic = urlsplit(url), topic
        if parts.scheme not in ("mqtt", "mqtts") or not parts.hostname:
            raise ValueError("write the broker as mqtt://HOST:PORT")
        self._unconfirmed = deque[MQTTMessageInfo]()
        self._client = Client(CallbackAPIVersion.VERSION2)
        if parts.username:
            self._client.username_pw_set(unquote(parts.username), unquote(parts.password or ""))
        if parts.scheme == "mqtts":
            self._client.tls_set()
        self._client.connect(parts.hostname, parts.port or (8883 if parts.scheme == "mqtts" else 1883))
        self._client.loop_start()

    def send(self, frame: Frame, text: str, stop: Event) -> None:
        topic = self._topic.replace("{dev_eui}", frame.dev_eui.lower())
        self._unconfirmed.append(self._client.publish(topic, text, qos=1))
        self._confirm_all_but(100)

    def _confirm_all_but(self, count: int) -> None:
        while len(self._unconfirmed) > count:
            message = self._unconfirmed.popleft()
            try:
                message.wait_for_publish(_PATIENCE_S)
                confirmed = message.is_published()
            except RuntimeError:
                confirmed = False
            if not confirmed:
                self._unconfirmed.clear()
                raise ConnectionError("the broker did not take a message")

    def __exit__(self, *error: object) -> None:
        try:
            self._confirm_all_but(0)
        finally:
            self._client.disconnect()
            self._client.loop_stop()


def play(
    frames: Iterable[Frame],
    wire: Wire,
    format_: str,
    speed: float | None,
    stop: Event,
    start_s: float | None = None,
) -> int:
    """Sends the frames at `speed` times real time, or flat out, and counts them.

    They are dated from `start_s` in simulated time or, without it, as they leave.
    """
    wire.wait_for_listener(stop)
    began, sent = time.monotonic(), 0
    for frame in frames:
        if stop.wait(max(0, began + frame.elapsed_s / speed - time.monotonic()) if speed else 0):
            break
        wire.send(frame, wrap(frame, format_, time.time() if start_s is None else start_s + frame.elapsed_s), stop)
        sent += 1
    return sent
