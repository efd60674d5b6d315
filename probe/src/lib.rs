//! Counts, times and logs calls in a running process, without root.
