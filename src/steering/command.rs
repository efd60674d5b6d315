//! The steering commands, as text and back.

use std::fmt;
use std::str::FromStr;

use whyslow_metrics::Probe;
use whyslow_userfile::unknown;

use crate::options::fraction;

pub(crate) const USAGE: &str = "\
Commands:
  list                    Print each experiment's status and name
  refine NAME             Test this experiment afresh, and the costliest places inside it
  prune NAME              Stop testing it, and everything inside it
  phase                   Start a new phase
  threshold PERCENT       Change the smallest share that is worth reporting
  budget PERCENT          Change the most that the search may cost
  pause, resume           Switch the search's measurements off, and on again
  pause job, resume job   Stop the job, and continue it
  probe PROBE             Add a probe, written as for --probe
  unprobe PROBE           Take it out
  report                  Print the report as it now stands
  save                    Save the run, and write that report beside it
  leave                   End the search, and leave the job running
  end job                 Send the job SIGTERM
  history                 Print the commands that were given, as a script; the run may be finished";

const VERBS: [&str; 15] = [
    "list",
    "refine",
    "prune",
    "phase",
    "threshold",
    "budget",
    "pause",
    "resume",
    "probe",
    "unprobe",
    "report",
    "save",
    "leave",
    "end",
    "history",
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Command {
    /// An experiment's name is its hypothesis and its focus, such as "wait/lock in post".
    Refine(String),
    Prune(String),
    Phase,
    Threshold(f64),
    Budget(f64),
    Pause,
    Resume,
    PauseJob,
    ResumeJob,
    Probe(Probe),
    Unprobe(String),
    Save,
    Leave,
    EndJob,
    List,
    Report,
    History,
}

impl Command {
    /// It changes nothing, and is not logged.
    pub(crate) fn is_question(&self) -> bool {
        matches!(self, Self::List | Self::Report | Self::History)
    }
}

impl FromStr for Command {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut words = text.split_whitespace();
        let verb = words.next().ok_or("give a command, such as `list`")?.to_lowercase();
        let rest = Vec::from_iter(words).join(" ");
        let percentage = || fraction(&rest).map_err(|remedy| format!("{verb}: {remedy}"));
        Ok(match (verb.as_str(), rest.to_lowercase().as_str()) {
            ("refine" | "prune", "") => {
                return Err(format!("{verb} needs an experiment's name, such as `{verb} wait/disk`"));
            }
            ("probe" | "unprobe", "") => return Err(format!("{verb} needs a probe, such as `{verb} parse_row`")),
            ("refine", _) => Self::Refine(rest),
            ("prune", _) => Self::Prune(rest),
            ("threshold", _) => Self::Threshold(percentage()?),
            ("budget", _) => Self::Budget(percentage()?),
            ("probe", _) => Self::Probe(whyslow_analysis::probes::parse(&rest).map_err(|why| format!("probe: {why}"))?),
            ("unprobe", _) => Self::Unprobe(rest),
            ("phase", "") => Self::Phase,
            ("pause", "" | "search") => Self::Pause,
            ("resume", "" | "search") => Self::Resume,
            ("pause", "job") => Self::PauseJob,
            ("resume", "job") => Self::ResumeJob,
            ("end", "job") => Self::EndJob,
            ("save", "") => Self::Save,
            ("leave", "") => Self::Leave,
            ("list", "") => Self::List,
            ("report", "") => Self::Report,
            ("history", "") => Self::History,
            ("pause" | "resume", _) => return Err(format!("write `{verb}` for the search, or `{verb} job`")),
            ("end", _) => return Err("write `end job` to send it SIGTERM, or `leave` to end only the search".into()),
            (verb, _) if VERBS.contains(&verb) => return Err(format!("nothing may follow `{verb}`")),
            (verb, _) => return Err(unknown("command", verb, &VERBS)),
        })
    }
}

impl fmt::Display for Command {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let percent = |fraction: &f64| format!("{}%", (fraction * 1e8).round() / 1e6);
        let (verb, rest) = match self {
            Self::Refine(name) => ("refine ", name.clone()),
            Self::Prune(name) => ("prune ", name.clone()),
            Self::Threshold(share) => ("threshold ", percent(share)),
            Self::Budget(share) => ("budget ", percent(share)),
            Self::Probe(probe) => ("probe ", probe.text.clone()),
            Self::Unprobe(text) => ("unprobe ", text.clone()),
            Self::Phase => ("phase", String::new()),
            Self::Pause => ("pause", String::new()),
            Self::Resume => ("resume", String::new()),
            Self::PauseJob => ("pause job", String::new()),
            Self::ResumeJob => ("resume job", String::new()),
            Self::Save => ("save", String::new()),
            Self::Leave => ("leave", String::new()),
            Self::EndJob => ("end job", String::new()),
            Self::List => ("list", String::new()),
            Self::Report => ("report", String::new()),
            Self::History => ("history", String::new()),
        };
        write!(formatter, "{verb}{rest}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_written_as_it_is_read() {
        let all = "refine cpu in Solve|prune wait/disk|phase|threshold 7%|budget 0.5%|pause|resume|pause job|resume job|\
                   probe write@arg2|unprobe write@arg2|save|leave|end job|list|report|history";
        for text in all.split('|') {
            assert_eq!(text.parse::<Command>().unwrap().to_string(), text);
        }
        assert!(VERBS.iter().all(|verb| USAGE.contains(&format!(" {verb}"))));
        assert_eq!(" PAUSE\tJob ".parse(), Ok(Command::PauseJob));
    }

    #[test]
    fn a_mistake_has_a_remedy() {
        for (text, said) in
            [("purne cpu", "`prune`?"), ("budget", "a percentage"), ("end", "`leave`"), ("save x", "nothing may")]
        {
            assert!(text.parse::<Command>().unwrap_err().contains(said), "{text}");
        }
    }
}
