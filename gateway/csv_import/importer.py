"""Commits a step: its readings, its dead letters and its checkpoint, all or nothing."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from zlib import crc32

import msgspec

from gateway import device_table
from gateway.config import Config
from gateway.config.csv import CsvInput
from gateway.csv_import.files import Step
from gateway.errors import Rejection
from gateway.hearing import hear
from gateway.model import Fitting, fitted_at, normal_id
from gateway.recorder import HeldRow, Recorder, misplaced
from gateway.store import Store
from gateway.store.states import add_counts
from gateway.tables.device_columns import clean
from gateway.tables.logger.rows import Block
from gateway.tables.logger.table import Table

_MOST_DEVICES = 10_000  # a wrong device_field must not fill the table
_LONGEST_NAME = 100


class Importer:
    def __init__(
        self, store: Store, config: Config, name: str, settings: CsvInput, *, followed: bool, replace: bool = False
    ) -> None:
        self._store, self._config, self._name, self._settings = store, config, name, settings
        self._followed, self._replace = followed, replace
        self.examples: list[str] = []
        """The first few rejections."""

    def commit(self, step: Step, recorder: Recorder, now: int) -> Counter[str]:
        """Counts rows, readings by their outcome, and dead letters by their reason."""
        self._step, self._recorder, self._now, self._counts = step, recorder, now, Counter[str]()
        with self._store.transaction():
            if step.block:
                self._take(step.block)
            elif step.refusal:
                rejection = Rejection("bad-file", f"{self._file_name()}: {step.refusal}")
                self._store.dead_letters.add(rejection, self._file_name().encode(), step.written, self._name)
            self._store.checkpoints.update(self._name, step.checkpoints)
            if self._followed and (shown := {key: n for key, n in self._counts.items() if key != "rows" and n}):
                add_counts(self._store.counts, self._name, shown)
        return self._counts

    def _file_name(self) -> str:
        return str(self._step.path).encode(errors="replace").decode()

    def _take(self, block: Block) -> None:
        for table in block.tables:
            self._counts["rows"] += len(table.times)
            device = table.device or self._settings.device or self._name
            fittings = self._fittings(device)
            for ordered in table.in_time_order():
                for fitting, part in _by_fitting(ordered, fittings):
                    if fitting and fitting.device.active:
                        self._record(block, part, fitting)
                    else:
                        self._hold(block, part, device, fitting)
        if block.faults:
            self._note_faults(block)

    def _fittings(self, device: str) -> list[Fitting]:
        deviceid = _id_for(device)
        if fittings := self._recorder.fittings_for(device) or self._recorder.fittings_for(deviceid):
            return fittings
        devices = self._store.devices
        is_name = device.isprintable() and len(device) <= _LONGEST_NAME
        if devices.named(device) or not is_name or len(devices.everything()) >= _MOST_DEVICES:
            return []
        cells = {"name": device, "deviceid": deviceid} | ({} if self._followed else {"offline_after": "off"})
        if devices.default_partnumber:
            cells["partnumber"] = "logger"
        [change] = device_table.apply(self._store, [device_table.Edit(None, cells)], self._now)
        return devices.fittings_of(change.device)

    def _record(self, block: Block, table: Table, fitting: Fitting) -> None:
        recorded = self._recorder.record_table(fitting, table, self._now, replace=self._replace)
        self._counts.update(stored=recorded.stored, repeat=recorded.repeats, corrected=recorded.corrected)
        for at, conflict in recorded.conflicts.items():
            self._reject(block, table.records[at], table.times[at], conflict, fitting)
        if self._followed and recorded.stored:
            self._note_heard(fitting)

    def _note_heard(self, fitting: Fitting) -> None:
        """When the file was written, and not when its row says: many loggers' clocks are hours out."""
        heard, link = min(self._step.written, self._now), self._store.links.edit(fitting.deviceid)
        hear(self._store, self._config, fitting, link, self._name, heard, self._now)

    def _hold(self, block: Block, table: Table, device: str, fitting: Fitting | None) -> None:
        for at, (record, time) in enumerate(zip(table.records, table.times, strict=True)):
            if measurements := table.measurements(at):
                message = msgspec.json.encode(HeldRow(block.text(record), device, measurements))
                rejection = misplaced(fitting, time)
                if not fitting:
                    rejection.detail = f"no device in the table was {device[:_LONGEST_NAME]!r} at this time"
                self._reject(block, record, time, rejection, fitting, message)

    def _note_faults(self, block: Block) -> None:
        """A row with no time takes that of the row before it, so that reading it again gives the same letter."""
        rows = sorted(
            (record, time, table.device or "")
            for table in block.tables
            for record, time in zip(table.records, table.times, strict=True)
        )
        for fault in sorted(block.faults, key=lambda fault: fault.record):
            before = bisect_left(rows, (fault.record + 1,))
            record, time, device = rows[before - 1] if before else (None, block.time_before, "")
            if time is None:
                time = rows[0][1] if rows else self._step.written
            if not self._settings.device_field:
                device = self._settings.device or self._name
            is_known = record == fault.record or not self._settings.device_field
            fitting = fitted_at(self._recorder.fittings_for(device), time) if is_known else None
            self._reject(block, fault.record, time, Rejection(fault.reason, fault.detail), fitting)

    def _reject(
        self, block: Block, record: int, time: int, cause: Rejection, fitting: Fitting | None, message: bytes = b""
    ) -> None:
        line = self._step.first_line + block.starts[record] + 1
        rejection = Rejection(cause.reason, f"{self._file_name()}, line {line}: {cause.detail}")
        if fitting:
            rejection.deviceid, rejection.name = fitting.deviceid, fitting.device.name
        self._store.dead_letters.add(rejection, message or block.text(record).encode(), time, self._name)
        self._counts[cause.reason] += 1
        if len(self.examples) < 3:
            self.examples.append(rejection.detail)


def _by_fitting(table: Table, fittings: list[Fitting]) -> Iterator[tuple[Fitting | None, Table]]:
    if (only := fitted_at(fittings, table.times[0])) and only.covers(table.times[-1]):
        yield only, table
        return
    for fitting, rows in groupby(range(len(table.times)), lambda at: fitted_at(fittings, table.times[at])):
        yield fitting, table.select(list(rows))


def _id_for(name: str) -> str:
    """A logger has no EUI, so its name serves, as far as an id can hold it."""
    try:
        return clean("deviceid", name) or normal_id(name)
    except ValueError:
        word = re.sub(r"\W+", "-", name).strip("-")[:50] or "logger"
        return f"{word}-{crc32(name.encode(errors='replace')):08x}"
