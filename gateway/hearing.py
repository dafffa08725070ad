"""When a box was last heard, which is what its silence counts from, and when its uplinks are dated."""

from gateway import repeats
from gateway.config import Config
from gateway.model import CLOCK_TOLERANCE, OFFLINE, Fitting, Message, Uplink
from gateway.store import Store
from gateway.store.states import Link
from gateway.times import SECOND
from gateway.watch import offline_trigger

_LEAST_PACE = 10 * SECOND


def time_of(uplink: Uplink, message: Message, link: Link) -> int:
    """The uplink's own time, else its arrival, kept apart from the last by a millisecond."""
    if uplink.time is not None:
        return uplink.time
    if message.replayed:
        return message.received
    crowded = 0 <= link.stamped - message.received < repeats.WINDOW  # more is a clock that stepped back
    link.stamped = link.stamped + 1 if crowded else message.received
    return link.stamped


def time_heard(message: Message, link: Link, time: int, received: int) -> int | None:
    """When an uplink of this time shows that its box was alive. None if it does not."""
    if -CLOCK_TOLERANCE <= time - received <= CLOCK_TOLERANCE:
        link.skewed = None
    elif not (message.retained or message.replayed):
        (last_time, last_received), link.skewed = link.skewed or (time, received), (time, received)
        # Old uplinks that come as far apart as they are dated are no backlog: they are live, and our clock is fast.
        if (apart := time - last_time) >= _LEAST_PACE and abs(received - last_received - apart) < apart / 4:
            return received
    elif time > received:
        return None
    return time if time < received else received


def hear(store: Store, config: Config, fitting: Fitting, link: Link, input_: str, heard: int, now: int) -> bool:
    """Whether this is the latest news of the box. It closes the offline alert, unless it is itself too old."""
    if link.heard is not None and heard < link.heard <= now:
        return False
    link.heard, link.input = heard, input_
    if fitting.until is None and (alert := store.alerts.find(OFFLINE, fitting.device)):
        trigger = offline_trigger(fitting.device, config)
        if trigger and trigger.remaining(heard, now):
            store.alerts.close(alert, heard, "heard again")
    return True
