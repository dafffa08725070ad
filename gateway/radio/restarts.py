"""An ABP sensor counts from zero again after a reboot, and then looks like somebody replaying its old frames.

So its frames are held back as dead letters until a person vouches for the restart.
"""

from gateway.errors import Rejection, UserError
from gateway.lorawan.adr import Tuning
from gateway.model import Device
from gateway.store import Store
from gateway.store.radio import Session
from gateway.times import MINUTE, SECOND

ALERT = HELD = "counter-restart"
ACCEPTED = "restart-accepted"
_SHORTEST_INTERVAL = 5 * SECOND
_LOST_IN_A_ROW = 16


def is_replay(session: Session, counter: int, now: int) -> bool:
    """Whether a counter is out of turn in a way that no restart explains."""
    if session.up is None:
        return False
    silence = max(0, now - session.heard)
    if counter > session.up:  # after a restart, the old frames lie ahead
        return session.up + _LOST_IN_A_ROW + silence // _SHORTEST_INTERVAL < counter <= session.retired
    is_low = counter <= max(session.up // 2, silence // MINUTE)
    return session.stage != "abp" or not (is_low or _carries_on(session, counter))


def review(store: Store, device: Device, session: Session, counter: int, now: int) -> Rejection | None:
    """Why a frame that is no replay must wait, if it must."""
    if session.up is None or counter > session.up:
        if session.restart and _carries_on(session, counter):  # it has caught up, and what was held still waits
            session.restart = session.restart[0], counter
        elif session.restart:
            session.restart = None
            _close(store, device, now, "the sensor went on with its old counter, so those frames were replays")
        return None
    what = f"{device.name} has restarted its frame counter, from {session.up} to {counter}"
    if device.columns.get("accept_restarts", "").lower() in ("1", "yes", "true"):
        store.alerts.open(ALERT, device, now, f"{what}; its accept_restarts column allows that", closed=now)
        _start_again(session, counter)
        return None
    session.restart = session.restart[0] if session.restart else now, counter
    advice = "If it was reset or given a new battery, run `rimegate devices accept-restart` for it"
    store.alerts.open(ALERT, device, now, f"{what}, so its readings are held back. {advice}")
    return Rejection(HELD, f"the frame counter went back from {session.up} to {counter}")


def accept(store: Store, device: Device, now: int) -> None:
    """Goes on from the new counter, and releases the frames that were held for a replay."""
    sessions = store.radio.sessions.of(device.deviceid)
    restarted = [(each, each.restart) for each in sessions.all if each.restart]
    if not restarted:
        raise UserError(f"no restart of {device.name}'s frame counter is waiting to be accepted")
    for session, (since, counter) in restarted:
        _start_again(session, counter)
        session.heard = now
        for page in store.dead_letters.pages():
            for letter in page:
                if (letter.reason, letter.deviceid) == (HELD, device.deviceid) and letter.time >= since:
                    store.dead_letters.restate(letter, Rejection(ACCEPTED, letter.detail))
    store.radio.sessions.put(device.deviceid, sessions)
    if link := store.links.get(device.deviceid):
        link.trouble = None
        store.links.put(device.deviceid, link)
    _close(store, device, now, "the restart was accepted")


def _carries_on(session: Session, counter: int) -> bool:
    return session.restart is not None and 0 < counter - session.restart[1] <= _LOST_IN_A_ROW


def _start_again(session: Session, counter: int) -> None:
    """The downlink counter goes on, since none may be used twice."""
    session.retired = max(session.retired, session.up or 0)
    session.up, session.restart, session.tuning = counter, None, Tuning()


def _close(store: Store, device: Device, now: int, outcome: str) -> None:
    if alert := store.alerts.find(ALERT, device):
        store.alerts.close(alert, now, outcome)
