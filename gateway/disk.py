"""Care with files: one may be too large, half saved, or lost in a power cut."""

import errno
import os
from pathlib import Path

MIB = 1024 * 1024


def read_at_most(file: Path, limit: int) -> bytes:
    """Raises OSError, and reads no further, if there is more."""
    with file.open("rb") as stream:
        content = stream.read(limit + 1)
    if len(content) > limit:
        raise OSError(errno.EFBIG, f"it may have {limit // MIB} MiB", str(file))
    return content


def sync(file_or_folder: Path) -> None:
    descriptor = os.open(file_or_folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Edits:
    """Tells of a change to a file once it has stood still for a round, so that half a save is not read."""

    def __init__(self) -> None:
        self._seen: object = None
        self._told: object = None

    def settled(self, path: Path | None) -> bool:
        try:
            stat = path and path.stat()
        except OSError:
            stat = None
        state = path, stat and (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        is_news, self._seen = state == self._seen != self._told, state
        if is_news:
            self._told = state
        return is_news

    def tell_again(self) -> None:
        self._told = None
