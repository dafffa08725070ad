"""The tables, in the SQL files beside this one. Times are milliseconds since the epoch."""

from pathlib import Path

from gateway.store.library import Migrations, Tables

VERSION = 1  # how many migrations there are
migrations = Migrations("rimegate")


@migrations()
def first_schema(db: Tables) -> None:
    for file in sorted(Path(__file__).parent.glob("*.sql")):
        for statement in file.read_text("utf-8").split(";\n"):  # executescript would commit half-way
            db.execute(statement)
