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
