"""Reads one file from its checkpoint, in blocks. Nothing here touches the store, so it may run in a thread."""

import codecs
import os
import stat
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from functools import partial
from pathlib import Path
from typing import Self
from zlib import crc32

from msgspec import Struct, structs

from gateway.config.csv import CsvInput
from gateway.store.checkpoints import Checkpoint, Stamp
from gateway.tables import grids
from gateway.tables.logger.detection import NoRows, layout_of
from gateway.tables.logger.layout import Layout
from gateway.tables.logger.rows import Block, Ending, Fault, RowReader

BLOCK_BYTES = 256 * 1024
"""Also the longest line."""
_HEAD_BYTES = 4096
_SETTLED_ROWS = 50  # until a file has this many, new rows may show more of its layout


class Step(Struct):
    """What one commit holds."""

    checkpoints: dict[str, Checkpoint | None]
    path: Path | None = None
    block: Block | None = None
    first_line: int = 0  # of the block, from nought
    written: int = 0  # when the file last was
    bytes_left: int = 0
    refusal: str | None = None  # of the whole file


class _Text(Struct):
    """Whole lines, and the bytes that they came from."""

    data: bytes
    lines: list[str]
    ending: Ending
    is_overlong: bool = False


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def hash_of(settings: CsvInput) -> int:
    """Of the settings that say how a file is read."""
    kept = {key: value for key, value in structs.asdict(settings).items() if key not in ("name", "file", "sampling")}
    return crc32(ascii(kept).encode())


class LoggerFile:
    """Raises OSError, or ValueError with what is wrong with the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self._status = os.fstat(self._descriptor)
        if not stat.S_ISREG(self._status.st_mode):
            os.close(self._descriptor)
            raise ValueError("it is not an ordinary file")
        self._head = self._bytes(0, _HEAD_BYTES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        os.close(self._descriptor)

    def _bytes(self, offset: int, count: int) -> bytes:
        """As far as the file went when it was opened."""
        return os.pread(self._descriptor, max(0, min(count, self._status.st_size - offset)), offset)

    def fits(self, checkpoint: Checkpoint) -> bool:
        """Whether it still begins with all that was read."""
        if self._status.st_size < checkpoint.offset:
            return False
        crc = 0
        for offset in range(0, checkpoint.offset, BLOCK_BYTES):
            crc = crc32(self._bytes(offset, min(BLOCK_BYTES, checkpoint.offset - offset)), crc)
        return crc == checkpoint.crc

    def start(self, settings: CsvInput, earlier: Checkpoint | None, *, is_closed: bool) -> Checkpoint:
        """The checkpoint before its first row. `earlier` is that of what the same logger wrote before."""
        layout, first_row = self._layout(settings, earlier.layout if earlier else None, is_closed)
        paces = {} if not earlier else earlier.first_paces if earlier.first_row == first_row else earlier.paces
        return Checkpoint(
            layout=layout, settings=hash_of(settings), paces=paces, first_paces=paces, first_row=first_row
        )

    def resume(self, settings: CsvInput, checkpoint: Checkpoint, *, is_closed: bool) -> Checkpoint:
        """A checkpoint that fits, with the layout looked at again where it may have changed."""
        old = checkpoint.layout
        is_young = checkpoint.line < old.skip + _SETTLED_ROWS or old.order_is_open
        if checkpoint.settings == hash_of(settings) and not (is_young and old.header is not None):
            return checkpoint
        try:
            layout, _ = self._layout(settings, old, is_closed)
        except ValueError:
            if checkpoint.settings != hash_of(settings) or old.order_is_open:
                raise
            return checkpoint
        if layout.header != old.header and None not in (layout.header, old.header):  # one further down holds
            return structs.replace(self.start(settings, checkpoint, is_closed=is_closed), inode=checkpoint.inode)
        return structs.replace(checkpoint, layout=layout, settings=hash_of(settings))

    def _layout(self, settings: CsvInput, earlier: Layout | None, is_closed: bool) -> tuple[Layout, int]:
        coding = self._coding(settings)
        skip = settings.skip_first_lines or 0
        lines: list[str] = []
        for block in self._all_lines(coding, is_closed, 0):
            lines += block
            if len(lines) > skip:
                break
        layout = layout_of(lines, settings, partial(self._all_lines, coding, is_closed), earlier)
        first_row = crc32("".join(lines[layout.skip : layout.skip + 1]).encode())
        return structs.replace(layout, encoding=coding.encoding, newline=coding.newline), first_row

    def _coding(self, settings: CsvInput) -> Layout:
        data = self._bytes(0, BLOCK_BYTES // 4)
        if not data:
            raise NoRows("it is empty")
        if grids.is_workbook(data):
            raise ValueError("it is a spreadsheet or an archive; save its table as CSV")
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 or len(data)
        end += data.startswith(codecs.BOM_UTF16_LE) and end % 2
        try:
            encoding = codecs.lookup(settings.encoding or grids.encoding_of(data[:end])).name.removesuffix("-sig")
        except ValueError:
            raise ValueError("it is not text; export it as CSV, or name its encoding with --encoding") from None
        if encoding in ("utf-16", "utf-32"):  # blocks after the first have no mark of their byte order
            encoding += "-be" if data.startswith("\ufeff".encode(f"{encoding}-be")) else "-le"
        text = data.decode(encoding, "replace")
        return Layout(fields=[], encoding=encoding, newline="\r" if "\r" in text[:-1] and "\n" not in text else "\n")

    def _all_lines(self, coding: Layout, is_closed: bool, skip: int) -> Iterator[Sequence[str]]:
        offset = 0
        while (text := self._text(offset, coding, is_closed)).data:
            yield text.lines[skip:]
            offset, skip = offset + len(text.data), max(0, skip - len(text.lines))

    def _text(self, offset: int, layout: Layout, is_closed: bool) -> _Text:
        data, newline = self._bytes(offset, BLOCK_BYTES), layout.newline.encode(layout.encoding)
        is_last, end = len(data) < BLOCK_BYTES, _line_start(data, len(data), newline)
        if not is_last and not end:
            return _Text(data, [], "more", is_overlong=True)
        ending: Ending = "more" if not is_last else "open" if not is_closed else "cut" if end < len(data) else "closed"
        data = data if ending == "cut" else data[:end]
        text = data.decode(layout.encoding, "replace").removeprefix("\ufeff")
        lines = text.rstrip("\x1a").split(layout.newline)
        return _Text(data, lines if ending == "cut" else lines[:-1], ending)

    def steps(self, settings: CsvInput, zone: tzinfo | None, at: Checkpoint, *, is_closed: bool) -> Iterator[Step]:
        """The last has the file's stamp, unless the file was written over meanwhile."""
        reader, size = RowReader(at.layout, settings, zone), self._status.st_size
        at = structs.replace(at, stamp=None, inode=self._status.st_ino)
        in_overlong = False
        while not at.stamp:
            text = self._text(at.offset, at.layout, is_closed)
            if self._bytes(0, _HEAD_BYTES) != self._head:
                return
            skipped = min(len(text.lines), max(in_overlong, at.layout.skip - at.line))
            block = reader.read(text.lines[skipped:], text.ending, at.paces)
            used = skipped + block.starts[-1]
            data = _first_lines(text, used, at.layout)
            if text.is_overlong and not in_overlong:
                block.lines, block.starts = [text.data[:200].decode(at.layout.encoding, "replace")], [0, 1]
                block.faults.append(Fault(0, "bad-row", f"a line may have {BLOCK_BYTES // 1024} KiB"))
            in_overlong, first_line = text.is_overlong, at.line + skipped
            is_done = text.ending != "more" and block.layout is reader.layout
            at = structs.replace(
                at,
                layout=block.layout,
                offset=at.offset + len(data),
                crc=crc32(data, at.crc),
                line=at.line + used,
                paces=block.paces,
                stamp=stamp_of(self._status) if is_done else None,
                unfinished=is_done and at.offset + len(text.data) < size,
            )
            if block.layout is not reader.layout:
                reader = RowReader(block.layout, settings, zone)
            checkpoints: dict[str, Checkpoint | None] = {} if in_overlong else {str(self.path): at}
            written = self._status.st_mtime_ns // 1_000_000
            yield Step(checkpoints, self.path, block, first_line, written, 0 if is_done else size - at.offset)


def _line_start(data: bytes, before: int, newline: bytes) -> int:
    """Just after the last line break that ends by `before`."""
    while (at := data.rfind(newline, 0, before)) > 0 and at % len(newline):
        before = at + len(newline) - 1
    return at + len(newline) if at >= 0 else 0


def _first_lines(text: _Text, count: int, layout: Layout) -> bytes:
    newline, end = layout.newline.encode(layout.encoding), len(text.data)
    for _ in range(len(text.lines) - count):
        end = _line_start(text.data, end - 1, newline)
    return text.data[:end]
