"""The daemon's part in the rules: what happens when time passes and no reading comes.

Each device waits in a heap until its next period ends, so a round scans nothing.
"""

import heapq

from gateway.clock import Clock
from gateway.model import Device
from gateway.ruling import Ruling
from gateway.ruling.plans import Plan
from gateway.store import Store
from gateway.times import END_OF_TIME, MINUTE, SECOND
from gateway.watch import steps

_LONGEST_WAIT = 10 * MINUTE
_LONGEST_GRACE = 5 * SECOND  # for a reading that is on its way, or in a broker's backlog at start-up
_A_PRIME = 7919


class Timers:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock
        self._adopted: tuple[Ruling, str | None] | None = None
        self._due: list[tuple[int, int]] = []
        self._span, self._started = 0, 0

    def round(self, ruling: Ruling) -> None:
        """Looks at every device only when the config or the device table has changed, or the clock has stepped."""
        span = steps.follow(self._store, self._clock).number
        now, devices = self._clock.now(), self._store.devices
        if span != self._span:
            self._span, self._started, self._adopted = span, now, None
        if self._adopted != (ruling, devices.revision):
            self._adopt(ruling, now)
        if not self._due or self._due[0][0] > now:
            return
        adopted, self._adopted = self._adopted, None  # if the commit fails, the heap is made again
        with self._store.transaction():
            while self._due[0][0] <= now:
                device = devices.by_id(self._due[0][1])
                plan = ruling.plan(device)
                grace = _grace(plan)
                ruling.tick(device, now - grace, now)
                due = min(plan.rules.next_tick(now - grace) + grace, _next_look(plan, device, now))
                heapq.heapreplace(self._due, (due, device.id))
        self._adopted = adopted

    def _adopt(self, ruling: Ruling, now: int) -> None:
        due = []
        with self._store.transaction():
            revision = self._store.devices.revision
            for device in self._store.devices.all():
                ruling.bring_up_to_date(device, now)
                if device.active and ruling.watches(device):
                    plan = ruling.plan(device)
                    is_periodic = plan.rules.next_tick(now) < END_OF_TIME
                    first = self._started + _grace(plan) if is_periodic else _next_look(plan, device, now)
                    due.append((first, device.id))
        self._adopted, self._due = (ruling, revision), sorted(due)


def _next_look(plan: Plan, device: Device, now: int) -> int:
    """For uplinks that hold no readings. Each device has a moment of its own, so that no round has them all."""
    every = min([_LONGEST_WAIT, *plan.missing_after.values()])
    return now + every - (now + device.id * _A_PRIME) % every


def _grace(plan: Plan) -> int:
    return min(_LONGEST_GRACE, plan.rules.next_tick(0) // 10)  # a tenth of the shortest period
