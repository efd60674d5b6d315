//! Internal to whyslow: starting, following and measuring a live job.
