CREATE TABLE probes (
    position INTEGER PRIMARY KEY,
    id INTEGER, probe JSON TEXT, added_at_s REAL, removed_at_s REAL, sites JSON TEXT, problems JSON TEXT,
    extra TEXT
);
