"""Finds what is new in an input's files. A checkpoint goes with its file when that is renamed or copied away."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import tzinfo
from pathlib import Path

from msgspec import structs

from gateway.config.csv import CsvInput
from gateway.csv_import.files import LoggerFile, Step, hash_of, stamp_of
from gateway.model import Health
from gateway.store.checkpoints import Checkpoint, Stamp
from gateway.tables.logger.detection import NoRows
from gateway.times import DAY

_LEFT_ALONE = DAY  # after this, a file that is not the newest has been written for the last time

Statuses = dict[str, os.stat_result]


class Follower:
    def __init__(self, settings: CsvInput) -> None:
        self._settings = settings
        self._refused: dict[str, tuple[Stamp, ValueError]] = {}
        self._listed: set[str] = set()
        self.problems: dict[str, str] = {}
        """The files that the last poll could not read, and why."""
        self.health = Health(False)

    def poll(self, known: dict[str, Checkpoint], zone: tzinfo | None, now: int) -> Iterator[Step]:
        """Oldest file first. One that has not changed is not opened."""
        known, matches = dict(known), _statuses(listed := self._matches())
        moves, misfits = _moves(known, _statuses(list(known)))
        if moves:
            yield Step(moves)
        earlier = dict(known)
        known = {path: each for path, each in (known | moves).items() if each and path not in misfits - moves.keys()}
        files = _statuses(list(known)) | matches
        order = sorted(
            files, key=lambda path: (not (path in known and known[path].rotated_from), files[path].st_mtime_ns, path)
        )
        self._refused = {path: refusal for path, refusal in self._refused.items() if path in files}
        self.problems, previous, self._listed = {}, None, set(listed)
        for path in order:
            checkpoint = known.get(path)
            is_left = path != order[-1] and now - files[path].st_mtime_ns // 1_000_000 > _LEFT_ALONE
            is_closed = is_left or bool(checkpoint and _writer_has_moved_on(checkpoint, files))
            if not checkpoint or checkpoint.stamp != stamp_of(files[path]) or (checkpoint.unfinished and is_closed):
                before = earlier.get(path) or previous or next(reversed(earlier.values()), None)
                for step in self._read(path, files[path], checkpoint, before, zone, is_closed):
                    checkpoint = step.checkpoints.get(path, checkpoint)
                    yield step
            elif is_left and path not in matches:
                yield Step({path: None})
            previous = checkpoint or previous
        self.health = self._health([path for path in order if path in matches])

    def _matches(self) -> list[str]:
        file = self._settings.file
        if file.exists():
            return [str(file)]
        folder = next(parent for parent in file.parents if parent.exists())  # which may have [ ] in its name
        found = glob.glob(str(file.relative_to(folder)), root_dir=folder, recursive=True)  # noqa: PTH207
        return [str(folder / name) for name in found if not (folder / name).is_dir()]

    def _read(
        self,
        path: str,
        status: os.stat_result,
        checkpoint: Checkpoint | None,
        earlier: Checkpoint | None,
        zone: tzinfo | None,
        is_closed: bool,
    ) -> Iterator[Step]:
        stamp, refusal = self._refused.get(path, (None, None))
        if stamp != stamp_of(status):
            try:
                with LoggerFile(Path(path)) as file:
                    fits = checkpoint and file.fits(checkpoint)
                    if self._was_rotated_meanwhile(path, status, is_misfit=bool(checkpoint and not fits)):
                        return
                    if checkpoint and fits:
                        start = file.resume(self._settings, checkpoint, is_closed=is_closed)
                    else:
                        start = file.start(self._settings, earlier, is_closed=is_closed)
                    yield from file.steps(self._settings, zone, start, is_closed=is_closed)
                self._refused.pop(path, None)
                return
            except OSError as error:
                self.problems[path] = error.strerror or str(error)
                return
            except ValueError as error:
                is_news, refusal = str(error) != str(refusal), error.with_traceback(None)
                self._refused[path] = stamp_of(status), refusal
            if is_news and not isinstance(refusal, NoRows):
                yield Step({}, Path(path), written=status.st_mtime_ns // 1_000_000, refusal=str(refusal))
        if not isinstance(refusal, NoRows):
            self.problems[path] = str(refusal)

    def _was_rotated_meanwhile(self, path: str, status: os.stat_result, *, is_misfit: bool) -> bool:
        """Since this poll began. The next one reads first what was moved away, so that rules see the rows in order."""
        has_changed = stamp_of(Path(path).stat()) != stamp_of(status)
        return has_changed and (is_misfit or not self._listed.issuperset(self._matches()))

    def _health(self, paths: list[str]) -> Health:
        """Down only if the newest file cannot be read, since silence is not counted meanwhile."""
        if not paths:
            return Health(False, f"no file matches {self._settings.file}")
        if worst := next((path for path in reversed(paths) if path in self.problems), None):
            return Health(worst != paths[-1], f"{Path(worst).name}: {self.problems[worst]}")
        if self._refused.keys() >= set(paths):
            return Health(True, f"{Path(paths[-1]).name}: {self._refused[paths[-1]][1]}")
        return Health(True)


def read_once(settings: CsvInput, zone: tzinfo | None, known: Checkpoint | None) -> Iterator[Step]:
    """A finished file. Its checkpoint lasts only until its end, to resume an import that was interrupted."""
    with LoggerFile(settings.file) as file:
        if not (known and known.settings == hash_of(settings) and file.fits(known)):
            known = file.start(settings, None, is_closed=True)
        for step in file.steps(settings, zone, known, is_closed=True):
            if not step.bytes_left:
                step.checkpoints = {str(settings.file): None}
            yield step
        if step.bytes_left:
            raise ValueError("it was written over while it was read; import it again")


def _statuses(paths: list[str]) -> Statuses:
    statuses = {}
    for path in paths:
        with suppress(OSError):
            statuses[path] = Path(path).stat()
    return statuses


def _moves(known: dict[str, Checkpoint], statuses: Statuses) -> tuple[dict[str, Checkpoint | None], set[str]]:
    """Checkpoints to drop or to put under another path, and the paths that hold something else now."""
    misfits = {
        path
        for path, checkpoint in known.items()
        if path not in statuses or (checkpoint.stamp != stamp_of(statuses[path]) and not _fits(path, checkpoint))
    }
    dropped: dict[str, Checkpoint | None] = {}
    moved: dict[str, Checkpoint | None] = {}
    for path in misfits:
        checkpoint = known[path]
        for new_path, inode in _places_to_look(Path(path), checkpoint):
            if (new_path in misfits or new_path not in known) and _fits(new_path, checkpoint):
                origin = checkpoint.rotated_from or os.fsencode(path)
                copied = checkpoint.copied or inode != checkpoint.inode
                moved[new_path] = structs.replace(checkpoint, rotated_from=origin, copied=copied, stamp=None)
                break
        if checkpoint.rotated_from or (path not in statuses and statuses):
            dropped[path] = None
    return dropped | moved, misfits


def _places_to_look(path: Path, checkpoint: Checkpoint) -> list[tuple[str, int]]:
    """Beside the file or one folder down: itself under another name, and then what may be its copies."""
    found = []
    with suppress(OSError):
        entries = list(os.scandir(path.parent))
        for folder in [entry for entry in entries if entry.is_dir()]:
            with suppress(OSError):
                entries += os.scandir(folder)
        for entry in entries:
            is_candidate = entry.inode() == checkpoint.inode or entry.name.startswith(path.stem)
            if is_candidate and entry.path != str(path) and entry.is_file():
                found.append((entry.path, entry.inode()))
    return sorted(found, key=lambda each: each[1] != checkpoint.inode)


def _fits(path: str, checkpoint: Checkpoint) -> bool:
    try:
        with LoggerFile(Path(path)) as file:
            return file.fits(checkpoint)
    except (OSError, ValueError):
        return False


def _writer_has_moved_on(checkpoint: Checkpoint, files: Statuses) -> bool:
    """A logger may go on writing to its file for a while after that has been renamed."""
    successor = files.get(os.fsdecode(checkpoint.rotated_from or b""))
    return bool(successor and successor.st_size and not checkpoint.copied)
