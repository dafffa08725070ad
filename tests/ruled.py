"""A site with rules, whose daemon's timers and routes run in this process on the hand-turned clock."""

import asyncio
import struct
from importlib.resources import files
from unittest.mock import patch

from gateway.model import Message
from gateway.notify.route import Route
from gateway.ruling.timers import Timers
from gateway.runtime import Runtime
from tests.harness import FREEZER, MINUTE, NOON, payload, uplink

WARM = """
[[trigger]]
name = "warm"
devices = { name = "freezer" }
sensor = "probe_temperature"
above = -15
release = -17
"""


def notify(name="on-call", extra="", url="json://127.0.0.1:1"):
    return f'[[notify]]\nname = "{name}"\nurl = "{url}"\n{extra}\n'


def sample_triggers():
    """As `init` writes them, with their ## taken away."""
    blocks = (files("gateway.cli") / "samples/rimegate.toml").read_text().replace("\n## ", "\n").split("\n\n")
    return "\n".join(block for block in blocks if "[[trigger]]" in block) + "\n"


def probe(value, minute, box=FREEZER):
    return uplink(box, NOON + round(minute * MINUTE), hex_=payload(22, value))


def datalog(*values, first_minute, minute, box=FREEZER):
    """An LHT65N's answer to a poll: records twenty minutes apart."""
    seconds = NOON // 1000 + first_minute * 60
    records = (struct.pack(">hhHBI", round(x * 100), 2200, 450, 0x41, seconds + n * 1200) for n, x in enumerate(values))
    return uplink(box, NOON + minute * MINUTE, hex_=b"".join(records).hex())


class Listened(Route):
    """Keeps what it would hand to Apprise."""

    async def send(self, title, body, kind):
        self.sent.append((title, body))


class Ruled:
    def __init__(self, site, sections):
        self.site, self.clock, self.sent = site, site.clock, {}
        self.loop = asyncio.new_event_loop()
        site._exits.callback(self.loop.close)
        self.restart(sections)

    def restart(self, sections=None):
        if sections is not None:
            self.site.configure(sections)
        self.store, self.config = self.site.open().store, self.site.settings
        self.runtime, self.timers = Runtime(self.store, self.config, self.clock), Timers(self.store, self.clock)
        with patch("gateway.notify.route.check_url"):  # a process for each, which other tests see to
            self.routes = [Listened(route, self.runtime) for route in self.config.routes.values()]
        for route in self.routes:
            route.sent = self.sent.setdefault(route.name, [])
        self.store.alerts.notices.follow(self.config.routes, self.clock.now())
        self.round()

    def round(self):
        self.store.database.refresh()
        self.timers.round(self.runtime.intake.recorder.ruling)
        self.store.alerts.notices.gather(self.config.routes, self.clock.now())
        for route in self.routes:
            self.loop.run_until_complete(route.look())

    def settle(self):
        """Long enough for a message that is due to go."""
        for _ in range(3):
            self.round()
            self.clock.advance(1000)

    def until(self, minute):
        self.clock.advance(max(0, NOON + round(minute * MINUTE) - self.clock.now()))
        self.settle()

    def take(self, *bodies):
        self.runtime.intake.take([Message("feed", body.encode(), self.clock.now()) for body in bodies])

    def report(self, *values, start=0, box=FREEZER):
        """One every twenty minutes, as it is measured."""
        for number, value in enumerate(values):
            self.until(start + 20 * number)
            self.take(probe(value, start + 20 * number, box))
        self.settle()

    def alerts(self, *keys):
        return [tuple(alert[key] for key in keys) for alert in self.store.alerts.items(closed_too=True)]

    def titles(self, route="on-call"):
        return [title.removeprefix("test: ") for title, _ in self.sent[route]]
