//! The values in a contract, in each form that people write them. An error is a cause with its remedy.

use nix::sys::signal::Signal;
use toml::Value;
use whyslow_analysis::read_duration;
use whyslow_metrics::Format;
use whyslow_store::Unit;
use whyslow_userfile::{percentage, unknown};

use crate::action::SHELL;

const MOST_PROCESSORS: usize = 1024;
/// Batches come no more often than this.
const SHORTEST_TIME_S: f64 = 0.1;

fn written(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned())
}

pub(crate) fn number(value: &Value) -> Result<f64, String> {
    let parsed = written(value).parse().ok().filter(|number: &f64| number.is_finite());
    parsed.ok_or_else(|| format!("{value} is not a number"))
}

/// One end of a sensor's range.
pub(crate) fn bound(value: &Value, unit: Unit) -> Result<f64, String> {
    if unit != Unit::Share {
        return number(value);
    }
    let share = percentage(&written(value)).map_err(|predicate| format!("this {predicate}"))?;
    let refusal = || format!("{value} is not a percentage from 0 to 100, such as 30 or \"2.5%\"");
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or_else(refusal)
}

pub(crate) fn seconds(value: &Value) -> Result<f64, String> {
    let length = read_duration(&written(value).to_lowercase()).map(|length| length.as_secs_f64());
    let refusal = || format!("{value} is not a length of time of 0.1 s or more, such as \"30s\" or \"5m\"");
    length.filter(|length_s| *length_s >= SHORTEST_TIME_S).ok_or_else(refusal)
}

pub(crate) fn window(value: &Value) -> Result<f64, String> {
    if written(value).eq_ignore_ascii_case("run") {
        return Ok(f64::INFINITY);
    }
    seconds(value).map_err(|cause| cause + ", nor \"run\" for all of it")
}

pub(crate) fn whole(value: &Value, [least, most]: [i32; 2], what: &str) -> Result<i32, String> {
    let parsed = written(value).parse().ok().filter(|number| (least..=most).contains(number));
    parsed.ok_or_else(|| format!("{what} is a whole number from {least} to {most}, and {value} is not"))
}

pub(crate) fn signal(value: &Value) -> Result<Signal, String> {
    let name = written(value).to_uppercase();
    let names = Vec::from_iter(Signal::iterator().map(|signal| &signal.as_str()[3..]));
    let short = name.strip_prefix("SIG").unwrap_or(&name);
    let found =
        Signal::iterator().find(|signal| &signal.as_str()[3..] == short || (*signal as i32).to_string() == name);
    found.ok_or_else(|| unknown("signal", short, &names))
}

/// Such as "0-3,8", or [0, 1].
pub(crate) fn processors(value: &Value) -> Result<Vec<usize>, String> {
    let text = match value {
        Value::Array(items) => Vec::from_iter(items.iter().map(written)).join(","),
        single => written(single),
    };
    let span = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (first <= last && last < MOST_PROCESSORS).then_some(first..=last)
    };
    let spans = text.split(',').map(span).collect::<Option<Vec<_>>>();
    let spans = spans.ok_or_else(|| format!("{value} is not a list of processors, such as \"0-3,8\""))?;
    Ok((0..MOST_PROCESSORS).filter(|cpu| spans.iter().any(|span| span.contains(cpu))).collect())
}

/// A line is for the shell, and a list is a program with its arguments.
pub(crate) fn command(value: &Value) -> Result<Vec<String>, String> {
    let words = match value {
        Value::String(line) if !line.trim().is_empty() => {
            Some(vec![SHELL.into(), "-c".into(), line.replace("\r\n", "\n")])
        }
        Value::Array(words) if !words.is_empty() => words.iter().map(|word| word.as_str().map(Into::into)).collect(),
        _ => None,
    };
    words.ok_or_else(|| "give a line for the shell, or a program and its arguments as a list of texts".into())
}

/// The width is the variable's own.
pub(crate) fn format(value: &Value) -> Result<Format, String> {
    match written(value).to_lowercase().as_str() {
        "int" | "long" => Ok(Format::Long),
        "unsigned" => Ok(Format::Unsigned),
        "float" | "double" => Ok(Format::Double),
        other => Err(unknown("type", other, &["int", "unsigned", "float"])),
    }
}
