//! The Markdown report, as an independent parser reads it.

use insta::assert_snapshot;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use whyslow_report::markdown;

use crate::runs;

#[test]
fn a_story_with_its_source() {
    let mut run = runs::ledger();
    let lines = [(5, "\tsum += entries[i];"), (7, "void post_entry(void) {"), (8, "\tlock(&ledger_lock);"), (10, "}")];
    run.info.sources.insert("/src/ledger.c".into(), runs::source(&lines));
    assert_snapshot!(markdown(&run));
}

#[test]
fn many_findings_of_an_unfinished_run() {
    let mut run = runs::pipeline();
    (run.info.complete, run.info.ending) = (false, None);
    assert_snapshot!(markdown(&run));
}

/// The document's elements but for code spans, and its text outside code and in all.
fn read(name: &str) -> (Vec<Tag<'static>>, String, String) {
    let (mut tags, mut prose, mut all) = (Vec::new(), String::new(), String::new());
    let options = Options::all() - Options::ENABLE_SMART_PUNCTUATION;
    for event in Parser::new_ext(&markdown(&runs::all_named(name)), options) {
        match event {
            Event::Start(tag) => tags.push(tag.into_static()),
            Event::End(TagEnd::Strong) => {}
            Event::End(_) => all.push('\n'),
            Event::Code(text) => all += &text,
            Event::Text(text) => {
                prose += if matches!(tags.last(), Some(Tag::CodeBlock(_))) { "" } else { &text };
                all += &text;
            }
            other => panic!("{name} became {other:?}"),
        }
    }
    (tags, prose, all)
}

#[test]
fn names_stay_text() {
    let (plain_tags, ..) = read("harmless_name");
    let names = [
        "</script><b>",
        "[a](b)",
        "![a](b)",
        "*a* _b_ __c__",
        "`a` ``b",
        "```",
        "~~a~~",
        "a|b",
        "# a #",
        "- a",
        "1. a",
        "> a",
        "&amp;",
        "a\\",
        "$a$",
        "[^1]",
        "@team",
        "a@example.org",
        "#12",
        "https://example.org",
        "www.example.org",
        ":smile:",
        "`@a`",
        "---",
        "<!--",
    ];
    for name in names {
        let (tags, prose, text) = read(name);
        assert_eq!(tags, plain_tags, "{name}");
        for context in ["1. NAME\n", "What to do: NAME\n", "Note: NAME\n", "1  NAME\n", "Ruled out: NAME."] {
            assert!(text.contains(&context.replace("NAME", name)), "{context} in {text}");
        }
        assert!(!["@", "#12", "://", "www.", ":smile:"].iter().any(|linked| prose.contains(linked)), "{prose}");
    }
}
