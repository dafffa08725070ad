"""One connection to a broker. paho speaks the protocol, and asyncio owns the socket.

That keeps connecting and TLS off paho's blocking calls, and moves many packets with each system call. Each
connection has a new paho client, so nothing queued for a dead connection is sent on the next.
"""

import asyncio
import io
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from hashlib import sha256
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from gateway.config.mqtt import Broker
from gateway.model import MAX_MESSAGE_BYTES
from gateway.tls import tls_context

V3, V5 = MQTTProtocolVersion.MQTTv311, MQTTProtocolVersion.MQTTv5
ANSWER_WITHIN_S = 10
DENIALS = (0x86, 0x87)  # bad user name or password, not authorized
_KEEPALIVE_S = 30
_READ_BYTES = 256 * 1024
_KEPT_OF_A_PACKET = MAX_MESSAGE_BYTES + 65 * 1024  # too large still, after the longest topic


def client_id(broker: Broker, installation: str, name: str) -> str:
    """Fixed, so the session lasts; unlike any other site's; and within MQTT 3.1.1's 23 characters."""
    return broker.client_id or "rimegate" + sha256(f"{installation} {name}".encode()).hexdigest()[:15]


class _Wire:
    """What paho takes for a socket."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._outgoing: list[bytes] = []
        self.incoming = io.BytesIO()

    def recv(self, size: int) -> bytes:
        if data := self.incoming.read(size):
            return data
        raise BlockingIOError

    def send(self, data: bytes) -> int:
        if not self._outgoing:
            asyncio.get_running_loop().call_soon(self.flush)
        self._outgoing.append(data)
        return len(data)

    def flush(self) -> None:
        if self._outgoing and not self._writer.is_closing():
            self._writer.write(b"".join(self._outgoing))
        self._outgoing.clear()

    def acknowledge_at_once(self) -> None:
        """A broker that uses Nagle's rule, as Mosquitto does, holds its next packets until TCP has acknowledged."""
        with suppress(AttributeError, OSError):  # only Linux has it
            self._writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def setblocking(self, flag: bool) -> None:
        pass

    def close(self) -> None:
        pass


class _Client(paho.Client):
    wire: _Wire

    def _create_socket(self) -> Any:
        return self.wire

    def _handle_on_message(self, message: paho.MQTTMessage) -> None:
        """paho's topic matcher leaves a cycle behind for each message, which the daemon collects only rarely."""
        if self.on_message:
            self.on_message(self, None, message)

    def cut_oversized_packet(self) -> None:
        """paho would gather up to 256 MB. It counts what is left apart from this, so it still finds the end."""
        del self._in_packet["packet"][_KEPT_OF_A_PACKET:]


class Connection:
    def __init__(self, client: _Client, reader: asyncio.StreamReader) -> None:
        self.client, self._reader = client, reader
        self.limits: Properties | None = None
        """What an MQTT 5 broker said of itself."""
        self._accepted = False
        self._ended: OSError | None = None
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect

    async def read(self, within_s: float = 1) -> int:
        """Waits for packets, runs their callbacks, and returns how many bytes came."""
        data = b""
        with suppress(TimeoutError):
            async with asyncio.timeout(within_s):
                data = await self._reader.read(_READ_BYTES)
            if not data:
                raise ConnectionError("the broker closed the connection")
            self.client.wire.acknowledge_at_once()
            self.client.wire.incoming = incoming = io.BytesIO(data)
            try:
                while incoming.tell() < len(data) and not self._ended:
                    self.client.loop_read()
            except (ValueError, KeyError) as error:  # paho's answer to a code or property it does not know
                raise ConnectionError(f"the broker broke the protocol: {error}") from None
            self.client.cut_oversized_packet()
        self.client.loop_misc()
        if self._ended:
            raise self._ended
        return len(data)

    async def read_until(self, done: Callable[[], object]) -> None:
        async with asyncio.timeout(ANSWER_WITHIN_S):
            while not done():
                await self.read()

    async def accepted(self) -> None:
        await self.read_until(lambda: self._accepted)

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, code: ReasonCode, limits: Properties | None) -> None:
        self._accepted, self.limits = not code.is_failure, limits
        if code.is_failure:
            hint = '; set protocol = "3.1.1"' if "version" in str(code) and self.client.protocol == V5 else ""
            kind = PermissionError if code.value in DENIALS else ConnectionError
            self._ended = kind(f"the broker refused the connection: {code}{hint}")

    def _on_disconnect(self, _client: Any, _data: Any, _flags: Any, code: ReasonCode, _properties: Any) -> None:
        self._ended = self._ended or ConnectionError(f"the connection ended: {code}")


@asynccontextmanager
async def connect(
    broker: Broker,
    client_id: str,
    protocol: MQTTProtocolVersion,
    prepare: Callable[[paho.Client], None],
    *,
    lasting: bool = False,
) -> AsyncIterator[Connection]:
    """`prepare` sets callbacks and a will first, since a lasting session's messages follow the handshake at once."""
    client = _Client(
        CallbackAPIVersion.VERSION2,
        client_id,
        clean_session=None if protocol == V5 else not lasting,
        protocol=protocol,
        reconnect_on_failure=False,
        manual_ack=True,
    )
    client.username_pw_set(broker.user, broker.secret())
    prepare(client)
    address = broker.address
    async with asyncio.timeout(ANSWER_WITHIN_S):
        reader, writer = await asyncio.open_connection(
            address.host, address.port, ssl=tls_context(broker), limit=_READ_BYTES
        )
    client.wire = _Wire(writer)
    connection = Connection(client, reader)
    try:
        client.connect(address.host, address.port, _KEEPALIVE_S)
        await connection.accepted()
        yield connection
    finally:
        client.wire.flush()  # no DISCONNECT, so the broker publishes the will
        if writer.transport.get_write_buffer_size():
            writer.transport.abort()
        writer.close()
