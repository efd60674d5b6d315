-- As `cells`, but each value is a mean number of threads.
CREATE TABLE usage (
    position INTEGER PRIMARY KEY,
    metric TEXT, focus JSON TEXT, current REAL, mean REAL, width_s REAL, buckets BLOB
);
