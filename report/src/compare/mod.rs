//! A comparison of two runs, or of two parts of one, in each format.

mod json;
mod wording;

use askama::Template;
use whyslow_analysis::compare::Comparison;

pub use json::json;
use wording::{Entry, Told};

use crate::TextOptions;
use crate::markdown::escape;
use crate::page::Tone::{Faint, Plain, Strong, Warning};
use crate::page::{Page, Tone, unbroken};
use crate::text::{NARROWEST, WIDEST};

/// For a terminal, with a final newline.
pub fn text(comparison: &Comparison, options: &TextOptions) -> String {
    let told = Told::of(comparison);
    let mut page = Page::new(options.width.clamp(NARROWEST, WIDEST));
    page.sentence("", Strong, &unbroken(&told.headline));
    page.sentence("", Plain, &told.prediction);
    told.caveats.iter().for_each(|caveat| page.sentence("", Warning, caveat));
    let mut label = "";
    for entry in &told.findings {
        if std::mem::replace(&mut label, entry.label) != entry.label {
            page.gap();
            page.sentence("", entry.tone, entry.label);
        }
        write(&mut page, entry);
    }
    if !told.functions.is_empty() {
        page.gap();
        page.sentence("", Strong, told.functions_heading);
        told.functions.iter().for_each(|entry| write(&mut page, entry));
    }
    page.gap();
    page.sentence("", Faint, &told.margin);
    page.into_text(options.colour) + "\n"
}

fn write(page: &mut Page, entry: &Entry) {
    let [before, after] = &entry.costs;
    page.columns("  ", &[(Plain, entry.title.clone())], &[(Plain, unbroken(&format!("{before} → {after}")))]);
    page.sentence("    ", Faint, &entry.remark);
}

/// For a bug tracker, with a final newline.
pub fn markdown(comparison: &Comparison) -> String {
    let told = Told::of(comparison);
    let table = |subject: &str, entries: &[Entry]| {
        let [before, after] = told.columns.each_ref().map(|name| escape::cell(name));
        let rows = entries.iter().map(|Entry { label, title, costs: [before, after], remark, .. }| {
            let cells = [label, title.as_str(), before, after, remark].map(escape::cell);
            format!("\n| {} |", cells.join(" | "))
        });
        let head = format!("| Change | {subject} | {before} | {after} | Remark |\n|---|---|--:|--:|---|");
        (!entries.is_empty()).then(|| head + &rows.collect::<String>())
    };
    let mut blocks = vec![format!("## {}", escape::text(&told.headline))];
    let sentences = [&told.prediction].into_iter().chain(&told.caveats).filter(|text| !text.is_empty());
    blocks.extend(sentences.map(|text| escape::text(text)));
    blocks.extend(table("Finding", &told.findings));
    blocks.extend(table("Function", &told.functions).map(|table| format!("### {}\n\n{table}", told.functions_heading)));
    blocks.push(escape::text(&told.margin));
    blocks.join("\n\n") + "\n"
}

#[derive(Template)]
#[template(path = "compare.html")]
struct Html {
    told: Told,
}

/// One self-contained page.
pub fn html(comparison: &Comparison) -> String {
    Html { told: Told::of(comparison) }.to_string()
}

impl Entry {
    fn class(&self) -> &'static str {
        match self.tone {
            Tone::Saving => "saving",
            Tone::Warning => "warning",
            _ => "faint",
        }
    }
}
