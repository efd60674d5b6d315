//! Internal to whyslow: the text and JSON reports.
