"""One log's way to an upstream. Each is held back by itself, so one that is not taken keeps no other waiting."""

from collections import deque
from collections.abc import Callable

from gateway.delivery.outcomes import TryAgain
from gateway.model import Item, Log
from gateway.worker import Backoff

Window = tuple[list[Item], Callable[[], None]]
"""Some items, and what moves their source past them."""

_LONGEST_RETRY_S = 10.0


class Lane:
    """It keeps what is left of a window, so that a batch that was accepted is not sent again with one that was not."""

    def __init__(self, log: Log, next_window: Callable[[], Window], batch: int) -> None:
        self.log, self._next_window, self._batch = log, next_window, batch
        self.batches: deque[list[Item]] = deque()
        self.cause: TryAgain | None = None
        self.held_until = 0.0
        self._backoff: Backoff | None = None

    def is_ready(self, now: float) -> bool:
        if not self.batches:
            items, self._finish = self._next_window()
            self.batches += (items[at : at + self._batch] for at in range(0, len(items), self._batch))
        return bool(self.batches) and now >= self.held_until

    def advance(self) -> None:
        """The first batch is accepted, or set aside."""
        self.batches.popleft()
        self.cause = self._backoff = None
        if not self.batches:
            self._finish()

    def halve(self) -> None:
        items = self.batches.popleft()
        self.batches.extendleft((items[len(items) // 2 :], items[: len(items) // 2]))

    def hold(self, now: float) -> None:
        wait_s = self._backoff.next_s() if self._backoff else 0  # once may be chance
        self.held_until = now + max(wait_s, self.cause.not_within_s if self.cause else 0)
        self._backoff = self._backoff or Backoff(_LONGEST_RETRY_S)
