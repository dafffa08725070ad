"""One alert for each part of the gateway that has been down too long."""

from collections.abc import Mapping

from gateway.clock import Clock
from gateway.config.rules import Severity
from gateway.model import Health
from gateway.store import Store


class Outages:
    """Of the parts under one heading of the config. Their alerts are called HEADING-down."""

    def __init__(
        self, store: Store, clock: Clock, heading: str, consequence: str, severity: Severity = "critical"
    ) -> None:
        self._store, self._clock, self._heading, self._rule = store, clock, heading, f"{heading}-down"
        self._consequence, self._severity = consequence, severity
        self._names: set[str] | None = None
        self._down_since: dict[str, int] = {}
        self._raised: set[str] = set()  # so that one closed by hand stays closed until its part has been up

    def round(self, parts: Mapping[str, Health], limit: int) -> None:
        alerts, now, monotonic = self._store.alerts, self._clock.now(), self._clock.monotonic()
        if self._names != set(parts):
            with self._store.transaction():
                for stray in alerts.all_open():
                    if stray.rule == self._rule and stray.subject not in parts:
                        alerts.close(stray, now, f"the {self._heading} left the config")
            self._names = set(parts)
        self._down_since = {name: self._down_since.get(name, monotonic) for name in parts if not parts[name].up}
        self._raised &= self._down_since.keys()
        for name, health in parts.items():
            if health.up:
                if alert := alerts.find(self._rule, name):
                    with self._store.transaction():
                        alerts.close(alert, now, f"the {self._heading} is back")
            elif alerts.find(f"{self._heading}-denied", name):  # that alert says it better
                continue
            elif name not in self._raised and (down_for := monotonic - self._down_since[name]) >= limit:
                message = f"{f'{self._heading} {name}'.strip()} is down, so {self._consequence}: {health.detail}"
                with self._store.transaction():
                    alerts.open(self._rule, name, now - down_for, message, severity=self._severity)
                self._raised.add(name)
