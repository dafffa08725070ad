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
);
