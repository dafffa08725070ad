-- Sessions hold keys, so they have a table of their own, which no listing reads.
CREATE TABLE radio_secrets (key TEXT, kind TEXT, value BLOB NOT NULL, PRIMARY KEY (key, kind)) WITHOUT ROWID;
CREATE TABLE radio_addresses (address INTEGER, deviceid TEXT, PRIMARY KEY (address, deviceid)) WITHOUT ROWID;
CREATE TABLE radio_nonces (deviceid TEXT, nonce INTEGER, PRIMARY KEY (deviceid, nonce)) WITHOUT ROWID;
CREATE INDEX secrets_by_address ON secrets (value) WHERE name = 'devaddr';
