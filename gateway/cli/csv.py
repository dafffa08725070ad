"""csv: data-logger files."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.context import Session, pass_session
from gateway.disk import MIB, read_at_most
from gateway.errors import UserError

if TYPE_CHECKING:
    from gateway.config.csv import CsvInput

_SETTINGS = {
    "device": ("NAME", "A name or a deviceid. It is added to the table if it is not there."),
    "device-field": ("FIELD", "The column that names each row's device."),
    "timezone": ("Z", "A zone, or an offset such as +01:00. One stated in the file wins."),
    "time-format": ("P", 'A Joda pattern, such as "dd/MM/yyyy HH:mm".'),
    "time-formula": ("F", "Arithmetic on fields that gives epoch milliseconds."),
    "fields": ("A,B,...", "The columns' names. The time's is timed."),
    "formats": ("A,B,...", "For each field: numeric, bigint, string, timestamp(P), timestampl(P) or skip."),
    "bad-values": ("A,B,...", "Cells that mean no value."),
    "separator": ("C", "One character, or tab or space."),
    "quote": ("C", "Default: a double quote."),
    "decimal": ("C", "A point or a comma."),
    "encoding": ("E", "For one that is not UTF-8, UTF-16 or Windows-1252."),
}
_LISTS, _TABLES = ("fields", "formats", "bad_values"), ("only", "units")


def _setting_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, (metavar, help_) in reversed(_SETTINGS.items()):
        command = click.option(f"--{name}", metavar=metavar, help=help_)(command)
    return command


@click.group()
def csv() -> None:
    """Import data-logger files."""


@csv.command("import")
@click.argument("file", required=False, type=click.Path(path_type=Path, readable=False))
@_setting_options
@click.option("--skip-first-lines", metavar="N", type=click.IntRange(0), help="Lines above the first row.")
@click.option("--only", metavar="FIELD=VALUE", multiple=True, help="Take only the rows that have this value.")
@click.option("--units", metavar="FIELD=UNIT", multiple=True, help="The unit of a field.")
@click.option("--input", "input_", metavar="NAME", help="Catch a configured input up, in place of FILE.")
@click.option("--dry-run", is_flag=True, help="Show what was understood, and store nothing.")
@click.option("--replace", is_flag=True, help="Let the file's values win over stored ones that differ.")
@pass_session
def import_(
    session: Session, /, file: Path | None, input_: str | None, dry_run: bool, replace: bool, **options: Any
) -> None:
    """Import one logger file, whose layout is worked out from the file itself."""
    from gateway.cli import csv_run

    given = {key: value for key, value in options.items() if value not in (None, ())}
    if input_ is not None and not file and not given:
        csv_run.catch_up(session, input_, _configured(session, input_), dry_run=dry_run, replace=replace)
    elif input_ is not None or not file:
        raise click.UsageError("Give either FILE with its options, or --input NAME.")
    elif not dry_run and not given.keys() & {"device", "device_field"}:
        raise click.UsageError("Say whose readings these are, with --device NAME.")
    else:
        csv_run.import_file(session, _from_options(file, given), dry_run=dry_run, replace=replace)


@csv.command()
@click.argument("name")
@pass_session
def reset(session: Session, name: str) -> None:
    """Forget how far an input has read, so that it reads its files again. Nothing is stored twice."""
    _configured(session, name)
    with session.store.transaction():
        session.store.checkpoints.forget(name)
    click.echo(f"{name} will read its files from the start.")


@csv.command("from-gsn")
@click.argument("file", metavar="FILE.xml", type=click.Path(path_type=Path, readable=False))
def from_gsn(file: Path) -> None:
    """Print a GSN virtual sensor's csv wrappers as config."""
    from gateway.tables.logger import gsn
    from gateway.tables.logger.pinning import input_block

    try:
        converted = gsn.convert(read_at_most(file, MIB), file.stem)
    except (OSError, ValueError) as error:
        raise UserError(f"{file}: {getattr(error, 'strerror', error)}") from None
    click.echo("\n\n".join(map(input_block, converted.inputs)))
    for settings in converted.inputs:
        try:
            _checked({key: value for key, value in settings.items() if value})
        except UserError as error:
            converted.notes.append(f"to be mended: {error}")
    for note in dict.fromkeys(converted.notes):
        click.echo(note, err=True)


def _configured(session: Session, name: str) -> CsvInput:
    from gateway.config.csv import CsvInput

    inputs = {key: each for key, each in session.config.inputs.items() if isinstance(each, CsvInput)}
    if name not in inputs:
        raise UserError(f"no csv input is called {name!r}; the config has: {', '.join(inputs) or 'none'}")
    return inputs[name]


def _from_options(file: Path, options: dict[str, Any]) -> CsvInput:
    from gateway.tables.logger.gsn import split_list

    table = options | {key: split_list(options[key]) for key in _LISTS if key in options}
    for key in options.keys() & set(_TABLES):
        if not all("=" in pair for pair in options[key]):
            raise click.UsageError(f"--{key} takes FIELD=VALUE.")
        table[key] = dict(pair.split("=", 1) for pair in options[key])
    return _checked(table | {"file": str(file.absolute())})


def _checked(table: dict[str, Any]) -> CsvInput:
    from gateway.config.csv import CsvInput
    from gateway.config.section import Reader
    from gateway.tables.logger import detection

    try:
        settings = Reader(Path.cwd()).section(CsvInput, table, "")
        detection.check(settings)
    except ValueError as error:
        raise UserError(str(error)) from None
    return settings
