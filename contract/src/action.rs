//! What a rule can have done.

use nix::sys::signal::Signal;
use whyslow_metrics::Format;

pub(crate) const SHELL: &str = "/bin/sh";

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Log(String),
    /// Gives whyslow this status, whatever the job's.
    Fail(u8),
    /// A program and its arguments.
    Run(Vec<String>),
    Signal(Signal),
    /// The processors that every thread may use.
    Affinity(Vec<usize>),
    Nice(i32),
    Set(Setting),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub variable: String,
    pub format: Format,
    pub change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    To(f64),
    Add { step: f64, limit: f64 },
    Multiply { factor: f64, limit: f64 },
}

impl Action {
    /// Its key in a contract.
    pub fn actuator(&self) -> &'static str {
        match self {
            Self::Log(_) => "log",
            Self::Fail(_) => "fail",
            Self::Run(_) => "run",
            Self::Signal(_) => "signal",
            Self::Affinity(_) => "affinity",
            Self::Nice(_) => "nice",
            Self::Set(_) => "set",
        }
    }

    /// It needs the job's processes, on this host and alive.
    pub fn changes_job(&self) -> bool {
        !matches!(self, Self::Log(_) | Self::Fail(_) | Self::Run(_))
    }

    /// To follow "would" or "could not".
    pub fn intent(&self) -> String {
        match self {
            Self::Log(text) => format!("log \"{text}\""),
            Self::Fail(status) => format!("fail the run with status {status}"),
            Self::Run(words) => format!("run {}", shown(words)),
            Self::Signal(signal) => format!("send {signal}"),
            Self::Affinity(cpus) => {
                format!("confine the job to processors {}", Vec::from_iter(cpus.iter().map(usize::to_string)).join(","))
            }
            Self::Nice(nice) => format!("set the job's niceness to {nice}"),
            Self::Set(Setting { variable, change, .. }) => match change {
                Change::To(value) => format!("set {variable} to {value}"),
                Change::Add { step, .. } => format!("add {step} to {variable}"),
                Change::Multiply { factor, .. } => format!("multiply {variable} by {factor}"),
            },
        }
    }
}

/// A command as its user wrote it.
pub fn shown(words: &[String]) -> String {
    match words {
        [shell, _, line] if shell == SHELL => line.trim().to_owned(),
        words => words.join(" "),
    }
}

impl Change {
    /// A step stops at the limit, and is not taken at all from beyond it.
    pub fn apply(self, old: f64) -> f64 {
        let (new, limit) = match self {
            Self::To(value) => return value,
            Self::Add { step, limit } => (old + step, limit),
            Self::Multiply { factor, limit } => (old * factor, limit),
        };
        if new > old { new.min(limit).max(old) } else { new.max(limit).min(old) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_never_passes_its_limit_or_turns_back() {
        let (up, down) = (Change::Multiply { factor: 4.0, limit: 100.0 }, Change::Add { step: -3.0, limit: 1.0 });
        assert_eq!([8.0, 64.0, 500.0, 0.0].map(|old| up.apply(old)), [32.0, 100.0, 500.0, 0.0]);
        assert_eq!([8.0, 2.0, -5.0].map(|old| down.apply(old)), [5.0, 1.0, -5.0]);
    }
}
