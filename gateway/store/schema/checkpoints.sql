CREATE TABLE checkpoints (input TEXT, path BLOB, value BLOB NOT NULL, PRIMARY KEY (input, path));
