"""How long the daemon was not running before this start, and the alert that tells of it."""

from msgspec.structs import replace

from gateway.clock import Clock
from gateway.store import Store
from gateway.times import duration_text

MONITORING_GAP = "monitoring-gap"


class Downtime:
    def __init__(self, store: Store, clock: Clock, now: int) -> None:
        """Reads the last run's heartbeat, so it comes before this run's first."""
        self._store, self._started, self._alert = store, now, 0
        boot_id, last_beat = store.meta.get("last_beat") or (clock.boot_id, now)
        self._has_rebooted = boot_id != clock.boot_id  # then no step of this clock bears on when it stopped
        self._stopped = last_beat if self._has_rebooted else store.meta.get("alive") or now

    def follow_step(self, offset: int) -> None:
        self._started += offset
        if not self._has_rebooted:
            self._stopped += offset

    def tell(self, if_at_least: int) -> None:
        """Again after a step, since a slow clock hides some or all of its length."""
        alerts, stopped, started = self._store.alerts, self._stopped, self._started
        message = f"rimegate was not running for {duration_text(max(0, started - stopped))}, so nothing was monitored"
        with self._store.transaction():
            for told in alerts.among([self._alert]):
                alerts.correct(replace(told, opened=stopped, closed=max(stopped, started), message=message))
            if not self._alert and started - stopped >= if_at_least:
                alerts.open(MONITORING_GAP, None, stopped, message, closed=started, severity="warning")
                self._alert = alerts.newest()
