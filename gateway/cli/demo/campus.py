"""The demo's campus: its config, its sensors, and the week that it has behind it."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from firmware_sim.fleet import Fleet
from firmware_sim.formats import wrap
from firmware_sim.lht65 import Frame
from gateway import access, codecs, config, site
from gateway.clock import Clock
from gateway.intake import Intake
from gateway.model import BACKFILL, Message, Uplink
from gateway.store import Store
from gateway.times import DAY, HOUR, MINUTE, SECOND, utc_text

SPEED = 400  # a report every twenty minutes becomes one every three seconds
UNITS, QUICK, JOINING = 16, 6, 3
_HOUR_S = 3600
_WEEK_S = 168 * _HOUR_S
_LINK_LIFE = HOUR
_CONFIG = """\
site = "campus"
devices.file = "devices.csv"
web.listen = "127.0.0.1:{port}"

[[input]]
type = "concentrator"
listen = "127.0.0.1:{radio_port}"
region = "US915"

[[input]]
type = "serial"
name = "bridge"
port = "bridge"

[[trigger]]
name = "thawing"
devices = {{ profile = "freezer" }}
sensor = "probe_temperature"
above = -12
release = -15
for = "45min"

[[trigger]]
name = "too-warm"
devices = {{ profile = "fridge" }}
sensor = "probe_temperature"
above = 8
for = "30min"

[[trigger]]
name = "too-cold"
devices = {{ profile = "fridge" }}
sensor = "probe_temperature"
below = 2
for = "30min"
"""
_SCREEN = """
[[upstream]]
type = "file"
name = "screen"
path = "-"
"""


class Campus:
    """The first few sensors run quickly, so that there is something to watch. The rest keep real time."""

    def __init__(self) -> None:
        self._quick = Fleet.campus(QUICK, seed=1, loss=0)
        self._real = Fleet.campus(UNITS + 1, seed=1, loss=0.01, repeats=0)  # the last is in nobody's table
        self.inactive, self.dying = self._quick.sensors[3:5]
        self.failing, self._left_open, self._out_of_range = self._real.sensors[6:9]
        self.inactive.active = self._real.sensors[3].active = False
        self.dying.dies_after_s = 1200
        self.failing.cabinet.fails_after_s = _WEEK_S - 3.5 * _HOUR_S
        self._frames = self._real.frames()

    def joining(self) -> Fleet:
        return replace(self._quick, sensors=self._quick.sensors[:JOINING])

    def bridged(self) -> Iterator[Frame]:
        """To be played at `SPEED`."""
        quick = {each.dev_eui for each in self._quick.sensors}
        slow = (each for each in self._frames if each.dev_eui not in quick)
        return heapq.merge(
            replace(self._quick, sensors=self._quick.sensors[JOINING:]).frames(),
            (replace(each, elapsed_s=(each.elapsed_s - _WEEK_S) * SPEED) for each in slow),
            key=lambda frame: frame.elapsed_s,
        )

    def found(self, path: Path, port: int, radio_port: int) -> str:
        """Writes the config, the device table and the past week. Returns the key that signs a visitor in."""
        clock, text = Clock(), _CONFIG.format(port=port, radio_port=radio_port)
        path.write_text(text)
        replace(self._real, sensors=self._real.sensors[:UNITS]).write_table(path.with_name("devices.csv"), keys=True)
        settings, now = config.load(path), clock.now()
        with site.open_store(settings, clock) as store, store.transaction():
            for device in store.devices.all():
                is_new = device.name == self.dying.name
                device.columns["installed"] = utc_text(now if is_new else now - 7 * DAY)[:10]
                device.columns |= {"offline_after": "12s"} if is_new else {}
                store.devices.save(device)
            self._live_a_week(store, Intake(store, settings, clock), now - _WEEK_S * SECOND)
            visitor = access.add_account(store, "user", "demo", "operator", [], now)
            key = access.start_session(store, visitor, now - access.SESSION_LIFE + _LINK_LIFE)
        path.write_text(text + _SCREEN)  # only now, so that the week is not retold
        return key

    def _live_a_week(self, store: Store, intake: Intake, start: int) -> None:
        for frame in takewhile(lambda frame: frame.elapsed_s < _WEEK_S, self._frames):
            hour, time = frame.elapsed_s / _HOUR_S, start + round(frame.elapsed_s * SECOND)
            self._left_open.cabinet.fails_after_s = 0 if 82 < hour < 84.5 else math.inf
            is_unheard = frame.dev_eui == self._out_of_range.dev_eui and 110 < hour < 124
            if is_unheard and hour > 115:  # its log gave back only a part
                [sample] = codecs.decode(Uplink(frame.dev_eui, frame.f_port, frame.payload), "lht65n").samples
                [fitting] = store.devices.fittings_of_box(frame.dev_eui)
                intake.recorder.record(fitting, time, sample.measurements[1:], BACKFILL, time)
            elif not is_unheard and frame.dev_eui not in (self.inactive.dev_eui, self.dying.dev_eui):
                intake.take([Message("bridge", wrap(frame, "campus", time / SECOND).encode(), time)])
        for alert in store.alerts.of_device(store.devices.find(self._left_open.name)):
            note = "The door was ajar. Shut it, and checked the stock."
            store.alerts.acknowledge(alert.id, "night shift", alert.opened + 12 * MINUTE, note)
