//! Internal to whyslow: unwinding and naming the code of ELF files.
