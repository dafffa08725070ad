"""Which of the config's rules each device has. Devices that have the same ones share a plan."""

from collections.abc import Callable
from zlib import crc32

from gateway import rules
from gateway.config import Config
from gateway.config import rules as sections
from gateway.config.rules import ForDevices, Trigger, comparable
from gateway.model import Device
from gateway.rules.filters import Filter
from gateway.store.limits import Limit
from gateway.tables.device_columns import column_names
from gateway.times import MINUTE, parse_limit
from gateway.watch import offline_trigger

_MISSING_AFTER = 30 * MINUTE


class Plan:
    def __init__(self, chosen: list[ForDevices], longest_silence: int | None) -> None:
        self.longest_silence = longest_silence
        self.triggers = {each.name: each for each in chosen if isinstance(each, Trigger)}
        builder = rules.Builder()
        for section in chosen:
            _add(builder, section)
        self.rules = builder.build()
        self.digest = crc32(repr(sorted(step.key for step in self.rules.steps)).encode())
        self.periodic = set(filter(self.rules.is_periodic, self.rules.makers))
        """The series that come through a metric, and so have the gateway's times."""
        self.missing_after: dict[str, int] = {}
        """How long each watched sensor may be absent from the device's reports."""
        meant = {self.rules.source(each.sensor) for each in self.triggers.values() if each.devices or longest_silence}
        self.optional = {self.rules.source(each.sensor) for each in self.triggers.values()} - meant
        """Those that it need never have had: their triggers are for all devices, and it may be silent altogether."""
        usual = min(_MISSING_AFTER, longest_silence or _MISSING_AFTER)
        for trigger in self.triggers.values():
            limit = parse_limit(trigger.missing_after) if trigger.missing_after else usual
            if limit and (sensor := self.rules.source(trigger.sensor)):
                self.missing_after[sensor] = min(limit, self.missing_after.get(sensor, limit))

    def limits(self) -> list[Limit]:
        return [
            Limit(each.name, each.sensor, each.above, each.below, each.release_level, int(each.for_ or 0) or None)
            for each in self.triggers.values()
        ]


class Plans:
    def __init__(self, config: Config, site: str) -> None:
        self._config = config
        self.sections: list[ForDevices] = [*config.filters, *config.metrics, *config.triggers]
        self._choosers = [chooser(section, config, site) for section in self.sections]
        self._plans: dict[tuple[tuple[bool, ...], int | None], Plan] = {}
        chosen_by = {column for section in self.sections for column in _wanted(section)}
        self._columns = [*chosen_by, "offline_after"]
        self._by_cells: dict[tuple[object, ...], Plan] = {}

    def of(self, device: Device) -> Plan:
        """A large table has few different answers, so each is worked out once."""
        cells = device.removed, device.active, *map(_row(device).get, self._columns)
        if cells not in self._by_cells:
            self._by_cells[cells] = self._choose(device)
        return self._by_cells[cells]

    def _choose(self, device: Device) -> Plan:
        offline = offline_trigger(device, self._config)
        key = tuple(chooses(device) for chooses in self._choosers), offline.timeout if offline else None
        if key not in self._plans:
            self._plans[key] = Plan(
                [each for each, chosen in zip(self.sections, key[0], strict=True) if chosen], key[1]
            )
        return self._plans[key]


def chooser(section: ForDevices, config: Config, site: str) -> Callable[[Device], bool]:
    """Tells whether a section's `devices` takes in a device. Columns may be spelt as in the device file."""
    wanted = _wanted(section)
    defaults = {"source": site, "active": "1", "partnumber": config.devices.partnumber or ""}

    def chooses(device: Device) -> bool:
        row = defaults | _row(device)
        return all(comparable(row.get(column, "")) in values for column, values in wanted.items())

    return chooses if wanted else lambda _: True


def _wanted(section: ForDevices) -> dict[str, set[str]]:
    return {column_names([column])[0]: values for column, values in section.wanted().items()}


def _row(device: Device) -> dict[str, str]:
    return device.columns | {"name": device.name, "deviceid": device.deviceid}


def _add(builder: rules.Builder, section: ForDevices) -> None:
    if isinstance(section, Trigger):
        trigger = rules.ThresholdTimeoutTrigger(
            section.level,
            section.release_level,
            section.for_ or None,
            section.message or "",
            section.release_message,
            low=section.below is not None,
        )
        builder.add_trigger(section.sensor, trigger, section.name)
    elif isinstance(section, sections.MetricSettings):
        metric = rules.Metric(section.type, section.every, section.per)
        builder.add_metric(section.sensor or rules.UPLINKS, section.output, metric)
    elif isinstance(section, sections.FilterSettings):
        builder.add_filter(section.sensor or rules.UPLINKS, section.output, _filter(section))


def _filter(section: sections.FilterSettings) -> Filter:
    match section:
        case sections.EwmaFilter():
            return rules.Ewma(section.alpha)
        case sections.IrregularEwmaFilter():
            return rules.EwmaIrregular(section.tau)
        case sections.Derivative():
            return rules.DerivativeFilter(section.per)
        case sections.Bucket():
            return rules.LeakyBucket(section.leak, section.per)
