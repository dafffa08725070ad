"""Counts what an input drops, for `status`, without a disk write for each."""

import asyncio
from collections import Counter
from contextlib import suppress
from typing import Self

from gateway.errors import StorageError
from gateway.store import Store
from gateway.store.states import add_counts

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.25, 300


class Tally:
    """It writes soon at first, when somebody is probably watching, and then ever more rarely."""

    def __init__(self, name: str, store: Store) -> None:
        self._name, self._store = name, store
        self._counts, self._wait_s = Counter[str](), _FIRST_WAIT_S
        self._timer: asyncio.TimerHandle | None = None

    def add(self, counts: Counter[str]) -> None:
        self._counts += counts
        if self._counts and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(self._wait_s, self._write)
            self._wait_s = min(self._wait_s * 1.5, _LONGEST_WAIT_S)

    def _write(self) -> None:
        self._timer = None
        with suppress(StorageError):  # the next count tries again
            with self._store.transaction():
                add_counts(self._store.counts, self._name, self._counts)
            self._counts.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._timer:
            self._timer.cancel()
            self._write()
