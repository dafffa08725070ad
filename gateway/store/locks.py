"""File locks beside the database. The kernel frees them when their holder dies."""

import fcntl
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def open_private(path: Path, owned_like: Path) -> int:
    """Root gives the file away, so that a command run with sudo does not lock the service out."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_CLOEXEC, 0o600)
    if os.geteuid() == 0:
        owner = owned_like.stat()
        os.fchown(descriptor, owner.st_uid, owner.st_gid)
    return descriptor


class FileLock:
    def __init__(self, database: Path, purpose: str) -> None:
        owner = database if database.exists() else database.parent
        self._is_ours = False
        self._descriptor = open_private(database.with_name(f"{database.name}-{purpose}"), owner)

    @contextmanager
    def held(self) -> Iterator[None]:
        # A command stopped by Ctrl-Z with the lock in hand would stop the daemon too.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            yield
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])

    def claim(self) -> bool:
        """Takes the lock until it is closed. It waits a moment, as `is_claimed` may be looking."""
        for _ in range(20):
            if self._try(fcntl.LOCK_EX):
                self._is_ours = True
                return True
            time.sleep(0.025)
        return False

    def is_claimed(self) -> bool:
        if self._is_ours:  # looking would give it up
            return True
        free = self._try(fcntl.LOCK_SH)
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        return not free

    def _try(self, mode: int) -> bool:
        try:
            fcntl.flock(self._descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def close(self) -> None:
        os.close(self._descriptor)
