-- Rows are numbered from 0 by `position`, which is also how other tables refer to them.
-- `extra` is a JSON object of the fields that have no column, or NULL.

CREATE TABLE run (
    position INTEGER PRIMARY KEY,
    command JSON TEXT, pid INTEGER, attached INTEGER, host TEXT, started_unix_s INTEGER, complete INTEGER,
    ending JSON TEXT,
    extra TEXT
);

CREATE TABLE summary (
    position INTEGER PRIMARY KEY,
    elapsed_s REAL, threshold REAL, overhead JSON TEXT, threads INTEGER, processes INTEGER, processors_used REAL,
    breakdown JSON TEXT, too_short INTEGER, ruled_out JSON TEXT, not_tested JSON TEXT,
    extra TEXT
);

CREATE TABLE limits (position INTEGER PRIMARY KEY, sentence TEXT, extra TEXT);

CREATE TABLE findings (
    position INTEGER PRIMARY KEY,
    experiment INTEGER, hypothesis TEXT, title TEXT, gain REAL, gain_if_halved REAL, harmless INTEGER, share REAL,
    interval JSON TEXT, threads INTEGER, activity TEXT, confirmed_at_s REAL, "when" JSON TEXT, history JSON TEXT,
    focus JSON TEXT, spread INTEGER, cause JSON TEXT, outside_job INTEGER, evidence JSON TEXT, advice TEXT,
    extra TEXT,
    function TEXT AS (json_extract(focus, '$.function')),
    file TEXT AS (json_extract(focus, '$.file')),
    line INTEGER AS (json_extract(focus, '$.line')),
    object TEXT AS (json_extract(focus, '$.object'))
);

CREATE TABLE experiments (
    position INTEGER PRIMARY KEY,
    id INTEGER, parents JSON TEXT, hypothesis TEXT, metric TEXT, focus JSON TEXT, status TEXT, instrumented INTEGER,
    threshold REAL, value REAL, interval JSON TEXT, created_at_s REAL, confirmed_at_s REAL,
    extra TEXT
);

CREATE TABLE decisions (
    position INTEGER PRIMARY KEY,
    at_s REAL, event JSON TEXT, reason TEXT, folded INTEGER,
    extra TEXT
);

CREATE TABLE phases (position INTEGER PRIMARY KEY, id INTEGER, spans JSON TEXT, extra TEXT);

CREATE TABLE lanes (
    position INTEGER PRIMARY KEY,
    host INTEGER, process TEXT, pid INTEGER, thread TEXT, tid INTEGER,
    extra TEXT
);

-- `buckets` holds two little-endian doubles for each bucket: the value's integral, and the seconds measured.
CREATE TABLE cells (
    position INTEGER PRIMARY KEY,
    metric TEXT, focus JSON TEXT, current REAL, mean REAL, width_s REAL, buckets BLOB
);

CREATE TABLE functions (position INTEGER PRIMARY KEY, name TEXT, module TEXT, runtime INTEGER, extra TEXT);

CREATE TABLE frames (position INTEGER PRIMARY KEY, function INTEGER, file TEXT, line INTEGER);

-- `frames` is outermost first. `own_frame` is the innermost one outside the system runtimes.
CREATE TABLE stacks (position INTEGER PRIMARY KEY, frames JSON TEXT, truncated INTEGER, own_frame INTEGER);

CREATE TABLE objects (position INTEGER PRIMARY KEY, kind TEXT, name TEXT, peer TEXT, extra TEXT);

CREATE TABLE profile (
    position INTEGER PRIMARY KEY,
    phase INTEGER, lane INTEGER, state TEXT, wait TEXT, stack INTEGER, object INTEGER,
    time_s REAL, critical_s REAL, samples INTEGER
);
