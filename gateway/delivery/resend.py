"""Stored history, sent again on request. It goes on after a restart from the last time that was accepted."""

from collections.abc import Iterator
from itertools import islice

from gateway.model import Item
from gateway.store import Store
from gateway.store.cursors import Span
from gateway.times import parse_iso


def request(store: Store, upstream: str, start: int, end: int) -> None:
    """One that is still under way is widened."""
    with store.transaction():
        earlier = store.cursors.resends.get(upstream) or Span(start, end)
        store.cursors.resends.put(upstream, Span(min(start, earlier.start), max(end, earlier.end), earlier.asked + 1))


class Resend:
    def __init__(self, store: Store, upstream: str) -> None:
        self._store, self._upstream = store, upstream
        self._span: Span | None = None
        self._readings: Iterator[Item] = iter(())
        self._window: list[Item] = []

    def window(self, size: int) -> list[Item]:
        """The same readings until they are `accepted`."""
        span = self._store.cursors.resends.get(self._upstream)
        if span != self._span:
            self._span, self._window = span, []
            self._readings = self._store.readings.between(span.start, span.end) if span else iter(())
        self._window = self._window or list(islice(self._readings, size))
        if span and not self._window:
            self._move_to(None)
        return self._window

    def accepted(self) -> None:
        assert self._span
        last, self._window = self._window[-1], []
        self._move_to(Span(parse_iso(last["time"]), self._span.end, self._span.asked))

    def _move_to(self, span: Span | None) -> None:
        resends = self._store.cursors.resends
        with self._store.transaction():
            if resends.get(self._upstream) == self._span:  # else a new request has come meanwhile
                resends.put(self._upstream, span) if span else resends.delete(self._upstream)
                self._span = span
