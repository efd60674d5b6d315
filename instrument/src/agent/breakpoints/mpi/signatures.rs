//! Where MPI's functions have their messages and requests among their arguments.

use whyslow_metrics::Wait;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Blocks,
    /// What a wait for its request is a wait for, and the argument that points to that request.
    Starts(Wait, usize),
    /// With `many`, its arguments begin with a count and an array, and otherwise with one request.
    Completes {
        many: bool,
        polls: bool,
    },
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Signature {
    /// Without `MPI_`.
    pub name: &'static str,
    pub role: Role,
    /// The buffers that a count and a datatype follow, and that are significant in every rank.
    pub buffers: &'static [usize],
}

const fn blocks(name: &'static str, buffers: &'static [usize]) -> Signature {
    Signature { name, role: Role::Blocks, buffers }
}

const fn sends(name: &'static str) -> Signature {
    Signature { name, role: Role::Starts(Wait::Receiver, 6), buffers: &[0] }
}

const fn collective(name: &'static str, buffers: &'static [usize], request: usize) -> Signature {
    Signature { name, role: Role::Starts(Wait::Collective, request), buffers }
}

const fn completes(name: &'static str, many: bool, polls: bool) -> Signature {
    Signature { name, role: Role::Completes { many, polls }, buffers: &[] }
}

pub(super) const SIGNATURES: &[Signature] = &[
    blocks("Send", &[0]),
    blocks("Ssend", &[0]),
    blocks("Bsend", &[0]),
    blocks("Rsend", &[0]),
    blocks("Recv", &[0]),
    blocks("Mrecv", &[0]),
    blocks("Sendrecv", &[0, 5]),
    blocks("Sendrecv_replace", &[0]),
    blocks("Bcast", &[0]),
    blocks("Reduce", &[1]),
    blocks("Allreduce", &[1]),
    blocks("Reduce_scatter_block", &[1]),
    blocks("Scan", &[1]),
    blocks("Exscan", &[1]),
    blocks("Gather", &[0]),
    blocks("Scatter", &[3]),
    blocks("Allgather", &[3]),
    blocks("Alltoall", &[3]),
    blocks("Neighbor_allgather", &[0]),
    blocks("Neighbor_alltoall", &[0]),
    sends("Isend"),
    sends("Issend"),
    sends("Ibsend"),
    sends("Irsend"),
    Signature { name: "Irecv", role: Role::Starts(Wait::Sender, 6), buffers: &[0] },
    collective("Ibarrier", &[], 1),
    collective("Ibcast", &[0], 5),
    collective("Ireduce", &[1], 7),
    collective("Iallreduce", &[1], 6),
    collective("Ireduce_scatter", &[], 6),
    collective("Ireduce_scatter_block", &[1], 6),
    collective("Iscan", &[1], 6),
    collective("Iexscan", &[1], 6),
    collective("Igather", &[0], 8),
    collective("Igatherv", &[], 9),
    collective("Iscatter", &[3], 8),
    collective("Iscatterv", &[], 9),
    collective("Iallgather", &[3], 7),
    collective("Iallgatherv", &[], 8),
    collective("Ialltoall", &[3], 7),
    collective("Ialltoallv", &[], 9),
    collective("Ialltoallw", &[], 9),
    collective("Ineighbor_allgather", &[0], 7),
    collective("Ineighbor_allgatherv", &[], 8),
    collective("Ineighbor_alltoall", &[0], 7),
    collective("Ineighbor_alltoallv", &[], 9),
    collective("Ineighbor_alltoallw", &[], 9),
    completes("Wait", false, false),
    completes("Waitall", true, false),
    completes("Waitany", true, false),
    completes("Waitsome", true, false),
    completes("Test", false, true),
    completes("Testall", true, true),
    completes("Testany", true, true),
    completes("Testsome", true, true),
];

impl Signature {
    pub(super) fn starts_receive(&self) -> bool {
        matches!(self.role, Role::Starts(Wait::Sender, _))
    }

    pub(super) fn polls(&self) -> bool {
        matches!(self.role, Role::Completes { polls: true, .. })
    }
}
