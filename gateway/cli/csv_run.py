"""What `csv import` does and prints."""

import gc
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime, tzinfo
from itertools import islice
from pathlib import Path

import click

from gateway.cli.context import Session
from gateway.cli.output import print_table, shown
from gateway.config.csv import CsvInput, Zone
from gateway.csv_import.files import Step
from gateway.csv_import.following import Follower, read_once
from gateway.csv_import.importer import Importer
from gateway.errors import UserError
from gateway.recorder import Recorder
from gateway.tables.logger import detection, pinning
from gateway.tables.logger.layout import Layout
from gateway.tables.logger.rows import RowReader
from gateway.times import SECOND, utc_text

ONE_OFF = "csv import"
_OUTCOMES = {
    "repeat": "already stored",
    "corrected": "corrected",
    "bad-row": "bad rows",
    "bad-cell": "rows with bad cells",
    "conflict": "rows in conflict with stored values (--replace lets the file win)",
    "inactive": "rows of an inactive device",
    "unfitted": "rows with no device",
    "footer": "lines of footer left out",
}
_PREVIEW = 12


class _Run:
    def __init__(self, session: Session, settings: CsvInput) -> None:
        self._session, self._settings, self._zone = session, settings, session.config.timezone
        self.counts = Counter[str]()
        self._span: list[int] = []
        self._sensors = Counter[str]()
        self._examples: list[str] = []
        self._layout: Layout | None = None
        self._shown_at = session.clock.monotonic()
        gc.freeze()
        gc.set_threshold(200_000)  # a block's rows hold no cycles, and walking them takes a fifth of the time

    def store(self, steps: Iterator[Step], name: str, *, followed: bool, replace: bool) -> None:
        session, store = self._session, self._session.store
        importer = Importer(store, session.config, name, self._settings, followed=followed, replace=replace)
        recorder, self._examples = Recorder(store, session.config), importer.examples
        is_alone = not store.database.daemon_lock.is_claimed()  # a daemon needs the gaps between commits
        with ThreadPoolExecutor(1) as parser:
            coming: Future[Step | None] | None = None
            while step := coming.result() if coming else next(steps, None):
                with store.transaction():
                    store.readings.is_awaited = store.cursors.slowest("readings") is not None
                    self.counts += importer.commit(step, recorder, session.clock.now())
                    store.trim()
                    # It parses during the commit. Any sooner, the two would only contend for the interpreter.
                    coming = parser.submit(next, steps, None) if is_alone else None
                self._note(step)
        self._report("stored")

    def preview(self, steps: Iterator[Step]) -> None:
        first: list[list[str]] = []
        for step in steps:
            self._note(step)
            for table in step.block.tables if step.block else ():
                self.counts.update(rows=len(table.times), stored=sum(column.count() for column in table.columns))
                readings = ((time, each) for at, time in enumerate(table.times) for each in table.measurements(at))
                for time, each in islice(readings, _PREVIEW - len(first)):
                    cells = (utc_text(time), table.device or self._settings.device, each.sensor, each.value, each.unit)
                    first.append([shown("", cell, None) for cell in cells])
            for fault in step.block.faults if step.block else ():
                assert step.block
                self.counts[fault.reason] += 1
                if len(self._examples) < 3:
                    self._examples.append(
                        f"line {step.first_line + step.block.starts[fault.record] + 1}: {fault.detail}"
                    )
        if self._layout:
            _describe(self._layout)
            click.echo()
            print_table(first, ("time", "device", "sensor", "value", "unit"))
            click.echo()
        self._report("found, and none stored")
        if self._layout:
            click.echo(f"\n{self._pinned(self._layout)}")

    def _note(self, step: Step) -> None:
        if not step.block:
            return
        self._layout = self._layout or step.block.layout
        self.counts["footer"] += step.block.footer
        for table in step.block.tables:
            ends = [*self._span, min(table.times), max(table.times)]
            self._span = [min(ends), max(ends)]
            self._sensors.update({column.sensor: column.count() for column in table.columns})
        now, is_terminal = self._session.clock.monotonic(), sys.stderr.isatty()
        if step.bytes_left and now - self._shown_at >= (SECOND // 2 if is_terminal else 2 * SECOND):
            self._shown_at = now
            progress = f"line {step.first_line:,}, {step.bytes_left / 1e6:.1f} MB to go"
            click.echo(f"{progress}\x1b[K\r" if is_terminal else progress, err=True, nl=not is_terminal)

    def _report(self, verb: str) -> None:
        if sys.stderr.isatty():
            click.echo("\x1b[K", err=True, nl=False)
        others = "".join(f"; {self.counts[key]} {words}" for key, words in _OUTCOMES.items() if self.counts[key])
        click.echo(f"{self.counts['rows']} rows: {self.counts['stored']} readings {verb}{others}.")
        if self._layout and self._span:
            zone, words = self._zone_of(self._layout)
            first, last = (datetime.fromtimestamp(time // SECOND, zone).isoformat(" ")[:19] for time in self._span)
            click.echo(f"From {first} to {last}, in {words}.")
            click.echo(f"Sensors: {', '.join(+self._sensors) or 'none'}.")
            fields = self._layout.fields
            if empty := [each.name for each in fields if each.kind == "mixed" and not self._sensors[each.name]]:
                click.echo(f"Left out, as they hold no numbers: {', '.join(empty)}.")
            if self._layout.header and (skipped := [each.name for each in fields if each.kind == "skip"]):
                click.echo(f"Left out, as counters, ids or other times: {', '.join(skipped)}.")
        for example in self._examples:
            click.echo("".join(each if each.isprintable() else " " for each in example), err=True)
        if self._examples and verb == "stored":
            click.echo("`rimegate dead-letters list` gives the line and the reason of each.", err=True)

    def _zone_of(self, layout: Layout) -> tuple[tzinfo | None, str]:
        if RowReader(layout, self._settings, None).is_absolute:
            return Zone("UTC").info, "UTC, as the rows' times need no zone"
        if layout.zone:
            return Zone(layout.zone).info, f"{layout.zone}, as the file states"
        if self._settings.timezone:
            return self._settings.timezone.info, str(self._settings.timezone)
        name = self._zone or f"this machine's zone ({datetime.now().astimezone().tzname()})"
        return self._zone, f"{name}, which was assumed; --timezone sets another"

    def _pinned(self, layout: Layout) -> str:
        settings = self._settings
        name, zone = (
            settings.name or settings.device or settings.file.stem,
            layout.zone or settings.timezone or self._zone,
        )
        whose = (
            {"device_field": settings.device_field} if settings.device_field else {"device": settings.device or name}
        )
        return pinning.input_block(
            {"name": name, "file": str(settings.file), **whose, "timezone": zone and str(zone)}
            | pinning.settings_of(layout)
            | {"only": settings.only, "time_formula": settings.time_formula}
        )


def _describe(layout: Layout) -> None:
    header = layout.header or [""] * len(layout.fields)
    decimal = f", decimal mark {layout.decimal!r}" if layout.decimal else ""
    click.echo(f"{layout.encoding}, separator {layout.separator!r}{decimal}, rows from line {layout.skip + 1}.\n")
    rows = [
        [shown("", cell, None) for cell in (at + 1, header[at], field.name, field.format, field.unit)]
        for at, field in enumerate(layout.fields)
    ]
    print_table(rows, ("column", "header", "field", "format", "unit"))


def import_file(session: Session, settings: CsvInput, *, dry_run: bool, replace: bool) -> None:
    run, zone = _Run(session, settings), session.config.timezone
    name = f"{ONE_OFF} --replace" if replace else ONE_OFF
    known = None if dry_run else session.store.checkpoints.of(name).get(str(settings.file))
    steps = _in_words(read_once(settings, zone, known), settings.file)
    if dry_run:
        run.preview(steps)
    else:
        run.store(steps, name, followed=False, replace=replace)
    if not run.counts["rows"] and not known:
        raise UserError(f"{settings.file}: no row could be read")


def _in_words(steps: Iterator[Step], file: Path) -> Iterator[Step]:
    try:
        yield from steps
    except (OSError, ValueError) as error:
        raise UserError(f"{file}: {getattr(error, 'strerror', None) or error}") from None


def catch_up(session: Session, name: str, settings: CsvInput, *, dry_run: bool, replace: bool) -> None:
    try:
        detection.check(settings)
    except ValueError as error:
        raise UserError(f"{session.config.path}: [[input]] {name}, {error}") from None
    run, follower = _Run(session, settings), Follower(settings)
    known = {} if dry_run or replace else session.store.checkpoints.of(name)
    steps = follower.poll(known, session.config.timezone, session.clock.now())
    if dry_run:
        run.preview(steps)
    else:
        run.store(steps, name, followed=True, replace=replace)
        for path, checkpoint in session.store.checkpoints.of(name).items():
            if checkpoint.unfinished:
                click.echo(f"{path}: the last line waits for its line break.", err=True)
    if not run.counts["rows"] and not follower.health.up:
        raise UserError(follower.health.detail)
    for path, problem in follower.problems.items():
        click.echo(f"{path}: {problem}", err=True)
    if follower.health.detail and not follower.problems:
        click.echo(follower.health.detail, err=True)
