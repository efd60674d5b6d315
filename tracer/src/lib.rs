//! Internal to whyslow: the helper process that stops and changes threads.
