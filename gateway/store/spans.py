"""The spans of the gateway's clock, and the moving of readings once a step has shown their span to be wrong."""

import msgspec
from msgspec import Struct

from gateway.clock import Standing
from gateway.model import CLOCK, SPAN_SHIFT
from gateway.store import Store
from gateway.times import END_OF_TIME, MINUTE

_ROWS_AT_ONCE, _SERIES_AT_ONCE = 2000, 500


class Step(Struct, frozen=True):
    """The clock has jumped by `offset`. Times before `since` were not taken from it, but in an earlier boot."""

    offset: int
    since: int
    seen: int

    def moved(self, time: int) -> int:
        return time + self.offset if time >= self.since else time

    def is_recent(self, now: int) -> bool:
        return now - self.seen < MINUTE

    def arrival(self, time: int, now: int) -> int:
        """A message may have been stamped just before the step, to be committed just after."""
        return time + self.offset if abs(time + self.offset - now) < min(abs(time - now), MINUTE) else time


class Span(Struct, frozen=True):
    """A stretch of one boot in which the clock did not step."""

    number: int
    boot_id: str
    booted: int
    standing: Standing
    ever_synchronised: bool
    earliest: int  # no reading with this span's number is older
    alerts_before: int  # the newest alert that was not dated by this clock
    open_before: list[int] = []  # those of the older alerts that it may date the end of
    has_all_timers: bool = False  # those of earlier boots have been put on this clock too
    step: Step | None = None  # that began it

    @property
    def flags(self) -> int:
        """For a reading that the gateway stamps."""
        if self.standing == "synchronised":
            return 0
        return self.number << SPAN_SHIFT | CLOCK * (self.standing == "doubtful")


class Move(Struct):
    """What is left to do for a span that ended in a step. It goes against the offset, so as not to trip on itself."""

    span: int
    offset: int
    earliest: int
    latest: int
    series: int = 0
    reached: int | None = None  # within that series


def current(store: Store) -> Span | None:
    return msgspec.convert(store.meta.get("clock"), Span) if store.meta.get("clock") else None


def keep(store: Store, span: Span) -> None:
    store.meta.put("clock", span)


def plan_move(store: Store, move: Move) -> None:
    store.meta.put("moves", [*(store.meta.get("moves") or ()), move])


def move_some(store: Store) -> None:
    """One short transaction of the oldest move, if there is any."""
    if not store.meta.get("moves") or store.database.history_is_damaged:
        return
    with store.transaction(), store.database.using_history():
        moves = msgspec.convert(store.meta.get("moves"), list[Move])
        move, room = moves[0], _ROWS_AT_ONCE
        store.readings.fold()
        sql = "SELECT id FROM series WHERE id >= ? ORDER BY id LIMIT ?"
        some = store.database.execute(sql, (move.series, _SERIES_AT_ONCE)).fetchall()
        for (series,) in some:
            move.series = series
            room -= _move_rows(store, move, room)
            if not room:
                break
            move.series, move.reached = series + 1, None
        store.meta.put("moves", moves[1:] if room and len(some) < _SERIES_AT_ONCE else moves)


def _move_rows(store: Store, move: Move, limit: int) -> int:
    """They join the next span, so they move again if this step proves wrong too."""
    execute, is_forward = store.database.execute, move.offset > 0
    reached = move.reached if move.reached is not None else END_OF_TIME if is_forward else -END_OF_TIME
    bounds = (move.earliest, min(move.latest, reached)) if is_forward else (max(move.earliest, reached), move.latest)
    rows = execute(
        f"""SELECT time, flags FROM history WHERE series = ? AND time BETWEEN ? AND ? AND flags >> {SPAN_SHIFT} = ?
            ORDER BY time {"DESC" if is_forward else "ASC"} LIMIT ?""",
        (move.series, *bounds, move.span, limit),
    ).fetchall()
    sql = "UPDATE OR IGNORE history SET time = ?, flags = ? WHERE series = ? AND time = ?"
    for time, flags in rows:
        target, move.reached = time + move.offset, time
        while not execute(sql, (target, flags + (1 << SPAN_SHIFT) | CLOCK, move.series, time)).rowcount:
            target += 1  # another reading is there
    return len(rows)
