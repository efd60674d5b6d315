//! Internal to whyslow: the run file.
