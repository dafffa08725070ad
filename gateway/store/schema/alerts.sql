-- `details` is JSON: the limit that was broken, if any, and what people did.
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
    outcome TEXT,
    severity TEXT NOT NULL,
    details TEXT NOT NULL
);
CREATE INDEX open_alerts ON alerts (id) WHERE closed IS NULL;
CREATE INDEX alerts_by_device ON alerts (device);
CREATE TABLE alert_log (position INTEGER PRIMARY KEY AUTOINCREMENT, alert TEXT NOT NULL);
CREATE TABLE silences (
    device INTEGER NOT NULL REFERENCES devices,
    since INTEGER NOT NULL,
    until INTEGER NOT NULL,
    user TEXT NOT NULL,
    note TEXT
);
CREATE TABLE notices (
    route TEXT,
    alert INTEGER REFERENCES alerts,
    noticed INTEGER NOT NULL,
    told INTEGER,
    PRIMARY KEY (route, alert)
) WITHOUT ROWID;
CREATE TABLE limits (
    device INTEGER NOT NULL REFERENCES devices,
    trigger TEXT NOT NULL,
    sensor TEXT NOT NULL,
    above REAL,
    below REAL,
    release REAL NOT NULL,
    timeout INTEGER,
    since INTEGER,
    until INTEGER
);
CREATE INDEX limits_by_device ON limits (device);
