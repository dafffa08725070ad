"""Notices readings that never arrived, and asks the sensor's own log for them, sparing its battery.

A gap stays open until its records leave no hole in it. Holes are measured on the sensor's clock, whose offset
`records` finds. Until it has, a request reaches over the gap's edges, to fetch a reading that is known already.
"""

from itertools import pairwise

from gateway.codecs import lht65
from gateway.model import Decoded, Device, Uplink
from gateway.store import Store
from gateway.store.radio import Downlink, Gap, Ledger
from gateway.times import DAY, MINUTE, SECOND

USUAL_INTERVAL, _SHORTEST_INTERVAL = 20 * MINUTE, 4 * SECOND
_CLOCK_MARGIN = 15 * MINUTE
_LOG_RECORDS = 3328
_RECORDS_PER_REQUEST, _REQUESTS_PER_DAY = 48, 48
_TRIES, _TRIES_UNPROVEN = 12, 4  # early firmware keeps no log
_TRIES_WITHOUT_MARGIN = 4
_WORTH_REPEATING = 4  # records between two holes that are cheaper than a second request
_MOST_GAPS = 100


def follow(store: Store, device: Device, uplink: Uplink, decoded: Decoded, time: int | None) -> None:
    """Takes note of an uplink. `time` is None when it is doubtful."""
    ledger = store.radio.ledgers.edit(uplink.deviceid)
    if ledger.skipped is None or ledger.counter is None or uplink.counter is None or uplink.counter <= ledger.counter:
        ledger.skipped = None
    else:
        ledger.skipped += uplink.counter - ledger.counter - 1
    ledger.counter, ledger.may_ask = uplink.counter, False
    if decoded.log_is_empty:
        _note_empty_log(ledger, time)
    elif lht65.is_logged(decoded):
        if time is None:
            ledger.skipped = None if ledger.skipped is None else ledger.skipped + 1
            return
        if ledger.live is not None and device.watched_since <= ledger.live < time:
            _look_for_gap(ledger, ledger.live, time)
            if ledger.clock_is_new and time - ledger.live >= MINUTE:  # it has settled into its routine
                ledger.clock_is_new = False
                ledger.clock = ledger.clock or (None if knows_offset(ledger, time) else "off")
        elif ledger.joined is not None and ledger.skipped and time - ledger.joined >= _SHORTEST_INTERVAL:
            _look_for_gap(ledger, ledger.joined - (time - ledger.joined) // ledger.skipped, time)
            ledger.gaps[-1].from_join = True
        ledger.joined = None
        ledger.gaps = [gap for gap in ledger.gaps if holes(gap, ledger.offset) and _is_worth_keeping(gap, time)]
        ledger.live, ledger.skipped, ledger.asked, ledger.may_ask = time, 0, None, True


def note_join(store: Store, deviceid: str, time: int) -> None:
    """A sensor reports as soon as it has joined, counting from zero, so even its first readings can be missed."""
    ledger = store.radio.ledgers.edit(deviceid)
    if ledger.live is None:
        ledger.joined, ledger.counter, ledger.skipped = time, -1, 0
    else:
        ledger.counter = None
    ledger.clock_is_new, ledger.offset_found = True, None


def _look_for_gap(ledger: Ledger, start: int, end: int) -> None:
    """Frames that were skipped need not have been readings, so the interval has a say too."""
    if ledger.skipped == 0:
        if end - start >= _SHORTEST_INTERVAL:
            ledger.interval = end - start
            for gap in ledger.gaps:
                if gap.step_is_guess:
                    step = max(gap.step, ledger.interval)
                    gap.start -= (step - gap.step) * gap.from_join
                    gap.step, gap.step_is_guess = step, False
        return
    counted = (ledger.interval or USUAL_INTERVAL) if ledger.skipped is None else (end - start) // (ledger.skipped + 1)
    step = max(counted, ledger.interval or 1)
    gap = Gap(max(start, end - _LOG_RECORDS * step), end, step, step_is_guess=ledger.interval is None)
    ledger.gaps = [*ledger.gaps[1 - _MOST_GAPS :], gap]


def _is_worth_keeping(gap: Gap, now: int) -> bool:
    return gap.tries < _TRIES and now - gap.end < _LOG_RECORDS * max(gap.step, USUAL_INTERVAL)


def _note_empty_log(ledger: Ledger, now: int | None) -> None:
    """Either the log has nothing there, or the sensor's clock is not where it was thought to be."""
    ledger.has_answered = True
    if not ledger.asked or now is None:
        return
    (start, end), ledger.asked = ledger.asked, None
    if knows_offset(ledger, now):
        ledger.offset_found = None
        return
    ledger.clock = "unset"
    for gap in ledger.gaps:
        slots = range(gap.start + ledger.offset + gap.step, gap.end + ledger.offset, gap.step)
        gap.records += [time for time in slots if start <= time <= end]


def doubt_clock(store: Store, deviceid: str) -> None:
    """The box asked for the time in vain, and will not ask again for days."""
    if ledger := store.radio.ledgers.get(deviceid):
        ledger.clock = ledger.clock or "off"
        store.radio.ledgers.put(deviceid, ledger)


def knows_offset(ledger: Ledger, now: int) -> bool:
    return ledger.offset_found is not None and 0 <= now - ledger.offset_found < DAY


def holes(gap: Gap, offset: int) -> list[tuple[int, int]]:
    """Pairs of known times, by the sensor's clock, with a reading missing between them."""
    start, end = gap.start + offset, gap.end + offset
    known = [start, *sorted(time for time in gap.records if start < time < end), end]
    return [(before, after) for before, after in pairwise(known) if after - before > 1.5 * gap.step]


def count_missing(store: Store, deviceid: str) -> int:
    ledger = store.radio.ledgers.of(deviceid)
    return sum(round((end - start) / gap.step) - 1 for gap in ledger.gaps for start, end in holes(gap, ledger.offset))


def request(store: Store, deviceid: str, now: int, *, knows_time: bool) -> Downlink | None:
    """At most one for each live reading, by when the last request's answer is over."""
    ledger = store.radio.ledgers.get(deviceid)
    if (
        not ledger
        or not ledger.may_ask
        or sum(now - DAY < time <= now for time in ledger.requests) >= _REQUESTS_PER_DAY
    ):
        return None
    gap = _next_gap(ledger)
    # Setting a clock moves the records' offset, so gaps go first, unless there is no hope for them.
    if knows_time and (ledger.clock == "unset" or (ledger.clock and not gap)):
        return Downlink(lht65.clock_command(now))
    return Downlink(lht65.poll_command(*_span(gap, ledger, now))) if gap else None


def note_request(store: Store, deviceid: str, downlink: Downlink, now: int) -> None:
    """What `request` gave was sent."""
    ledger = store.radio.ledgers.edit(deviceid)
    if downlink.payload[0] == lht65.POLL and (gap := _next_gap(ledger)):
        ledger.asked = _span(gap, ledger, now)
        gap.tries += 1
    else:
        ledger.clock, ledger.offset, ledger.offset_found = None, 0, None
    ledger.requests = [*(time for time in ledger.requests if now - DAY < time <= now), now]
    ledger.may_ask = False


def _next_gap(ledger: Ledger) -> Gap | None:
    """The longest first: that is where a freezer may have thawed unseen."""
    patience = _TRIES if ledger.has_answered else _TRIES_UNPROVEN
    open_gaps = (gap for gap in ledger.gaps if gap.tries < patience and holes(gap, ledger.offset))
    return max(open_gaps, key=lambda gap: round((gap.end - gap.start) / gap.step), default=None)


def _span(gap: Gap, ledger: Ledger, now: int) -> tuple[int, int]:
    (start, end), *later = holes(gap, ledger.offset)
    for before, after in later:
        if before - end < _WORTH_REPEATING * gap.step:
            end = after
    end = min(end, start + _RECORDS_PER_REQUEST * gap.step)
    if knows_offset(ledger, now) and gap.tries < _TRIES_WITHOUT_MARGIN:
        return start + gap.step // 2, end - gap.step // 2
    margin = min(_CLOCK_MARGIN, _RECORDS_PER_REQUEST // 2 * max(gap.step, _SHORTEST_INTERVAL))
    return start - margin, end + margin
