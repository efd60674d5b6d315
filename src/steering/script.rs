//! A file of steering commands, each with its time.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use whyslow_report::names::safe;
use whyslow_store::GivenCommand;
use whyslow_userfile::{Error, Mistake, decode, read};

use super::Command;

/// Ten years, which keeps every instant in range.
const LATEST: Duration = Duration::from_secs(315_360_000);

/// In order of time.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Script(pub(crate) VecDeque<(Duration, Command)>);

impl Script {
    pub(crate) fn load(path: &Path) -> Result<Self, Error> {
        let contents = read(path, "a script")?;
        Self::parse(&contents).map_err(|mistake| mistake.in_file(path, &contents))
    }

    fn parse(contents: &[u8]) -> Result<Self, Mistake> {
        let (mut script, mut offset, mut at) = (Self::default(), 0, Duration::ZERO);
        for whole_line in decode(contents)?.split_inclusive(['\n', '\r']) {
            let line = whole_line.trim_start_matches('\u{feff}').trim();
            if !(line.is_empty() || line.starts_with('#')) {
                let command = entry(line, &mut at).map_err(|cause| Mistake::at(offset..offset, cause))?;
                script.0.push_back((at, command));
            }
            offset += whole_line.len();
        }
        Ok(script)
    }
}

/// Moves `at` on, if the line has a time of its own.
fn entry(line: &str, at: &mut Duration) -> Result<Command, String> {
    let mut words = line.split_whitespace().peekable();
    if words.next_if(|word| word.eq_ignore_ascii_case("at")).is_some() {
        let word = words.next().unwrap_or_default().to_lowercase();
        let is_zero = word.trim_end_matches('s').parse() == Ok(0.0);
        let time = whyslow_analysis::read_duration(&word).or(is_zero.then_some(Duration::ZERO));
        match time.filter(|time| *time < LATEST) {
            Some(time) if time >= *at => *at = time,
            Some(_) => return Err("this time is earlier than the one before it; put the lines in order".into()),
            None => return Err("`at` needs a time in one word, such as `at 30s` or `at 1m30s`".into()),
        }
    }
    Vec::from_iter(words).join(" ").parse()
}

/// A script that would give these commands again.
pub(crate) fn transcript(commands: &[GivenCommand]) -> String {
    commands.iter().map(|given| format!("at {:.3}s {}\n", given.at_s, safe(&given.command))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCRIPT: &str = "# Warm up.\nat 0s budget 5\n\nat 1m30s phase\nprune wait/disk\n";

    fn parse(text: &[u8]) -> Result<Script, String> {
        Script::parse(text).map_err(|mistake| mistake.in_file(Path::new("s"), text).to_string())
    }

    #[test]
    fn a_line_with_no_time_goes_with_the_one_before_however_it_is_saved() {
        let later = Duration::from_secs(90);
        let expected = [
            (Duration::ZERO, Command::Budget(0.05)),
            (later, Command::Phase),
            (later, Command::Prune("wait/disk".into())),
        ];
        let shouted = SCRIPT.replace("at 1m30s phase", "AT 1M30S Phase");
        for text in [
            SCRIPT.replace('\n', "\r\n"),
            SCRIPT.replace('\n', "\r"),
            format!("\u{feff}{SCRIPT}"),
            SCRIPT.replace(' ', "\t"),
            shouted,
        ] {
            assert_eq!(parse(text.as_bytes()).unwrap().0, expected, "{text:?}");
        }
    }

    #[test]
    fn a_mistake_is_refused_with_its_line() {
        for (last, said) in [
            ("at 1s phase", "earlier"),
            ("at soon phase", "needs a time"),
            ("at 1e18 phase", "needs a time"),
            ("fase", "`phase`?"),
        ] {
            let error = parse(format!("{SCRIPT}{last}").as_bytes()).unwrap_err();
            assert!(error.starts_with("s, line 6: ") && error.contains(said), "{error}");
        }
    }

    #[test]
    fn a_damaged_script_is_never_a_panic() {
        whyslow_fuzzing::fuzz(&[SCRIPT.as_bytes()], |bytes| parse(bytes).is_ok());
    }
}
