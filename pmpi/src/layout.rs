//! `layer/board.h`, in words of 64 bits.

pub(crate) const VERSION: u64 = 1;
pub(crate) const BLOCK: usize = 65536 / 8;
pub(crate) const MOST_SEATS: usize = 1024;
pub(crate) const DORMANT: u64 = u64::MAX;

pub(crate) mod header {
    pub(crate) const VERSION: usize = 0;
    pub(crate) const SAMPLING: usize = 1;
    pub(crate) const SEATS: usize = 2;
    pub(crate) const RING_LENGTH: usize = 3;
    pub(crate) const TROUBLES: usize = 4;
    pub(crate) const FOR_NEWCOMERS: usize = 5;
    pub(crate) const OCCUPANCY: usize = 8;
}

pub(crate) mod occupancy {
    pub(crate) const FREE: u64 = 0;
    pub(crate) const TAKEN: u64 = 2;
    pub(crate) const LEFT: u64 = 3;
}

pub(crate) mod trouble {
    pub(crate) const UNKNOWN_MPI: u64 = 1;
    pub(crate) const NO_SEAT: u64 = 2;
    pub(crate) const GAVE_UP: u64 = 4;
}

/// It starts with its orders.
pub(crate) mod seat {
    pub(crate) const READ: usize = 3;
    pub(crate) const WRITTEN: usize = 4;
    pub(crate) const RANK: usize = 5;
    pub(crate) const PID: usize = 6;
    /// Receives, sends, bytes, dormant sends and dormant bytes.
    pub(crate) const TOTALS: usize = 7;
    pub(crate) const LENGTH: usize = 12;
}

pub(crate) const RECORD: usize = 10;
