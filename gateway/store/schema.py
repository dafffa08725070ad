"""The tables. Times are milliseconds since the epoch."""

from sqlite_utils import Database, Migrations

migrations = Migrations("rimegate")

_FIRST_SCHEMA = """
-- Small records in MessagePack. The gateway's own fit one page, so that a commit writes few.
CREATE TABLE gateway_states (key TEXT, kind TEXT, value BLOB NOT NULL, PRIMARY KEY (key, kind)) WITHOUT ROWID;
CREATE TABLE device_states (key TEXT, kind TEXT, value BLOB NOT NULL, PRIMARY KEY (key, kind)) WITHOUT ROWID;

CREATE TABLE devices (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    deviceid TEXT NOT NULL,
    columns TEXT NOT NULL,
    watched_since INTEGER NOT NULL,
    removed INTEGER NOT NULL,
    from_file INTEGER NOT NULL,
    file_cells TEXT
);
CREATE TABLE fittings (
    id INTEGER PRIMARY KEY,
    device INTEGER NOT NULL REFERENCES devices,
    deviceid TEXT NOT NULL,
    since INTEGER,
    until INTEGER,
    columns TEXT
);
CREATE TABLE secrets (deviceid TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (deviceid, name)) WITHOUT ROWID;
CREATE TABLE unknown_devices (
    deviceid TEXT PRIMARY KEY,
    count INTEGER NOT NULL,
    first_heard INTEGER NOT NULL,
    last_heard INTEGER NOT NULL,
    rssi,
    input TEXT NOT NULL
) WITHOUT ROWID;

-- A series is one sensor of one device. A channel is that series from one box, in one unit.
CREATE TABLE series (
    id INTEGER PRIMARY KEY,
    device INTEGER NOT NULL REFERENCES devices,
    sensor TEXT NOT NULL,
    UNIQUE (device, sensor)
);
CREATE TABLE channels (
    id INTEGER PRIMARY KEY,
    series INTEGER NOT NULL REFERENCES series,
    fitting INTEGER NOT NULL REFERENCES fittings,
    unit TEXT
);
CREATE INDEX channels_by_series ON channels (series);

-- A row holds a run of readings, and its position is the seq of the last.
CREATE TABLE reading_log (position INTEGER PRIMARY KEY, readings BLOB NOT NULL);
CREATE TABLE history (
    series INTEGER,
    time INTEGER,
    value NOT NULL,
    flags INTEGER NOT NULL,
    channel INTEGER NOT NULL,
    PRIMARY KEY (series, time)
) WITHOUT ROWID;

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    rule TEXT NOT NULL,
    device INTEGER REFERENCES devices,
    subject TEXT,
    deviceid TEXT,
    opened INTEGER NOT NULL,
    closed INTEGER,
    value,
    message TEXT NOT NULL,
    outcome TEXT
);
CREATE INDEX open_alerts ON alerts (id) WHERE closed IS NULL;
CREATE TABLE alert_log (position INTEGER PRIMARY KEY AUTOINCREMENT, alert TEXT NOT NULL);

CREATE TABLE dead_letters (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time INTEGER NOT NULL,
    deviceid TEXT,
    name TEXT,
    reason TEXT NOT NULL,
    detail TEXT NOT NULL,
    input TEXT NOT NULL,
    digest BLOB NOT NULL UNIQUE,
    message TEXT NOT NULL
)
"""


@migrations()
def first_schema(db: Database) -> None:
    for statement in _FIRST_SCHEMA.split(";\n"):
        db.execute(statement)
