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
