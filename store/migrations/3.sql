CREATE TABLE probes (
    position INTEGER PRIMARY KEY,
    id INTEGER, probe JSON TEXT, added_at_s REAL, removed_at_s REAL, sites JSON TEXT, problems JSON TEXT,
    extra TEXT
);

CREATE TABLE events (
    position INTEGER PRIMARY KEY,
    name TEXT, unit TEXT, includes_kernel INTEGER, total REAL, counted_share REAL, per_s JSON TEXT, places JSON TEXT,
    unsampled TEXT, extra TEXT
);

ALTER TABLE stacks ADD COLUMN loops JSON TEXT;
