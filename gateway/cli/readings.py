"""decode, ingest and export."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import cast

import click

from gateway.cli.context import Session, json_option, pass_session, payload_of
from gateway.cli.output import print_list, summary
from gateway.errors import Rejection, UserError

_READ_BYTES = 256 * 1024


@click.command()
@click.argument("payload", metavar="HEX", nargs=-1, required=True)
@click.option("--model", default="lht65", show_default=True, help="The device table's partnumber.")
@click.option("--port", default=2, show_default=True, type=click.IntRange(0, 255))
@json_option
def decode(payload: tuple[str, ...], model: str, port: int, as_json: bool) -> None:
    """Show one payload's readings."""
    from datetime import UTC

    from gateway import vendor_codecs
    from gateway.codecs import decoder_for
    from gateway.model import Item, flag_names
    from gateway.times import SECOND, utc_text

    decoder = partial(vendor_codecs.decode, Path(model)) if vendor_codecs.is_script(model) else decoder_for(model)
    if not decoder:
        raise UserError(f"--model: there is no decoder for {model!r}; use lht65, lht65n, lht65s or a .js file")
    try:
        decoded = decoder(payload_of(payload), port)
    except Rejection as rejection:
        raise UserError(rejection.detail) from None
    items: list[Item] = []
    for sample in decoded.samples:
        for each in sample.measurements:
            extras = {
                "time": None if sample.time is None else utc_text(sample.time),
                "seconds_ago": sample.age // SECOND,
                "flags": flag_names(sample.flags | each.flags),
            }
            items.append({"sensor": each.sensor, "value": each.value, "unit": each.unit})
            items[-1] |= {key: value for key, value in extras.items() if value}
    keys = list(dict.fromkeys(key for item in items for key in item))
    print_list(items, keys, UTC, as_json=as_json, empty="This frame holds no readings.")
    for key, value in decoded.status.items():
        click.echo(f"{key}: {value}", err=True)


@click.command()
@click.argument("file", type=click.Path(allow_dash=True, readable=False))
@pass_session
def ingest(session: Session, file: str) -> None:
    """Take saved uplinks: one JSON document, an array, or one a line. FILE may be - for stdin."""
    from collections import Counter

    from gateway.intake import Intake, Outcome
    from gateway.model import Message

    intake, outcomes = Intake(session.store, session.config, session.clock), Counter[Outcome]()
    letters_before = session.store.dead_letters.head()
    for texts in _saved_messages(file):
        now = session.clock.now()
        outcomes += intake.take([Message("ingest", text.encode(), now) for text in texts])
    click.echo(f"{outcomes.total()} messages: {summary(outcomes)}.")
    if outcomes["unknown"]:
        click.echo("`rimegate devices unknown` lists the senders that are not in the device table.", err=True)
    if outcomes["rejected"] or outcomes["unreadable"]:
        for letter in session.store.dead_letters.after(letters_before, 3)[0]:
            click.echo(f"{letter['reason']}: {letter['detail']}", err=True)
        click.echo("`rimegate dead-letters list` gives the reason for each rejection.", err=True)
    if outcomes["unreadable"] == outcomes.total():
        raise UserError(f"{file}: no uplink could be read")


def _saved_messages(file: str) -> Iterator[list[str]]:
    """Batches, as soon as they have arrived, so that a pipe from a live feed works too."""
    import codecs
    from json import detect_encoding

    from gateway.envelopes.saved import Splitter

    try:
        with cast(BufferedReader, sys.stdin.buffer if file == "-" else Path(file).open("rb")) as stream:
            decoder = codecs.getincrementaldecoder(detect_encoding(stream.peek(4)[:4]))("backslashreplace")
            splitter = Splitter()
            while data := stream.read1(_READ_BYTES):
                yield splitter.feed(decoder.decode(data))
            yield splitter.feed(decoder.decode(b"", final=True), last=True)
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from None


@click.command()
@click.option("--device", metavar="DEVICE", help="A name or a deviceid.")
@click.option("--sensor", metavar="S", help="Such as temperature.")
@click.option("--from", "start", metavar="T", help="RFC 3339, a date, or an age such as 7d.")
@click.option("--to", "end", metavar="T", help="Up to, but not including, this time.")
@click.option("--format", "format_", type=click.Choice(["jsonl", "csv"], case_sensitive=False), default="jsonl")
@pass_session
def export(
    session: Session, device: str | None, sensor: str | None, start: str | None, end: str | None, format_: str
) -> None:
    """Print tall readings, oldest first."""
    import csv

    import orjson

    span = session.time(start, "--from"), session.time(end, "--to")
    readings = session.store.history.readings(*span, session.device(device), sensor)
    if format_ == "jsonl":
        sys.stdout.buffer.writelines(orjson.dumps(each, option=orjson.OPT_APPEND_NEWLINE) for each in readings)
    else:
        from gateway.report.sheets import READING_COLUMNS, inert, reading_cells

        table = csv.writer(sys.stdout, lineterminator="\n")
        table.writerow(READING_COLUMNS)
        table.writerows(map(inert, reading_cells(each)) for each in readings)
    sys.stdout.flush()
