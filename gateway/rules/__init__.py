"""Filters, metrics and triggers, under iobeam's names. They take values and a time in milliseconds, and return values.

A rule holds only its settings. What it remembers of a device is a separate small record, which can be stored.
"""

from gateway.rules.filters import DerivativeFilter, Ewma, EwmaIrregular, LeakyBucket
from gateway.rules.metrics import Metric
from gateway.rules.monitoring import (
    UPLINKS,
    Builder,
    Derived,
    DeviceMonitoringConfiguration,
    DeviceMonitoringConfigurationBuilder,
    Event,
    Memory,
)
from gateway.rules.silence import DeviceTimeoutTrigger, Pauses
from gateway.rules.triggers import ThresholdTimeoutTrigger, ThresholdTrigger

__all__ = [
    "UPLINKS",
    "Builder",
    "DerivativeFilter",
    "Derived",
    "DeviceMonitoringConfiguration",
    "DeviceMonitoringConfigurationBuilder",
    "DeviceTimeoutTrigger",
    "Event",
    "Ewma",
    "EwmaIrregular",
    "LeakyBucket",
    "Memory",
    "Metric",
    "Pauses",
    "ThresholdTimeoutTrigger",
    "ThresholdTrigger",
]
