"""What the daemon talks to: real brokers with logins and lasting queues, and an HTTP server."""

import json
import signal
import socket
import subprocess
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.harness import Mosquitto, Relay, wait_for


class Line(Relay):
    """A relay that can hang up, as it must once it has swallowed a part of a stream."""

    def __init__(self, port, exits):
        self._ends = set()
        super().__init__(port, exits)

    def _accept(self):
        while self._server.fileno() >= 0:  # a refusal by the far end stops the plain relay
            super()._accept()

    def _copy(self, source, sink):
        self._ends.add(source)
        super()._copy(source, sink)
        self._ends.discard(source)

    def hang_up(self):
        for end in list(self._ends):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Broker(Mosquitto):
    """It has the users `gateway` and `outsider`. The daemon reaches it through `line`."""

    def __init__(self, folder, exits, passwords):
        files = f"password_file {folder}/passwords\nacl_file {folder}/acl\npersistence_location {folder}/"
        super().__init__(folder, exits, f"{files}\npersistence true\nset_tcp_nodelay true")
        self._passwords = passwords
        (folder / "passwords").write_text("".join(f"{user}:{word}\n" for user, word in passwords.items()))
        subprocess.run(["mosquitto_passwd", "-U", folder / "passwords"], check=True, capture_output=True)
        self._grant("readwrite")
        self.start()
        self.line = Line(self.port, exits)

    def start(self):
        """Mosquitto listens before it heeds signals, so this waits until it hangs up on nonsense."""
        super().start()
        with socket.create_connection(("127.0.0.1", self.port), 60) as probe, suppress(ConnectionError):
            probe.sendall(b"\0\0")
            probe.recv(1)

    def _grant(self, access):
        (self.folder / "new").write_text(f"user outsider\ntopic readwrite #\nuser gateway\ntopic {access} #\n")
        (self.folder / "new").rename(self.folder / "acl")

    def set_refusing(self, refusing):
        self._grant("read" if refusing else "readwrite")
        self.process.send_signal(signal.SIGHUP)

    def consume(self):
        """The list of topics and payloads that a lasting subscriber gets."""
        client, messages, granted = Client(CallbackAPIVersion.VERSION2, "consumer", clean_session=False), [], []
        client.username_pw_set("outsider", self._passwords["outsider"])
        client.reconnect_delay_set(0.1, 0.5)
        client.on_message = lambda _client, _data, message: messages.append((message.topic, message.payload))
        client.on_subscribe = lambda *_: granted.append(True)
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", 1)
        client.loop_start()
        self._exits.callback(client.loop_stop)
        self._exits.callback(client.disconnect)
        wait_for(lambda: granted)
        return messages


class Sink(ThreadingHTTPServer):
    """Keeps each path and body that it accepts. Like a careless server, it quotes the request when it refuses."""

    def __init__(self, exits, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.status, self.accepted = 200, []
        exits.enter_context(self)
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        exits.callback(self.shutdown)

    def handle_error(self, *_):
        pass  # its client was killed


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length, status = int(self.headers["Content-Length"] or 0), self.server.status
        if len(body := self.rfile.read(length)) < length:
            return
        if status == 200:
            self.server.accepted.append((self.path, body))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps([] if status == 200 else [self.path, self.headers["Authorization"]]).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass
