//! Internal to whyslow: the catalogue of hypotheses and their advice.
