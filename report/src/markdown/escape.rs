//! Any text as Markdown that shows just that text, in CommonMark and in the trackers that add to it.

use crate::names::safe;

/// For a paragraph, a heading or a list item.
pub(crate) fn text(text: &str) -> String {
    escaped(text, code)
}

/// For a table's cell.
pub(crate) fn cell(text: &str) -> String {
    // A table is cut at its bars before code spans are looked for.
    escaped(text, |word| word.split('|').map(code).collect::<Vec<_>>().join(r"\|"))
}

/// A code span.
pub(crate) fn code(text: &str) -> String {
    let text = safe(text);
    if text.trim().is_empty() {
        return text;
    }
    let fence = "`".repeat(longest_backticks(&text) + 1);
    let pad = if text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']) { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// A fenced block, with no final newline.
pub(crate) fn block(lines: &[String]) -> String {
    let text = lines.iter().map(|line| safe(line)).collect::<Vec<_>>().join("\n");
    let fence = "`".repeat(longest_backticks(&text).max(2) + 1);
    format!("{fence}text\n{text}\n{fence}")
}

fn escaped(text: &str, as_code: impl Fn(&str) -> String) -> String {
    let escape = |(index, word): (usize, &str)| {
        if could_be_linked(word) {
            return as_code(word);
        }
        let is_list_number = index == 0 && word.trim_end_matches(['.', ')']).chars().all(|c| c.is_ascii_digit());
        let mut escaped = String::new();
        for (at, c) in word.char_indices() {
            let starts_block = index == 0 && (at == 0 && "-+=".contains(c) || is_list_number && ".)".contains(c));
            let is_within_word =
                || word[..at].ends_with(char::is_alphanumeric) && word[at + 1..].starts_with(char::is_alphanumeric);
            if starts_block || r"\`*[]<>&|~$#".contains(c) || c == '_' && !is_within_word() {
                escaped.push('\\');
            }
            escaped.push(c);
        }
        escaped
    };
    let text = safe(text);
    // Four spaces would start a block of code.
    let indent = if text.starts_with(' ') { " " } else { "" };
    let words: Vec<String> = text.trim_start_matches(' ').split(' ').enumerate().map(escape).collect();
    format!("{indent}{}", words.join(" "))
}

/// Trackers find mentions, references, addresses and emoji in text that is already parsed, so a backslash does not
/// stop them. They leave code alone.
fn could_be_linked(word: &str) -> bool {
    let lower = word.to_lowercase();
    let has_reference = word.split(['#', '!']).skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let has_emoji = word
        .match_indices(':')
        .any(|(at, _)| !word[..at].ends_with(|c: char| c.is_ascii_alphanumeric()) && word[at + 1..].contains(':'));
    has_reference || has_emoji || ["@", "://", "www.", "gh-"].iter().any(|mark| lower.contains(mark))
}

fn longest_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
