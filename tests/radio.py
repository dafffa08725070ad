"""What the radio tests share: one sensor's frames made to order, and forwarders on the hand-turned clock."""

import json
import socket
from base64 import b64decode, b64encode
from collections import deque

from firmware_sim.lorawan import Label
from gateway.radio.switchboard import GATHER, Switchboard
from tests.harness import FREEZER, MINUTE, payload

LABEL = Label(FREEZER)
NEAR, FAR = b"near....", b"far....."
ADR, ADR_ACK_REQUEST, ACK = 0x80, 0x40, 0x20


def concentrator(region="US915", port=1700, extra=""):
    return f'[[input]]\ntype = "concentrator"\nlisten = "127.0.0.1:{port}"\nregion = "{region}"\n{extra}\n'


def write_table(site, **changes):
    """The freezer, with both kinds of keys, as on a key sheet."""
    row = {"deviceid": FREEZER, "name": "freezer", "partnumber": "lht65n"} | LABEL.columns() | changes
    site.table.write_text(f"{','.join(row)}\n{','.join(row.values())}\n")


def frame(counter, temperature=None, session=LABEL.abp, flags=0, commands=b"", **options):
    """Its temperature tells its counter, unless one is given."""
    reading = bytes.fromhex(payload(counter % 100 if temperature is None else temperature))
    return session.uplink(counter, 2, reading, flags, commands, **options)


def push_data(phy, forwarder=NEAR, version=2, **radio):
    rxpk = {"tmst": 1000, "freq": 904.1, "stat": 1, "datr": "SF10BW125", "rssi": -90, "lsnr": 5.0} | radio
    body = json.dumps({"rxpk": [rxpk | {"data": b64encode(phy).decode()}]})
    return bytes([version, 1, 2, 0]) + forwarder + body.encode()


def pull_data(forwarder=NEAR, version=2):
    return bytes([version, 3, 4, 2]) + forwarder


def txpk(datagram):
    sent = json.loads(datagram[4:])["txpk"]
    return sent | {"phy": b64decode(sent["data"]), "token": datagram[1:3]}


def udp_client(port, exits):
    client = exits.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    client.connect(("127.0.0.1", port))
    client.settimeout(30)
    return client


class Air:
    """The concentrator input without its socket, in this process. It is also the simulator's backhaul."""

    def __init__(self, site, region="US915", extra=""):
        site.configure(concentrator(region, extra=extra))
        self.site, self.clock, self._now_s = site, site.clock, site.clock.now() / 1000
        self.radio = {} if region == "US915" else {"freq": {"EU868": 868.1, "AU915": 917.0, "AS923": 923.2}[region]}
        self.switch_on()

    def switch_on(self):
        """Only what was committed is left from before."""
        site, self._answers, self.is_on = self.site.open(), deque(), True
        self.board = Switchboard("concentrator", site.settings.inputs["concentrator"], site.store, site.clock)

    def deliver(self, datagram):
        if self.is_on:
            self.board.hear(datagram, datagram[4:12])
            self._work()

    push = pull = deliver

    def _work(self):
        if (batch := self.board.ripe()) or self.board.unsent:
            with self.site.store.transaction():
                planned = self.board.serve(batch, self.site.intake.network, self.site.intake.take)
            self.board.transmit(planned)
        self._answers += [each for each in self.board.outbox if each[0][3] == 3]
        self.board.outbox.clear()

    def now(self):
        return self._now_s

    def receive(self, until_s):
        if self._answers:
            return self._answers.popleft()[0]
        self._now_s = max(self._now_s, until_s)
        self.clock.advance(round(self._now_s * 1000) - self.clock.now())
        return None

    def answers(self):
        self.clock.advance((self.board.wait() and GATHER) or 0)
        self._work()
        answers, self._answers = self._answers, deque()
        return [txpk(datagram) | {"through": forwarder} for datagram, forwarder in answers]

    def send(self, phy, after=20 * MINUTE, **radio):
        """The answer, if there is one."""
        self.clock.advance(after)
        self.deliver(pull_data())
        self.deliver(push_data(phy, **self.radio | radio))
        [answer] = self.answers() or [None]
        return answer

    def ask(self, phy, session=LABEL.abp, **options):
        """The answer as the sensor reads it."""
        answer = self.send(phy, **options)
        return answer and session.downlink(answer["phy"], 0)

    def join(self, nonce, **options):
        answer = self.send(LABEL.join_request(nonce), **options)
        return answer and LABEL.join_accept(answer["phy"], nonce)

    def refuse(self, answer, error="COLLISION_PACKET"):
        self.deliver(b"\2" + answer["token"] + b"\5" + NEAR + json.dumps({"txpk_ack": {"error": error}}).encode())
        return self.answers()

    def state(self):
        return self.site.json("devices", "show", "freezer")["state"]
