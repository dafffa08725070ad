"""Stored history, sent again on request. It goes on after a restart from the last time that was accepted."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from gateway.delivery.lane import Window
from gateway.model import Item
from gateway.store import Store
from gateway.store.cursors import Owed
from gateway.times import parse_iso


def request(store: Store, upstream: str, start: int, end: int) -> None:
    """One that is still under way is widened."""
    with store.transaction():
        earlier = store.cursors.resends.get(upstream) or Owed(start, end)
        store.cursors.resends.put(upstream, Owed(min(start, earlier.start), max(end, earlier.end), earlier.asked + 1))


class Resend:
    def __init__(self, store: Store, upstream: str) -> None:
        self._store, self._upstream = store, upstream
        self._owed: Owed | None = None
        self._readings: Iterator[Item] = iter(())

    def window(self, size: int) -> Window:
        owed = self._store.cursors.resends.get(self._upstream)
        if owed != self._owed:
            self._owed = owed
            self._readings = self._store.history.readings(owed.start, owed.end) if owed else iter(())
        items = list(islice(self._readings, size))
        rest = Owed(parse_iso(items[-1]["time"]), owed.end, owed.asked) if owed and items else None
        if owed and not items:
            self._move_to(None)
        return items, partial(self._move_to, rest)

    def _move_to(self, owed: Owed | None) -> None:
        resends = self._store.cursors.resends
        with self._store.transaction():
            if resends.get(self._upstream) == self._owed:  # else a new request has come meanwhile
                resends.put(self._upstream, owed) if owed else resends.delete(self._upstream)
                self._owed = owed
