"""Rules take values and a time, and return values."""

from gateway.rules.silence import DeviceTimeoutTrigger, Pauses

__all__ = ["DeviceTimeoutTrigger", "Pauses"]
