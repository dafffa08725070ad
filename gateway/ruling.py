"""Runs each device's rules on its new readings, inside their commit."""

from gateway.config import Config
from gateway.model import Device, Fitting, Measurement
from gateway.store import Store


class Ruling:
    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._config = store, config

    def watches(self, device: Device) -> bool:
        """Whether `feed` has any use for this device's readings. Bulk imports skip it where not."""
        return False

    def feed(self, fitting: Fitting, time: int, new: list[Measurement], flags: int, received: int) -> None:
        pass
