"""What waits to be sent to each box: people's commands in order, then what back-fill wants. All in a transaction."""

from gateway.errors import UserError
from gateway.radio import backfill
from gateway.store import Store
from gateway.store.radio import Downlink

ALERT = "downlink"
MAX_PAYLOAD = 51  # what the slowest data rates carry
MAX_WAITING = 32
_CONFIRMED_TRIES = 8


def waiting(store: Store, deviceid: str) -> list[Downlink]:
    return store.radio.downlinks.of(deviceid)


def add(store: Store, deviceid: str, downlink: Downlink) -> None:
    if len(downlink.payload) > MAX_PAYLOAD:
        raise UserError(f"a downlink may have {MAX_PAYLOAD} bytes, and this has {len(downlink.payload)}")
    if len(queue := waiting(store, deviceid)) >= MAX_WAITING:
        raise UserError(f"{MAX_WAITING} downlinks are waiting already; see `rimegate devices queue`")
    store.radio.downlinks.put(deviceid, [*queue, downlink])


def clear(store: Store, deviceid: str) -> None:
    store.radio.downlinks.delete(deviceid)


def next_for(
    store: Store, deviceid: str, now: int, room: int = MAX_PAYLOAD, *, knows_time: bool = False
) -> Downlink | None:
    """With `knows_time`, `now` is truly when the uplink that this will answer ended."""
    wanted = [*waiting(store, deviceid)[:1], backfill.request(store, deviceid, now, knows_time=knows_time)]
    return next((each for each in wanted if each and len(each.payload) <= room), None)


def mark_sent(store: Store, deviceid: str, downlink: Downlink, now: int) -> None:
    """A confirmed one stays until `mark_answered` hears of it."""
    if downlink.queued is None:
        backfill.note_request(store, deviceid, downlink, now)
        return
    first, *rest = waiting(store, deviceid)
    first.tries += 1
    store.radio.downlinks.put(deviceid, [first, *rest] if first.confirmed else rest)


def put_back(store: Store, deviceid: str, downlink: Downlink) -> None:
    """It never left. Back-fill asks again by itself."""
    if downlink.queued is not None and not downlink.confirmed:
        store.radio.downlinks.put(deviceid, [downlink, *waiting(store, deviceid)])


def mark_answered(store: Store, deviceid: str, now: int, *, acknowledged: bool) -> None:
    """The box has sent its next uplink."""
    queue = waiting(store, deviceid)
    if queue and queue[0].confirmed and queue[0].tries >= (1 if acknowledged else _CONFIRMED_TRIES):
        store.radio.downlinks.put(deviceid, queue[1:])
        if not acknowledged and (device := store.devices.holding(deviceid)):
            message = f"{device.name} did not acknowledge a downlink in {_CONFIRMED_TRIES} tries, so it was dropped"
            store.alerts.open(ALERT, device, now, message, closed=now)
