-- One row, or none for a run without sampled messages.
CREATE TABLE messages (
    position INTEGER PRIMARY KEY,
    sampling TEXT, ranks JSON TEXT, sent JSON TEXT, dormant JSON TEXT, total JSON TEXT, sites JSON TEXT, tags JSON TEXT,
    sizes JSON TEXT, matrix JSON TEXT, timeline JSON TEXT, unpaired JSON TEXT, extra TEXT
);
