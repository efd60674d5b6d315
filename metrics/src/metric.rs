//! The states that a thread's time is divided among, and the metrics that select from them.

use serde::{Deserialize, Serialize};

use crate::{CodeFocus, Focus, Measurement};

/// What a thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    /// A mutex, read-write lock, spin lock or file lock.
    Lock,
    /// Python's global interpreter lock.
    Gil,
    /// A condition variable, semaphore, channel, event descriptor or bare futex.
    Condition,
    /// The rest of a team of threads, some of which still have work.
    Barrier,
    /// The next parallel region: the team is idle while one thread runs serial code.
    Serial,
    Join,
    Child,
    Disk,
    Network,
    /// A pipe or a terminal.
    Pipe,
    /// A timer or a signal.
    Sleep,
    /// In MPI, the rank that is to send.
    Sender,
    /// In MPI, the rank that is to receive.
    Receiver,
    /// In MPI, the rest of the ranks in a collective operation.
    Collective,
    /// In MPI, messages so small that making the call is the cost.
    SmallMessages,
    /// In MPI, with no rank late.
    Transfer,
    /// The wait was not looked at, or is of no kind above.
    Unknown,
}

impl Wait {
    pub fn is_for_lock(self) -> bool {
        matches!(self, Self::Lock | Self::Gil)
    }

    pub fn is_for_rank(self) -> bool {
        matches!(self, Self::Sender | Self::Receiver | Self::Collective)
    }

    pub fn is_mpi(self) -> bool {
        self.is_for_rank() || matches!(self, Self::SmallMessages | Self::Transfer)
    }

    /// Whether it keeps a thread from work that it has, so that it is a cost even off the critical path.
    pub fn is_hindrance(self) -> bool {
        self.is_mpi() || self.is_for_lock() || matches!(self, Self::Disk | Self::Barrier | Self::Serial)
    }
}

/// Every moment of a thread's life is in exactly one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    User,
    /// User time inside the memory allocator.
    Allocating,
    Kernel,
    /// System time of reads and writes so small that making the call is the cost.
    SmallIo,
    /// System time that page faults explain.
    Paging,
    /// System time of a call that blocks. It goes away with the wait, so it is charged to the wait.
    Calling(Wait),
    /// On a processor, but only to wait.
    Spinning(Wait),
    Blocked(Wait),
    /// Ready to run, with no processor free.
    Runnable,
    /// Ready to run, but held back by a CPU quota.
    Throttled,
    /// Stopped by a signal or a debugger.
    Stopped,
    Unknown,
}

impl State {
    pub fn wait(self) -> Option<Wait> {
        match self {
            Self::Calling(wait) | Self::Spinning(wait) | Self::Blocked(wait) => Some(wait),
            _ => None,
        }
    }

    /// Ready to run, but not running.
    pub fn is_queued(self) -> bool {
        matches!(self, Self::Runnable | Self::Throttled)
    }

    pub fn waits_for_team(self) -> bool {
        self.wait().is_some_and(|wait| matches!(wait, Wait::Barrier | Wait::Serial) || wait.is_mpi())
    }

    /// On a processor, and getting something done.
    pub fn is_useful(self) -> bool {
        self.is_on_processor() && !matches!(self, Self::Spinning(_)) && !self.wait().is_some_and(Wait::is_mpi)
    }

    pub fn is_on_processor(self) -> bool {
        use State::*;
        matches!(self, User | Allocating | Kernel | SmallIo | Paging | Calling(_) | Spinning(_))
    }

    /// The measurement that tells where in the code time in this state goes.
    pub fn located_by(self) -> Option<Measurement> {
        match self {
            Self::User | Self::Allocating | Self::Spinning(_) => Some(Measurement::CpuStacks),
            Self::Blocked(_) | Self::Calling(_) => Some(Measurement::WaitStacks),
            Self::Paging => Some(Measurement::FaultStacks),
            Self::Kernel | Self::SmallIo => Some(Measurement::SystemCalls),
            Self::Runnable | Self::Throttled | Self::Stopped | Self::Unknown => None,
        }
    }
}

/// A kind of time. Its value is always a share of elapsed time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    /// Computing and waiting alike, so its place needs the stacks of both. It is for groups of functions.
    TotalTime,
    UserTime,
    AllocatorTime,
    /// The part of user time that cache misses explain. It is estimated from counts, and is no state of its own.
    StallTime,
    /// The user time of a function whose calls are very short. It is proved by counting them, and is no state of its own.
    SmallCallTime,
    SystemTime,
    SmallIoTime,
    PagingTime,
    WaitTime,
    LockWait,
    GilWait,
    /// The part of lock waits that form a cycle. It is proved by seeing the cycle, and is no state of its own.
    DeadlockTime,
    BarrierWait,
    SerialWait,
    ConditionWait,
    ChildWait,
    DiskWait,
    NetworkWait,
    PipeWait,
    SleepTime,
    ProcessorWait,
    ThrottledTime,
    MpiTime,
    /// The three kinds of waiting for a late rank, together.
    RankWait,
    LateSenderWait,
    LateReceiverWait,
    CollectiveWait,
    SmallMessageTime,
    TransferTime,
}

impl Metric {
    /// Those that select states, the broadest first.
    pub const OF_STATES: [Self; 26] = {
        use Metric::*;
        [
            TotalTime,
            UserTime,
            SystemTime,
            WaitTime,
            ProcessorWait,
            LockWait,
            BarrierWait,
            SerialWait,
            ConditionWait,
            ChildWait,
            DiskWait,
            NetworkWait,
            PipeWait,
            SleepTime,
            MpiTime,
            RankWait,
            AllocatorTime,
            SmallIoTime,
            PagingTime,
            ThrottledTime,
            GilWait,
            LateSenderWait,
            LateReceiverWait,
            CollectiveWait,
            SmallMessageTime,
            TransferTime,
        ]
    };

    /// The measurement without which even the whole job's value is unknown. The rest come from counters.
    pub fn requires(self) -> Option<Measurement> {
        match self {
            Self::UserTime | Self::SystemTime | Self::PagingTime | Self::WaitTime | Self::ProcessorWait => None,
            _ => self.explained_by(),
        }
    }

    /// The measurement that its value at `focus` comes from, or none if the counters give it.
    pub fn source(self, focus: &Focus) -> Option<Measurement> {
        if focus.code == CodeFocus::All && focus.object.is_none() { self.requires() } else { self.explained_by() }
    }

    /// What an open experiment asks for. Once it holds, that includes what its refinements will need.
    pub fn wanted(self, focus: &Focus, holds: bool) -> Option<Measurement> {
        // Nearly every job computes or waits, so those stacks are worth taking before the verdict.
        let refines = holds || matches!(self, Self::UserTime | Self::WaitTime);
        self.source(focus).or(self.explained_by().filter(|_| refines))
    }

    /// The measurement that tells where the time goes, or to whom.
    pub fn explained_by(self) -> Option<Measurement> {
        match self {
            Self::TotalTime | Self::UserTime | Self::AllocatorTime => Some(Measurement::CpuStacks),
            Self::StallTime => Some(Measurement::CacheMisses),
            Self::SmallCallTime => Some(Measurement::CallCounts),
            Self::SystemTime | Self::SmallIoTime => Some(Measurement::SystemCalls),
            Self::PagingTime => Some(Measurement::FaultStacks),
            Self::SmallMessageTime => Some(Measurement::MpiCalls),
            Self::ProcessorWait | Self::ThrottledTime => Some(Measurement::Contention),
            Self::WaitTime
            | Self::LockWait
            | Self::GilWait
            | Self::DeadlockTime
            | Self::BarrierWait
            | Self::SerialWait
            | Self::ConditionWait
            | Self::ChildWait
            | Self::DiskWait
            | Self::NetworkWait
            | Self::PipeWait
            | Self::SleepTime
            | Self::MpiTime
            | Self::RankWait
            | Self::LateSenderWait
            | Self::LateReceiverWait
            | Self::CollectiveWait
            | Self::TransferTime => Some(Measurement::WaitStacks),
        }
    }

    /// Whether its verdict comes from one sure observation, and not from the share of samples.
    pub fn is_proved(self) -> bool {
        matches!(self, Self::DeadlockTime | Self::SmallCallTime)
    }

    /// Whether it is a team's waiting, which its threads do together.
    pub fn is_about_team(self) -> bool {
        matches!(self, Self::BarrierWait | Self::SerialWait) || self.is_about_ranks()
    }

    /// Whether it is waiting for late ranks.
    pub fn is_about_ranks(self) -> bool {
        matches!(self, Self::RankWait | Self::LateSenderWait | Self::LateReceiverWait | Self::CollectiveWait)
    }

    pub fn is_about_lock(self) -> bool {
        matches!(self, Self::LockWait | Self::GilWait)
    }

    pub fn is_mpi(self) -> bool {
        self.is_about_ranks() || matches!(self, Self::MpiTime | Self::SmallMessageTime | Self::TransferTime)
    }

    pub fn is_processor_time(self) -> bool {
        matches!(
            self,
            Self::UserTime
                | Self::AllocatorTime
                | Self::StallTime
                | Self::SystemTime
                | Self::SmallIoTime
                | Self::PagingTime
        )
    }

    pub fn includes(self, state: State) -> bool {
        let wait = state.wait();
        match self {
            Self::TotalTime => state.is_on_processor() || wait.is_some(),
            Self::UserTime => matches!(state, State::User | State::Allocating),
            Self::AllocatorTime => state == State::Allocating,
            Self::StallTime | Self::SmallCallTime | Self::DeadlockTime => false,
            Self::SystemTime => matches!(state, State::Kernel | State::SmallIo | State::Paging),
            Self::SmallIoTime => state == State::SmallIo,
            Self::PagingTime => state == State::Paging,
            Self::WaitTime => wait.is_some(),
            Self::LockWait => wait.is_some_and(Wait::is_for_lock),
            Self::GilWait => wait == Some(Wait::Gil),
            Self::BarrierWait => wait == Some(Wait::Barrier),
            Self::SerialWait => wait == Some(Wait::Serial),
            Self::ConditionWait => matches!(wait, Some(Wait::Condition | Wait::Join)),
            Self::ChildWait => wait == Some(Wait::Child),
            Self::DiskWait => wait == Some(Wait::Disk),
            Self::NetworkWait => wait == Some(Wait::Network),
            Self::PipeWait => wait == Some(Wait::Pipe),
            Self::SleepTime => wait == Some(Wait::Sleep),
            Self::ProcessorWait => state.is_queued(),
            Self::ThrottledTime => state == State::Throttled,
            Self::MpiTime => wait.is_some_and(Wait::is_mpi),
            Self::RankWait => wait.is_some_and(Wait::is_for_rank),
            Self::LateSenderWait => wait == Some(Wait::Sender),
            Self::LateReceiverWait => wait == Some(Wait::Receiver),
            Self::CollectiveWait => wait == Some(Wait::Collective),
            Self::SmallMessageTime => wait == Some(Wait::SmallMessages),
            Self::TransferTime => wait == Some(Wait::Transfer),
        }
    }
}
