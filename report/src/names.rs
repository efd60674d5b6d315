//! Names from the job, made safe and short enough to print.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
use whyslow_analysis::ranks::thread_number;
pub use whyslow_metrics::base_name;
use whyslow_metrics::{Lane, LaneId, Object};

const FUNCTION_COLUMNS: usize = 48;

/// Whether a terminal or an editor would act on the character, by moving the cursor or reordering the line.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out unsafe characters, as `\n` or `\u{1b}`.
pub fn safe(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

/// With a final newline. serde_json leaves DEL, the C1 controls and direction marks as they are, and JSON may go to a
/// terminal.
pub fn safe_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len() + 1);
    for c in json.chars().chain(['\n']) {
        if c != '\n' && is_unsafe(c) { escaped += &format!("\\u{:04x}", u32::from(c)) } else { escaped.push(c) }
    }
    escaped
}

/// [`safe`] text that no spreadsheet takes for a formula, even one that splits fields at semicolons.
pub fn spreadsheet_text(text: &str) -> String {
    let guard = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        if is_formula { format!("'{part}") } else { part.to_owned() }
    };
    safe(text).split(';').map(guard).collect::<Vec<_>>().join(";")
}

/// Cuts out the middle, since both ends of a name or a path say most.
pub fn elide(text: &str, columns: usize) -> String {
    let text = safe(text);
    if text.width() <= columns {
        return text;
    }
    let fitting = |chars: &mut dyn Iterator<Item = char>, mut room: usize| -> Vec<char> {
        chars.take_while(|c| room.checked_sub(c.width().unwrap_or(1)).map(|left| room = left).is_some()).collect()
    };
    let head = fitting(&mut text.chars(), columns / 2);
    let tail = fitting(&mut text.chars().rev(), columns.saturating_sub(columns / 2 + 1));
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// Drops generic arguments, then outer namespaces, until the name is of a readable length.
pub fn function(name: &str) -> String {
    if name.width() <= FUNCTION_COLUMNS {
        return safe(name);
    }
    let plain = without_generics(name);
    let mut rest = plain.as_str();
    while rest.width() > FUNCTION_COLUMNS && rest.matches("::").count() > 1 {
        rest = rest.split_once("::").map_or(rest, |(_, inner)| inner);
    }
    let mark = if rest.len() < plain.len() { "…::" } else { "" };
    format!("{mark}{}", elide(rest, FUNCTION_COLUMNS))
}

fn without_generics(name: &str) -> String {
    let mut plain = String::new();
    // Rust's `<Type as Trait>::method` is known by its type.
    let (mut in_type, mut depth) = (name.starts_with('<'), 0_usize);
    let mut in_trait = false;
    let mut previous = ' ';
    for c in name.chars().skip(usize::from(in_type)) {
        let is_operator = plain.trim_end_matches(['<', '>', '=', '-']).ends_with("operator") && depth == 0;
        match c {
            '<' if !is_operator => {
                plain += if depth == 0 && !in_trait { "<…>" } else { "" };
                depth += 1;
            }
            '>' if depth > 0 => depth -= usize::from(previous != '-'),
            '>' if in_type => (in_type, in_trait) = (false, false),
            _ if depth == 0 && !in_trait => plain.push(c),
            _ => {}
        }
        if in_type && plain.ends_with(" as ") {
            plain.truncate(plain.len() - " as ".len());
            in_trait = true;
        }
        previous = c;
    }
    plain
}

/// Such as "worker 812", "rank 3" or "ranks 1-63 thread 1". Not yet safe to print.
pub fn lane_name(lanes: &[Lane], id: LaneId) -> String {
    let Some(lane) = lanes.get(usize::from(id.0)) else { return "(unknown thread)".to_owned() };
    match lane.tid {
        _ if lane.is_launcher => format!("{} (launcher)", lane.process),
        _ if !lane.ranks.is_empty() => match (thread_number(lanes, id), &lane.thread) {
            (0, _) => lane.ranks.label(),
            (number, Some(name)) if *name != lane.process => format!("{} {name} {number}", lane.ranks.label()),
            (number, _) => format!("{} thread {number}", lane.ranks.label()),
        },
        Some(tid) => format!("{} {tid}", lane.thread.as_ref().unwrap_or(&lane.process)),
        None => format!("{} (pool)", lane.process),
    }
}

/// With its peer, unless the name ends in that, as "pipe to sort" does. Not yet safe to print.
pub fn object_name(object: &Object) -> String {
    match &object.peer {
        Some(peer) if !object.name.ends_with(&format!(" {peer}")) => format!("{} ({peer})", object.name),
        _ => object.name.clone(),
    }
}

/// As it would be typed to a shell.
pub fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+=.,:/@%".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_keep_their_type_and_method() {
        for (long, short) in [
            ("Matrix<double>::multiply", "Matrix<double>::multiply"),
            ("geo::Tree<std::pair<int, std::vector<double>>, geo::Less<int>>::insert", "geo::Tree<…>::insert"),
            ("geo::Tree<std::pair<int, std::vector<double>>, geo::Less>::operator<<", "geo::Tree<…>::operator<<"),
            ("<app::Rows<fn() -> u8> as core::iter::traits::iterator::Iterator<A>>::next", "app::Rows<…>::next"),
            (
                "company::product::storage::engine::compaction::Planner::choose",
                "…::storage::engine::compaction::Planner::choose",
            ),
        ] {
            assert_eq!(function(long), short);
        }
    }

    #[test]
    fn eliding_counts_columns() {
        assert_eq!(elide("一二三四五六七八九十", 9), "一二…九十");
    }
}
