"""The driver's side of MQTT."""

import contextlib
import json
import socket
import struct
import threading
import time
from datetime import datetime

from tests.harness import wait_for

HOST = "127.0.0.1"


def field(text):
    return struct.pack(">H", len(text)) + text.encode()


def packet(kind, body):
    head, n = bytearray([kind]), len(body)
    while n > 127:
        head.append(n & 127 | 128)
        n >>= 7
    return bytes(head) + bytes([n]) + body


class Client:
    """Just enough MQTT 3.1.1, so that the driver costs far less than what it measures."""

    def __init__(self, port, name, on_message=None, topic=None, qos=0):
        self.sock = socket.create_connection((HOST, port))
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.on_message, self.acks, self.ready = on_message, 0, False
        hello = packet(0x10, field("MQTT") + bytes([4, 0 if qos else 2, 0, 0]) + field(name))
        if topic:
            hello += packet(0x82, b"\0\1" + field(topic) + bytes([qos]))
        self.sock.sendall(hello)
        threading.Thread(target=self.read, daemon=True).start()
        if topic:
            wait_for(lambda: self.ready)

    def read(self):
        stream = self.sock.makefile("rb", 1 << 18)
        with contextlib.suppress(OSError, IndexError):
            while head := stream.read(1):
                size = shift = 0
                while (byte := stream.read(1)[0]) & 128:
                    size, shift = size | (byte & 127) << shift, shift + 7
                body, kind = stream.read(size | byte << shift), head[0] >> 4
                if kind == 3:
                    end = 2 + (body[0] << 8 | body[1])
                    self.on_message(self, body[2:end], body[end + (head[0] & 2) :])
                    if head[0] & 2:
                        self.sock.sendall(b"\x40\2" + body[end : end + 2])
                self.acks += kind == 4
                self.ready |= kind == 9


class Sink:
    """Counts cheaply while the clock runs; parses and checks every value afterwards."""

    def __init__(self):
        self.payloads, self.dead, self.uplinks, self.last = [], set(), 0, time.monotonic()

    def __call__(self, client, topic, payload):
        if topic == b"rimegate/bench/readings":
            self.payloads.append(payload)
            self.uplinks += payload.count(b'"humidity"')
            self.last = time.monotonic()
        elif topic == b"rimegate/bench/dead-letters":
            self.dead |= {(letter["deviceid"], letter["time"]) for letter in json.loads(payload)}

    def readings(self):
        for payload in self.payloads:
            for r in json.loads(payload):
                yield (
                    r["deviceid"],
                    round(datetime.fromisoformat(r["time"]).timestamp() * 1000),
                    r["sensor"],
                    r["value"],
                )
