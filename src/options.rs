//! The options that `run`, `attach` and `demo` share.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser};
use whyslow_consultant::Settings;
use whyslow_metrics::{MessageSampling, Probe};

const SAMPLINGS: [(&str, MessageSampling); 4] = [
    ("random", MessageSampling::Random),
    ("counter", MessageSampling::Counter),
    ("timer", MessageSampling::Timer),
    ("all", MessageSampling::All),
];

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("rules").multiple(true))]
pub(crate) struct SearchOptions {
    /// Save the run in this new file [default: NAME-DATE-TIME-PID.whyslow]
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
    /// Also write the JSON report, replacing the file
    #[arg(long, value_name = "FILE")]
    pub(crate) json: Option<PathBuf>,
    /// The most that the search may cost the job
    #[arg(long, value_name = "PERCENT", default_value = "2", value_parser = fraction)]
    budget: f64,
    /// The smallest share of the run, or of one phase, that is worth reporting
    #[arg(long, value_name = "PERCENT", default_value = "10", value_parser = fraction)]
    threshold: f64,
    /// Label the run, for `whyslow query`; repeatable, and the last value of a key counts
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = tag)]
    pub(crate) tags: Vec<(String, String)>,
    /// Watch and steer the search in the terminal; what the job would write there goes to a file
    #[arg(long)]
    pub(crate) tui: bool,
    #[command(flatten)]
    pub(crate) sources: SourceOptions,
    /// Also test the hypotheses in this TOML file, which may override built-in ones and name groups of functions
    #[arg(long, value_name = "FILE")]
    pub(crate) hypotheses: Option<PathBuf>,
    /// Test first what this earlier run found, and last what it ruled out
    #[arg(long, value_name = "RUN")]
    pub(crate) history: Option<PathBuf>,
    /// Count and time a function exactly, as in scale or 'libz*:inflate', outside the budget; repeatable
    ///
    /// A probe is [MODULE:]NAME[@WORD,...], and both names may be globs. Words say where (entry, exit, call[=CALLEE],
    /// loop[=LINE], or read if NAME is a global variable), when (once, every=1s) and what to log (arg0 to arg5, ret,
    /// var=NAME), with a format if it is not long (/int, /unsigned, /hex, /float, /double). For example,
    /// write@arg0/int,arg2,ret or total@read/double,every=1s.
    #[arg(long = "probe", value_name = "PROBE", value_parser = whyslow_analysis::probes::parse)]
    pub(crate) probes: Vec<Probe>,
    /// Let the search patch counters into the functions that it suspects, and take them out again
    #[arg(long)]
    pub(crate) patch: bool,
    /// Sample MPI messages, by a library that is preloaded into the job
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "random")]
    #[arg(value_parser = PossibleValuesParser::new(SAMPLINGS.map(|(name, _)| name)).map(sampling))]
    pub(crate) messages: Option<MessageSampling>,
    /// Count a hardware or software event by function and line, such as cycles or page-faults; up to 4 times
    #[arg(long = "event", value_name = "NAME")]
    pub(crate) events: Vec<String>,
    /// Probe and refine only the functions that these TAU include and exclude lists admit
    #[arg(long, value_name = "FILE")]
    pub(crate) select: Option<PathBuf>,
    /// Accept `whyslow agent` from other hosts, and write the address and secret that it needs to this file
    #[arg(long, value_name = "FILE", conflicts_with = "events")]
    pub(crate) agents: Option<PathBuf>,
    /// Accept agents only at this address of this host [default: at all]
    #[arg(long, value_name = "ADDRESS", requires = "agents")]
    pub(crate) listen: Option<IpAddr>,
    /// Watch the sensors in this TOML file, and act on its rules
    #[arg(long, value_name = "FILE", group = "rules")]
    pub(crate) contract: Option<PathBuf>,
    /// End with status 123 if the report has a finding of this hypothesis, such as wait/lock; repeatable
    #[arg(long, value_name = "HYPOTHESIS", group = "rules")]
    pub(crate) fail_on: Vec<String>,
    /// Record what --contract and --fail-on would do, and do none of it
    #[arg(long, requires = "rules")]
    pub(crate) dry_run: bool,
    /// Steer the search by the commands in this file, each at its time
    #[arg(long, value_name = "FILE")]
    pub(crate) script: Option<PathBuf>,
    /// Write what happens in the search to this file or pipe, as JSON Lines
    #[arg(long = "events", value_name = "FILE")]
    pub(crate) event_stream: Option<PathBuf>,
    /// Never stop a thread to sample it, even where perf events are refused
    #[arg(long)]
    pub(crate) never_stop: bool,
    /// Print only the report, and no finding, probe problem or log entry as it arises
    #[arg(short, long)]
    pub(crate) quiet: bool,
}

#[derive(clap::Args)]
pub(crate) struct SourceOptions {
    /// Look in this folder for source files that have moved; repeatable
    #[arg(long = "source-dir", value_name = "DIR", value_parser = PathBufValueParser::new().try_map(folder))]
    pub(crate) source_dirs: Vec<PathBuf>,
}

impl SearchOptions {
    pub(crate) fn settings(&self) -> Settings {
        Settings { budget: self.budget, threshold: self.threshold }
    }
}

fn sampling(name: String) -> MessageSampling {
    SAMPLINGS.into_iter().find(|(known, _)| *known == name).unwrap_or_default().1
}

fn folder(path: PathBuf) -> Result<PathBuf, &'static str> {
    if path.is_dir() { Ok(path) } else { Err("give a folder that exists") }
}

pub(crate) fn fraction(percentage: &str) -> Result<f64, &'static str> {
    whyslow_report::words::read_percent(percentage)
        .ok_or("give a percentage above 0 and at most 100, such as 5 or 0.5%")
}

fn tag(text: &str) -> Result<(String, String), &'static str> {
    let is_key = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    let pair = text.split_once('=').filter(|(key, _)| is_key(key)).map(|(key, value)| (key.into(), value.into()));
    pair.ok_or("give KEY=VALUE, such as threads=8; a key is made of letters, digits, '_', '-' and '.'")
}

#[cfg(test)]
mod tests {
    use super::fraction;

    #[test]
    fn percentages_are_checked() {
        assert_eq!([fraction("2"), fraction("50%"), fraction("100")], [Ok(0.02), Ok(0.5), Ok(1.0)]);
        for wrong in ["", "%", "0", "-1", "101", "NaN", "inf", "two"] {
            assert!(fraction(wrong).is_err(), "{wrong}");
        }
    }
}
