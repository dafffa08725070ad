"""A simulated sensor behind each input. Each keeps its own record of what it sent and what was acknowledged."""

import shutil
import socket
import time
from contextlib import suppress
from http.client import HTTPException
from itertools import islice
from threading import Lock

from paho.mqtt.client import CallbackAPIVersion, Client

from firmware_sim.formats import wrap
from firmware_sim.lorawan import Label
from firmware_sim.wires import Pty
from tests.harness import NOON, iso
from tests.radio import pull_data, push_data, txpk

BEGAN_S = NOON // 1000 - 365 * 86400
SENSORS = ("battery", "temperature", "humidity", "probe_temperature")


class Source:
    is_dated = True  # by the sender, and not on arrival
    can_lose = False  # a frame that is not acknowledged is not sent for ever

    def __init__(self, rig, sensor, frames):
        self.rig, self.sensor, self.frames = rig, sensor, iter(frames)
        self.sent, self.acknowledged = {}, set()

    def play(self, pause_s, stop):
        for frame in self.frames:
            self.sent[frame.f_cnt] = frame
            self.send(frame)
            if stop.wait(pause_s):
                return

    def text(self, frame, format_):
        return wrap(frame, format_, BEGAN_S + round(frame.elapsed_s))


class Mqtt(Source):
    """Acknowledged is the broker's PUBACK to the publisher. The broker forgets it on the daemon's own PUBACK."""

    client = None

    def send(self, frame):
        while frame.f_cnt not in self.acknowledged and not self.rig.over.is_set():
            with suppress(OSError, RuntimeError):
                self.client = self.client or self._connect()
                info = self.client.publish(f"up/{frame.dev_eui}", self.text(frame, "chirpstack"), qos=1)
                while not info.is_published() and not self.client.loop(1):
                    pass
                if info.is_published():
                    return self.acknowledged.add(frame.f_cnt)
            self.client = None
            time.sleep(0.05)
        return None

    def _connect(self):
        client = Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set("outsider", self.rig.secrets["outsider"])
        client.connect("127.0.0.1", self.rig.feed.port)
        return client


class Webhook(Source):
    """Acknowledged is a 2xx. Until then it is posted again."""

    def send(self, frame):
        while not self.rig.over.is_set():
            with suppress(OSError, HTTPException):
                if self.rig.ask("POST", "/api/uplinks", self.text(frame, "tts")) == 200:
                    return self.acknowledged.add(frame.f_cnt)
            time.sleep(0.05)
        return None


class Serial(Source):
    """Nothing is acknowledged."""

    is_dated, can_lose = False, True

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._turn, self._pty = Lock(), None
        self.plug_in()
        self.rig.exits.callback(self.unplug)

    def send(self, frame):
        with self._turn:
            if self._pty:
                self._pty.send(frame, self.text(frame, "lines"), self.rig.over)

    def plug_in(self):
        self._pty = Pty(self.rig.folder / "bridge")

    def unplug(self):
        """In the middle of a line."""
        with self._turn:
            pty, self._pty = self._pty, None
        if pty:
            with pty:
                pty.write(f"{self.sensor.dev_eui},cba4089801c201f8".encode(), self.rig.over)


class Radio(Source):
    """Unconfirmed uplinks. `acknowledged` stays empty: a PUSH_ACK says only that a datagram arrived."""

    is_dated, can_lose, is_confirmed = False, True, False
    _TRIES, _WAIT_S = 1, 0.5

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._session = Label(self.sensor.dev_eui).abp
        self._socket = self.rig.exits.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._socket.connect(("127.0.0.1", self.rig.radio_port))
        self.arrived, self.downlink_counters = set(), []

    def send(self, frame):
        phy = self._session.uplink(frame.f_cnt, 2, frame.payload, confirmed=self.is_confirmed)
        datagram = b"\2" + frame.f_cnt.to_bytes(2) + push_data(phy, tmst=frame.f_cnt)[3:]
        for _ in range(self._TRIES):
            self.call()
            with suppress(ConnectionError):
                self._socket.send(datagram)
            if self._listen(frame.f_cnt, self.acknowledged if self.is_confirmed else self.arrived):
                return

    def call(self):
        """Only one of the two is the forwarder's way back."""

    def _listen(self, counter, answered):
        deadline = time.monotonic() + self._WAIT_S
        while counter not in answered and (left_s := deadline - time.monotonic()) > 0:
            self._socket.settimeout(left_s)
            with suppress(ConnectionError, TimeoutError):
                self._hear(self._socket.recv(999))
        return counter in answered

    def _hear(self, datagram):
        if datagram[3] == 1:
            self.arrived.add(int.from_bytes(datagram[1:3]))
        elif datagram[3] == 3 and (downlink := self._session.downlink((sent := txpk(datagram))["phy"], 0)):
            self.downlink_counters.append(downlink.f_cnt)
            if downlink.ack:
                self.acknowledged.add(sent["tmst"] % 1_000_000)  # whole seconds after its uplink's


class ConfirmedRadio(Radio):
    """Acknowledged is a LoRaWAN ACK whose MIC is right. Like an LHT65, it gives up after eight tries."""

    is_confirmed, _TRIES = True, 8

    def call(self):
        with suppress(ConnectionError):
            self._socket.send(pull_data())


class Logger(Source):
    """Acknowledged is a row in the file. Each is written in two pieces."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._turn, self._rotations, self._file = Lock(), 0, self.rig.folder / "logs/logger.csv"
        self._file.parent.mkdir()
        self._begin()

    def _begin(self):
        self._file.write_text(f"time,f_counter,{','.join(SENSORS)}\n")

    def send(self, frame):
        cells = iso(1000 * (BEGAN_S + round(frame.elapsed_s))), frame.f_cnt, *map(frame.measured.get, SENSORS)
        row = ",".join(map(str, cells)).encode() + b"\n"
        with self._turn, self._file.open("ab", buffering=0) as file:
            file.write(row[:-3])
            time.sleep(0.002)
            file.write(row[-3:])
        self.acknowledged.add(frame.f_cnt)

    def rotate(self, by_copy):
        with self._turn:
            self._rotations += 1
            (shutil.copy if by_copy else shutil.move)(self._file, self._file.with_stem(f"logger-{self._rotations:04}"))
            self._begin()


class Ingest(Source):
    """Acknowledged is the command's exit code 0. It sends only when it is told to."""

    def play(self, pause_s, stop):
        if not pause_s:
            self.send_next(None)

    def send_next(self, count):
        if frames := {frame.f_cnt: frame for frame in islice(self.frames, count)}:
            self.sent |= frames
            self.rig.command("ingest", "-", stdin="\n".join(self.text(frame, "campus") for frame in frames.values()))
            self.acknowledged |= frames.keys()


SOURCES = {
    "mqtt": Mqtt,
    "webhook": Webhook,
    "csv": Logger,
    "ingest": Ingest,
    "confirmed": ConfirmedRadio,
    "unconfirmed": Radio,
    "serial": Serial,
}
