//! Figures as people say them.

use whyslow_analysis::timeline::Activity;

/// Such as "350 ms", "5.1 s", "12 min" or "3 h 20 min".
pub fn duration(seconds: f64) -> String {
    let two_units = |smalls: f64, per_large: u64, large: &str, small: &str| {
        let smalls = smalls.round() as u64;
        match (smalls / per_large, smalls % per_large) {
            (larges, 0) => format!("{larges} {large}"),
            (larges, rest) => format!("{larges} {large} {rest} {small}"),
        }
    };
    match seconds {
        0.0 => "0 s".to_owned(),
        0.0..0.000_000_999_5 => format!("{:.0} ns", (seconds * 1e9).max(1.0)),
        0.0..0.000_999_5 => format!("{:.0} µs", seconds * 1e6),
        0.0..0.999_5 => format!("{:.0} ms", seconds * 1e3),
        0.0..9.95 => format!("{seconds:.1} s"),
        0.0..99.5 => format!("{seconds:.0} s"),
        0.0..599.5 => two_units(seconds, 60, "min", "s"),
        0.0..3570.0 => format!("{:.0} min", seconds / 60.0),
        0.0..172_800.0 => two_units(seconds / 60.0, 60, "h", "min"),
        0.0..1e10 => two_units(seconds / 3600.0, 24, "days", "h"),
        _ => "an unknown time".to_owned(),
    }
}

/// With three digits, down to nanoseconds, such as "48 ns" or "1.25 ms".
pub fn fine_duration(seconds: f64) -> String {
    let (figure, unit) = match seconds {
        0.0..999.5e-9 => return format!("{:.0} ns", seconds * 1e9),
        0.0..999.5e-6 => (seconds * 1e6, "µs"),
        0.0..999.5e-3 => (seconds * 1e3, "ms"),
        0.0..999.5 => (seconds, "s"),
        _ => return duration(seconds),
    };
    let decimals = usize::from(figure < 99.95) + usize::from(figure < 9.995);
    format!("{figure:.decimals$} {unit}")
}

/// Every digit, such as "1,250,000".
pub fn exact(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", exact(count / 1000), count % 1000) }
}

/// Such as "16 B" or "1.5 MiB".
pub fn bytes(bytes: f64) -> String {
    let units = (0..).zip(["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
    let mut figures = units.map(|(power, unit)| (bytes / 1024_f64.powi(power), unit));
    match figures.find(|(figure, _)| (0.0..1023.5).contains(figure)) {
        Some((figure @ ..9.95, unit)) => format!("{figure:.1} {unit}").replace(".0", ""),
        Some((figure, unit)) => format!("{figure:.0} {unit}"),
        None => "? B".to_owned(),
    }
}

pub fn percent(fraction: f64) -> String {
    match fraction * 100.0 {
        0.0 => "0%".to_owned(),
        0.0..0.05 => "under 0.1%".to_owned(),
        percent @ 0.0..0.95 => format!("{percent:.1}%"),
        percent @ 0.0..1e6 => format!("{percent:.0}%"),
        _ => "?%".to_owned(),
    }
}

/// The fraction that a user means by "5" or "0.5%", if it is above 0 and at most 1.
pub fn read_percent(text: &str) -> Option<f64> {
    let text = text.trim();
    let percent: f64 = text.strip_suffix('%').unwrap_or(text).parse().ok()?;
    Some(percent / 100.0).filter(|fraction| *fraction > 0.0 && *fraction <= 1.0)
}

/// With one decimal, where a whole percent would hide whether a budget was kept.
pub fn fine_percent(fraction: f64) -> String {
    match fraction * 100.0 {
        fine @ 0.95..10.0 => format!("{fine:.1}%").replace(".0%", "%"),
        _ => percent(fraction),
    }
}

/// Such as "45% (±3)", or "97% (90 to 100)" where the interval is lopsided.
pub fn share(share: f64, [low, high]: [f64; 2]) -> String {
    let (below, above) = ((share - low) * 100.0, (high - share) * 100.0);
    if !((0.0..=100.0).contains(&below) && (0.0..=100.0).contains(&above)) {
        percent(share)
    } else if (below - above).abs() < 2.0 {
        format!("{} (±{:.0})", percent(share), below.max(above).max(1.0))
    } else {
        format!("{} ({:.0} to {:.0})", percent(share), low * 100.0, high * 100.0)
    }
}

/// Such as "1 thread" or "3 processes".
pub fn count(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{count} {noun}{ending}")
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn activity(activity: Activity) -> &'static str {
    match activity {
        Activity::Computing => "computing",
        Activity::Kernel => "kernel",
        Activity::Waiting => "waiting",
        Activity::Queued => "waiting for a processor",
        Activity::Mpi => "in MPI",
    }
}

/// A figure of a finding's evidence, worded by the form of its key.
pub fn figure(key: &str, value: f64) -> String {
    let spaced = |key: &str| key.replace('_', " ");
    if let Some(things) = key.strip_suffix("_per_s") {
        format!("{} {} a second", number(value), spaced(things))
    } else if let Some(name) = key.strip_suffix("_s") {
        format!("{} {}", spaced(name), duration(value))
    } else {
        let figure = number(value);
        format!("{figure} {}", spaced(key.strip_suffix('s').filter(|_| figure == "1").unwrap_or(key)))
    }
}

pub(crate) fn number(value: f64) -> String {
    let short = |value: f64| if value < 9.95 { format!("{value:.1}").replace(".0", "") } else { format!("{value:.0}") };
    match value {
        0.0 | 0.1..999.5 => short(value),
        0.001..0.1 => format!("{value:.3}"),
        999.5..999_999.5 => exact(value.round() as u64),
        999_999.5..1e9 => format!("{} million", short(value / 1e6)),
        1e9..1e12 => format!("{} billion", short(value / 1e9)),
        _ => format!("{value:.1e}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_change_unit_where_rounding_would_overflow_it() {
        let said = [0.000_25, 0.35, 0.999_7, 5.14, 9.97, 119.7, 150.0, 720.0, 3590.0, 12_000.0, 262_800.0, f64::NAN];
        assert_eq!(
            said.map(duration).join("|"),
            "250 µs|350 ms|1.0 s|5.1 s|10 s|2 min|2 min 30 s|12 min|1 h|3 h 20 min|3 days 1 h|an unknown time"
        );
    }

    #[test]
    fn evidence_is_worded_by_its_key() {
        assert_eq!(figure("page_faults_per_s", 120_400.2), "120,400 page faults a second");
        assert_eq!(figure("bytes_per_call", 4.0), "4 bytes per call");
        assert_eq!(figure("mean_wait_s", 0.002), "mean wait 2 ms");
        assert_eq!(figure("calls_per_s", 2_460_000.0), "2.5 million calls a second");
    }
}
