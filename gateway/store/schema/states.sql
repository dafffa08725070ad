-- Small records in MessagePack. The gateway's own fit one page, so that a commit writes few.
CREATE TABLE gateway_states (key TEXT, kind TEXT, value BLOB NOT NULL, PRIMARY KEY (key, kind)) WITHOUT ROWID;
CREATE TABLE device_states (key TEXT, kind TEXT, value BLOB NOT NULL, PRIMARY KEY (key, kind)) WITHOUT ROWID;
