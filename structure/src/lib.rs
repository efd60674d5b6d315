//! Internal to whyslow: functions, control flow and loops of a binary.
