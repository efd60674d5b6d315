//! Internal to whyslow: planning and assembling probes.
