"""The tables, in the SQL files beside this one. Times are milliseconds since the epoch."""

import sqlite3
from pathlib import Path

VERSION = 1  # how many migrations there are


def migrate(connection: sqlite3.Connection) -> None:
    from gateway.store.library import Migrations, Tables  # slow to import, and seldom needed

    migrations = Migrations("rimegate")

    @migrations()
    def first_schema(db: Tables) -> None:
        for file in sorted(Path(__file__).parent.glob("*.sql")):
            for statement in file.read_text("utf-8").split(";\n"):  # executescript would commit half-way
                db.execute(statement)

    migrations.apply(Tables(connection, execute_plugins=False))
