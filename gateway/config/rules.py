"""[[filter]], [[metric]], [[trigger]] and [alerts]."""

import math
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from gateway.config.section import Duration, Section, Text, check_limit
from gateway.model import is_secret, normal_id
from gateway.times import MINUTE, SECOND

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")
BUILT_IN_ALERTS = (
    "offline",
    "missing-value",
    "missed-excursion",
    "counter-restart",
    "downlink",
    "input-down",
    "upstream-down",
    "upstream-denied",
    "upstream-refusing",
    "upstream-removed",
    "notify-down",
    "heartbeat-down",
    "monitoring-gap",
    "config",
    "device-file",
    "disk",
    "write-ahead-log",
    "database-damaged",
    "database-new",
)
_ONE_SECOND = Duration(SECOND)


def _check_above_zero(**values: float) -> None:
    for key, value in values.items():
        if not 0 < value < math.inf:
            raise ValueError(f"{key}: it must be above zero")


def comparable(cell: object) -> str:
    """A device's cell, or a value wanted of it, without regard to case or to how an id is written."""
    return normal_id(str(int(cell) if isinstance(cell, bool) else cell)).casefold()


class ForDevices(Section, frozen=True, kw_only=True):
    devices: dict[str, Any] = {}

    def __post_init__(self) -> None:
        for column, wanted in self.devices.items():
            if is_secret(column):
                raise ValueError(f"devices: {column} is a secret; use another column")
            values = wanted if isinstance(wanted, list) else [wanted]
            if not values or not all(isinstance(each, str | int | float) for each in values):
                raise ValueError(f'devices: give {column} a value or a list of them, as in {{ profile = "freezer" }}')

    def wanted(self) -> dict[str, set[str]]:
        """A device is chosen if each of these columns has one of its values."""
        listed = {column: each if isinstance(each, list) else [each] for column, each in self.devices.items()}
        return {column: set(map(comparable, values)) for column, values in listed.items()}

    def may_share_a_device(self, other: "ForDevices") -> bool:
        mine, theirs = self.wanted(), other.wanted()
        return all(mine[column] & theirs[column] for column in mine.keys() & theirs.keys())


class EwmaFilter(ForDevices, frozen=True, kw_only=True):
    sensor: Text
    output: Text
    alpha: Annotated[float, Meta(ge=0, le=1)]


class IrregularEwmaFilter(ForDevices, frozen=True, kw_only=True):
    sensor: Text
    output: Text
    tau: Duration

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_above_zero(tau=self.tau)


class Derivative(ForDevices, frozen=True, kw_only=True):
    sensor: Text
    output: Text
    per: Duration = _ONE_SECOND

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_above_zero(per=self.per)


class Bucket(ForDevices, frozen=True, kw_only=True):
    sensor: Text | None = None
    output: Text
    leak: float
    per: Duration = _ONE_SECOND

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_above_zero(leak=self.leak, per=self.per)


class MetricSettings(ForDevices, frozen=True, kw_only=True):
    type: Literal["count", "rate", "mean", "min", "max", "last", "age"]
    sensor: Text | None = None
    output: Text
    every: Duration
    per: Duration = _ONE_SECOND

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_above_zero(every=self.every, per=self.per)
        if not self.sensor and self.type not in ("count", "rate", "age"):
            raise ValueError(f"sensor: missing; say whose {self.type} it is")


class Trigger(ForDevices, frozen=True, kw_only=True):
    name: Text
    sensor: Text
    above: float | None = None
    below: float | None = None
    release: float | None = None
    for_: Duration | None = field(default=None, name="for")
    message: Text | None = None
    release_message: Text | None = None
    severity: Severity = "critical"
    missing_after: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_limit("missing_after", self.missing_after)
        if self.name in BUILT_IN_ALERTS:
            raise ValueError(f"name: {self.name} is a built-in alert; choose another")
        if (self.above is None) == (self.below is None):
            raise ValueError("above: give this or below. A range takes two triggers, one with each")
        if not math.isfinite(self.level + self.release_level):
            raise ValueError("above, below and release must be ordinary numbers")
        if self.above is not None and self.release_level > self.above:
            raise ValueError(f"release: it cannot be higher than above, which is {self.above:g}")
        if self.below is not None and self.release_level < self.below:
            raise ValueError(f"release: it cannot be lower than below, which is {self.below:g}")

    @property
    def level(self) -> float:
        return self.above or self.below or 0.0

    @property
    def release_level(self) -> float:
        return self.level if self.release is None else self.release


class Alerts(Section, frozen=True, kw_only=True):
    input_down_after: Duration = Duration(10 * MINUTE)
    upstream_down_after: Duration = Duration(30 * MINUTE)


FilterSettings = EwmaFilter | IrregularEwmaFilter | Derivative | Bucket
FILTER_TYPES: dict[str, type[FilterSettings]] = {
    "ewma": EwmaFilter,
    "ewma_irregular": IrregularEwmaFilter,
    "derivative": Derivative,
    "leaky_bucket": Bucket,
}


def check_together(makers: Sequence[FilterSettings | MetricSettings], triggers: Sequence[Trigger]) -> None:
    apart = "give each its own, or devices that cannot overlap"
    for one, other in combinations(makers, 2):
        if one.output == other.output and one.may_share_a_device(other):
            raise ValueError(f"output: two filters or metrics make {one.output!r}; {apart}")
    for first, second in combinations(triggers, 2):
        if first.name == second.name and first.may_share_a_device(second):
            raise ValueError(f"[[trigger]] name: two are called {first.name!r}; {apart}")
    graph = TopologicalSorter[str]()
    for maker in makers:
        graph.add(maker.output, maker.sensor or "")
    try:
        graph.prepare()
    except CycleError as error:
        raise ValueError(f"output: a series is made from itself, in the cycle {' -> '.join(error.args[1])}") from None
