//! The user's probes: what is asked of a host, and what it answers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Numbered by the search, and never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProbeId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    /// As the user typed it.
    pub text: String,
    /// A glob for the file name or path of an executable or library.
    pub module: Option<String>,
    /// A symbol, a demangled name or a glob: of functions, or of a global variable.
    pub name: String,
    pub point: Point,
    pub firing: Firing,
    /// What is logged each time that it fires.
    pub logs: Vec<Logged>,
}

impl Probe {
    pub fn reads_variable(&self) -> bool {
        matches!(self.point, Point::Variable(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Point {
    /// The entry and every exit, so that calls are timed as well as counted.
    Calls,
    Entry,
    Exit,
    /// Each call that the function makes, or only those to functions that match this glob.
    CallSite(Option<String>),
    /// The head of each loop in the function, or of the innermost one that holds this line.
    LoopHead(Option<u32>),
    /// No code is patched: the name is a variable's, which is read from outside.
    Variable(Format),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Firing {
    Always,
    Once,
    /// Once in each period.
    Every(Duration),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Logged {
    /// From 0, among the arguments in integer registers or, for a floating-point format, in vector registers.
    Argument(u8, Format),
    Return(Format),
    Variable(String, Format),
}

/// How bytes are shown. An integer variable is as wide as its symbol, and a register as the format says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Int,
    Long,
    Unsigned,
    Hex,
    Float,
    Double,
}

/// One of the places that a probe matched. The same place in every process is one site.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProbeSite {
    pub probe: ProbeId,
    /// The function as findings name it, or the variable.
    pub name: String,
    pub module: String,
    /// Which of the function's call sites or loops, such as "call to fsync at line 12".
    pub detail: Option<String>,
}

/// What one site saw in one batch, in all threads and processes. It is sent for as long as the site is in place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProbeReport {
    pub site: ProbeSite,
    /// How often it fired.
    pub hits: u64,
    /// Of the calls that returned. Absent where calls are not timed.
    pub latency: Option<Latency>,
    pub log: Vec<LogEntry>,
    /// Entries that came faster than they could be read.
    pub lost_entries: u64,
    /// A variable's latest value.
    pub value: Option<f64>,
}

/// Why a probe, or one of its sites, sees less than was asked for. A later one on the same subject replaces it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProbeProblem {
    pub probe: ProbeId,
    /// The function, or none for the probe as a whole.
    pub name: Option<String>,
    /// A whole sentence, with the remedy if there is one. None once the problem has gone.
    pub sentence: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogEntry {
    /// From the start of the search.
    pub at_s: f64,
    /// Such as "arg0=3 arg1=0x7ffd10".
    pub text: String,
}

/// The durations of some calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub calls: u64,
    pub total_s: f64,
    /// The sum of their squares.
    pub squares: f64,
    /// These two mean nothing with no calls.
    pub min_s: f64,
    pub max_s: f64,
    /// Each bucket is twice as wide as the one before. Empty ones are left out.
    pub buckets: Vec<LatencyBucket>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LatencyBucket {
    /// Its calls took from half of this, up to this.
    pub up_to_s: f64,
    pub calls: u64,
}

impl Latency {
    pub fn absorb(&mut self, other: &Self) {
        if other.calls == 0 {
            return;
        }
        let extremes = (self.min_s.min(other.min_s), self.max_s.max(other.max_s));
        (self.min_s, self.max_s) = if self.calls == 0 { (other.min_s, other.max_s) } else { extremes };
        self.calls += other.calls;
        self.total_s += other.total_s;
        self.squares += other.squares;
        for bucket in &other.buckets {
            // The bounds come from a measured clock rate, which may be revised.
            let is_same = |ours: &&mut LatencyBucket| (ours.up_to_s / bucket.up_to_s).log2().abs() < 0.5;
            match self.buckets.iter_mut().find(is_same) {
                Some(ours) => ours.calls += bucket.calls,
                None => self.buckets.push(*bucket),
            }
        }
        self.buckets.sort_by(|a, b| a.up_to_s.total_cmp(&b.up_to_s));
    }

    pub fn mean_s(&self) -> Option<f64> {
        (self.calls > 0).then(|| self.total_s / self.calls as f64)
    }

    pub fn deviation_s(&self) -> Option<f64> {
        self.mean_s().map(|mean_s| (self.squares / self.calls as f64 - mean_s * mean_s).max(0.0).sqrt())
    }
}
