"""The whole daemon in this process, on the hand-turned clock, with its rounds made by hand too."""

import asyncio
from contextlib import asynccontextmanager
from unittest.mock import patch

from firmware_sim.fleet import Fleet
from firmware_sim.formats import wrap
from gateway.daemon import Daemon
from gateway.model import Message
from tests.harness import NOON

RULES = """
[[filter]]
type = "ewma"
sensor = "probe_temperature"
output = "smooth"
alpha = 0.3
[[trigger]]
name = "freezer-warm"
devices = { profile = "freezer" }
sensor = "smooth"
above = -15
release = -17
[[trigger]]
name = "fridge-warm"
devices = { profile = "fridge" }
sensor = "probe_temperature"
above = 8
release = 7
for = "30min"
[[upstream]]
type = "file"
path = "-"
"""


class FastForward:
    """Forty sensors, with rules and an upstream that prints."""

    def __init__(self, site):
        fleet = Fleet.campus(40, seed=1)
        for sensor in fleet.sensors:
            sensor._drain_mv_per_day = 0.3  # so that every battery lasts three years
        fleet.write_table(site.table)
        site.configure(RULES, '[devices]\nfile = "devices.csv"\n')
        self.store, self.clock, self.frames = site.open().store, site.clock, fleet.frames()
        self._daemon = Daemon(site.store, site.settings, site.clock)

    @asynccontextmanager
    async def running(self):
        # At the true pace, an upstream saves its cursor before the next uplink comes.
        with patch("gateway.daemon.ROUND_S", 1e9), patch("gateway.delivery.upstream._SAVE_AFTER_S", 0):
            task = asyncio.create_task(self._daemon.run())
            await asyncio.sleep(0)
            try:
                yield
            finally:
                task.cancel()
                await asyncio.wait([task])

    async def hear(self, frames):
        """In one commit, at the time of the last."""
        messages = [
            Message("bridge", wrap(each, "lines", 0).encode(), NOON + round(each.elapsed_s * 1000)) for each in frames
        ]
        self.clock.advance(max(0, messages[-1].received - self.clock.now()))
        await self._daemon._runtime.commit(messages)

    async def keep_house(self):
        """Makes a round, and lets the upstream catch up."""
        await self._daemon._round()
        while self.store.cursors.slowest("readings") < self.store.readings.head():
            await asyncio.sleep(0.0001)
