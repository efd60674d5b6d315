//! What is said of one probed place. All of it is safe to print.

use whyslow_analysis::probes::Site;
use whyslow_metrics::{Firing, Format, LogEntry, Point, ProbeSite};

use crate::names::{self, base_name, elide};
use crate::timing::{BARS, UNMEASURED};
use crate::words::{exact, fine_duration, number};

pub const HEADINGS: [&str; 6] = ["calls", "total", "mean", "deviation", "minimum", "maximum"];
const DETAIL_COLUMNS: usize = 60;
const ENTRY_COLUMNS: usize = 300;
const CELLS: usize = 16;
const ROUNDING: f64 = 1e-9;

pub fn title(site: &ProbeSite) -> String {
    let detail = site.detail.as_ref().map(|detail| format!(", {}", elide(detail, DETAIL_COLUMNS)));
    names::function(&site.name) + &detail.unwrap_or_default()
}

/// Its module, and the probe if that says more than the name does.
pub fn origin(Site { probe, seen }: Site) -> String {
    let module = elide(base_name(&seen.site.module), DETAIL_COLUMNS);
    let words = probe.probe.text.split_once('@').map(|(_, words)| format!("  @{}", elide(words, DETAIL_COLUMNS)));
    module + &words.unwrap_or_default()
}

/// Under [`HEADINGS`]. A variable's value stands in place of its calls, and what was not measured is empty.
pub fn cells(site: Site) -> [String; HEADINGS.len()] {
    let first =
        if site.is_variable() { value(site).map(|value| format!("= {value}")) } else { Some(exact(site.seen.hits)) };
    let times = site.timing().map(|t| [t.total_s, t.mean_s, t.deviation_s, t.min_s, t.max_s].map(fine_duration));
    let [total, mean, deviation, minimum, maximum] = times.unwrap_or_default();
    [first.unwrap_or_default(), total, mean, deviation, minimum, maximum]
}

/// Whole sentences.
pub fn figures(site: Site) -> String {
    let (probe, hits) = (&site.probe.probe, site.seen.hits);
    let counted = |one: &str, many: &str| format!("{} {}", exact(hits), if hits == 1 { one } else { many });
    let count = match probe.point {
        Point::Variable(_) => {
            return value(site)
                .map_or("It was not read.".to_owned(), |value| format!("It was {value} when last read."));
        }
        _ if probe.firing != Firing::Always => format!("It fired {}", counted("time", "times")),
        Point::Calls | Point::Entry | Point::CallSite(_) => counted("call", "calls"),
        Point::Exit => counted("exit", "exits"),
        Point::LoopHead(_) => counted("turn", "turns"),
    };
    let [_, total, mean, deviation, minimum, maximum] = cells(site);
    let times = match site.timing().map(|timing| timing.calls) {
        None => String::new(),
        Some(1) => format!(", {total} in all"),
        Some(_) => format!(", {total} in all: mean {mean}, deviation {deviation}, from {minimum} to {maximum}"),
    };
    let untimed = site.untimed().filter(|untimed| *untimed > 0).map(|untimed| format!(" {}", self::untimed(untimed)));
    format!("{count}{times}.{}", untimed.unwrap_or_default())
}

pub(super) fn untimed(calls: u64) -> String {
    format!("{} went untimed, with no return seen.", exact(calls))
}

fn value(site: Site) -> Option<String> {
    site.value().map(|value| match site.probe.probe.point {
        // Beyond this a double has lost the last digits.
        _ if value.abs() >= 9e15 => format!("{value:.6e}"),
        Point::Variable(Format::Hex) => format!("{:#x}", value as i64),
        Point::Variable(Format::Float) => format!("{:?}", value as f32),
        Point::Variable(Format::Double) => format!("{value:?}"),
        _ => value.to_string(),
    })
}

/// A figure on the scale of a history.
pub fn level(value: f64) -> String {
    if value < 0.0 { format!("-{}", number(-value)) } else { number(value) }
}

/// Such as "64 ns ▁█▃ ▁ 2.0 µs", with a bar for each doubling.
pub(super) fn latency(site: Site) -> Option<String> {
    let buckets = site.buckets();
    let most = buckets.iter().map(|bucket| bucket.calls).max()? as f64;
    let bars: String =
        buckets.iter().map(|bucket| if bucket.calls == 0 { ' ' } else { bar(bucket.calls as f64 / most) }).collect();
    let (from, to) = (fine_duration(buckets.first()?.up_to_s / 2.0), fine_duration(buckets.last()?.up_to_s));
    (buckets.len() > 1).then(|| format!("{from} {bars} {to}"))
}

/// The whole run as a sparkline, with its scale.
pub(super) fn history(site: Site, elapsed_s: f64) -> Option<String> {
    let history = site.history().filter(|_| site.probe.probe.firing != Firing::Once)?;
    let edge = |cell: usize| elapsed_s * cell as f64 / CELLS as f64;
    let value = |cell| history.over(edge(cell)..edge(cell + 1)).value().filter(|value| value.is_finite());
    let values: Vec<_> = (0..CELLS).map(value).collect();
    let top = values.iter().flatten().copied().reduce(f64::max)?;
    let floor = if site.is_variable() { values.iter().flatten().copied().fold(top, f64::min) } else { 0.0 };
    // A constant's means differ by rounding alone, which would fill the scale.
    if top - floor <= ROUNDING * top.abs() {
        return None;
    }
    let bars: String =
        values.iter().map(|value| value.map_or(UNMEASURED, |value| bar((value - floor) / (top - floor)))).collect();
    Some(match site.is_variable() {
        true => format!("{bars} about {} to {}", level(floor), level(top)),
        false => format!("{bars} up to {} a second", level(top)),
    })
}

fn bar(fraction: f64) -> char {
    BARS[((fraction * BARS.len() as f64) as usize).min(BARS.len() - 1)]
}

/// Such as "0.512 s  write  arg0=3". `site` is given where entries of several are mixed.
pub fn entry(site: Option<&ProbeSite>, entry: &LogEntry) -> String {
    let is_named = |site: &ProbeSite| entry.text.split_once('=').is_some_and(|(label, _)| label == site.name);
    let title = site.filter(|site| !is_named(site)).map(|site| title(site) + "  ").unwrap_or_default();
    let at_s = if (0.0..1e10).contains(&entry.at_s) { format!("{:.3}", entry.at_s) } else { "?".to_owned() };
    format!("{at_s} s  {title}{}", elide(&entry.text, ENTRY_COLUMNS))
}
