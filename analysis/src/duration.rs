//! Lengths of time, as users type them.

use std::time::Duration;

/// What is meant by "30s", "1m 30s" or "0.5", if it is above zero.
pub fn read_duration(text: &str) -> Option<Duration> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| humantime::parse_duration(text).ok()).filter(|length| !length.is_zero())
}
