"""Notices that the clock has stepped, and carries every running timer across the step.

Whatever is about to compare a stored time with the clock calls `follow` first, so the first to meet a step sees to it.
"""

from msgspec.structs import replace

from gateway import logs
from gateway.clock import Clock, Standing
from gateway.rules.metrics import Period
from gateway.rules.triggers import Excursion
from gateway.store import Store, spans
from gateway.store.radio import Ledger
from gateway.store.spans import Move, Span, Step
from gateway.store.states import Link
from gateway.times import DAY, END_OF_TIME, HOUR, MINUTE, SECOND, duration_text

LEAST_STEP = 5 * SECOND
_LEAST_SETBACK = 5 * MINUTE  # a boot that is less behind the last one's end only makes timers that much longer
_WAIT_FOR_NTP = HOUR
_OLDEST_SAMPLE = DAY  # that an uplink dates by its age


def follow(store: Store, clock: Clock) -> Span:
    """The clock's present span. It writes only when that has changed."""
    standing = clock.standing()  # first, since a clock is stepped before it is called synchronised
    span = spans.current(store)
    if not span or span.standing != standing or span.boot_id != clock.boot_id or _offset(span, clock):
        with store.transaction():
            span = _next_span(store, clock, standing)
            spans.keep(store, span)
    clock.is_the_only_one = not span.ever_synchronised and clock.now() - span.booted >= _WAIT_FOR_NTP
    return span


def _offset(span: Span, clock: Clock) -> int:
    """The clocks are read one after another, so a process that was held up between them looks again."""
    if abs(clock.booted() - span.booted) < LEAST_STEP:
        return 0
    offset = clock.booted() - span.booted
    return offset if abs(offset) >= LEAST_STEP else 0


def _next_span(store: Store, clock: Clock, standing: Standing) -> Span:
    old, now = spans.current(store), clock.now()
    ever = standing == "synchronised" or bool(old and old.ever_synchronised)
    number, newest_alert = old.number + 1 if old else 1, store.alerts.newest()
    open_alerts = [] if standing == "synchronised" else [alert.id for alert in store.alerts.all_open()]
    new = Span(number, clock.boot_id, clock.booted(), standing, ever, now - _OLDEST_SAMPLE, newest_alert, open_alerts)
    if not old or old.boot_id != new.boot_id:
        if standing == "doubtful" and not ever:
            _distrust_sensors(store)
        if (behind := (store.meta.get("alive") or now) - now) < _LEAST_SETBACK:
            return new
        _move_timers(store, Step(-behind, -END_OF_TIME, now))
        return replace(new, has_all_timers=True)
    was_right = old.standing == "synchronised"
    if not (offset := _offset(old, clock)):
        if was_right:
            return replace(new, has_all_timers=True)
        return replace(old, standing=standing, ever_synchronised=ever)
    has_all_timers = old.has_all_timers or was_right or offset < 0
    step = Step(offset, -END_OF_TIME if has_all_timers else old.booted, now)
    way = "forward" if offset > 0 else "back"
    logs.warn(f"the clock has stepped {way} by {duration_text(abs(offset))}")
    _move_timers(store, step)
    if not old.ever_synchronised and (old.standing == "unknown" or now - new.booted >= _WAIT_FOR_NTP):
        _distrust_sensors(store)
    new = replace(new, has_all_timers=has_all_timers, step=step)
    if was_right:
        return new
    spans.plan_move(store, Move(old.number, offset, old.earliest, now - offset + _OLDEST_SAMPLE))
    _move_alerts(store, old, step)
    return replace(new, earliest=old.earliest + offset, alerts_before=old.alerts_before, open_before=old.open_before)


def _move_alerts(store: Store, span: Span, step: Step) -> None:
    """Redates what a wrong clock dated. A breach goes with its box's readings, and may be from an earlier boot."""
    for alert in store.alerts.among(span.open_before, or_after=span.alerts_before):
        is_new = alert.id > span.alerts_before
        alert.actions = [
            replace(each, time=each.time + step.offset) if span.booted <= each.time <= step.seen - step.offset else each
            for each in alert.actions
        ]
        if not alert.breach or _is_stamped(store.links.get(alert.deviceid or "")):
            alert.opened = step.moved(alert.opened) if is_new else alert.opened
            alert.closed = alert.closed and max(alert.opened, step.moved(alert.closed))
            if alert.breach and is_new:
                alert.breach.since = step.moved(alert.breach.since)
        store.alerts.correct(alert)


def _is_stamped(link: Link | None) -> bool:
    """Whether the box's readings have the gateway's times, rather than their own."""
    return bool(link and link.heard and link.stamped >= link.heard)


def _move_timers(store: Store, step: Step) -> None:
    _move_rules(store, step)  # before the links, which it goes by
    for box, link in store.links.all().items():
        is_stamped = _is_stamped(link)
        link.heard, link.stamped = link.heard and step.moved(link.heard), link.stamped and step.moved(link.stamped)
        store.links.put(box, link)
        if is_stamped and (ledger := store.radio.ledgers.get(box)):
            ledger.live, ledger.joined = (time and step.moved(time) for time in (ledger.live, ledger.joined))
            for gap in ledger.gaps:
                gap.start, gap.end = step.moved(gap.start), step.moved(gap.end)
            ledger.offset, ledger.offset_found = 0, None
            store.radio.ledgers.put(box, ledger)
    for device in store.devices.all():
        device.watched_since = step.moved(device.watched_since)
        store.devices.save(device)
        *earlier, fitting = store.devices.fittings_of(device)
        if earlier and fitting.since and fitting.since > step.seen:  # its box would be on no device until then
            at = max(min(step.moved(fitting.since), step.seen), earlier[-1].since or 0)
            store.devices.move_swap(earlier[-1], fitting, at)
    for name, pauses in store.rule_states.pauses.all().items():
        pauses.spans = [(step.moved(start), step.moved(end)) for start, end in pauses.spans]
        pauses.since = pauses.since and step.moved(pauses.since)
        store.rule_states.pauses.put(name, pauses)
    for name, cursor in store.cursors.all().items():
        store.cursors.put(name, replace(cursor, left=cursor.left and step.moved(cursor.left)))
    if alive := store.meta.get("alive"):
        store.meta.put("alive", step.moved(alive))
    store.alerts.notices.move(step.since, step.offset)
    store.alerts.silences.move(step.since, step.offset, min(step.seen, step.seen - step.offset))


def _move_rules(store: Store, step: Step) -> None:
    for key, state in store.rule_states.all().items():
        memory, link = state.memory, store.links.get(store.devices.fitting(state.fitting).deviceid)
        # A report counts from its own time or its arrival, whichever is earlier.
        by_arrival = not (link and link.skewed and link.skewed[0] < link.skewed[1])
        if by_arrival:
            state.newest = state.newest and step.moved(state.newest)
            state.lacking = {sensor: step.moved(since) for sensor, since in state.lacking.items()}
        # Never forward: a backlog with its own times would seem late.
        memory.last |= {series: step.moved(time) - 1 for series, time in memory.last.items() if time >= step.seen}
        for name, each in memory.states.items():
            if isinstance(each, Period):
                each.end, each.is_whole = None, False
                each.time = step.moved(each.time) if by_arrival else each.time
            elif _is_stamped(link) or name in state.periodic:
                each.time = each.time and step.moved(each.time)
                if isinstance(each, Excursion):
                    each.since = each.since and step.moved(each.since)
        store.rule_states.put(key, state)


def _distrust_sensors(store: Store) -> None:
    """They have their time from a clock that no longer holds, so theirs is set before their logs are asked for."""
    for box, old in store.radio.ledgers.all().items():
        ledger = Ledger(interval=old.interval, clock="unset", has_answered=old.has_answered, requests=old.requests)
        store.radio.ledgers.put(box, ledger)
