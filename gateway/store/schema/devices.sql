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
