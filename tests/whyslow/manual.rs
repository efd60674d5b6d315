//! Shell completions and the manual page.

use crate::sandbox::Sandbox;

#[test]
fn completions_offer_commands_options_and_files_but_nothing_hidden() {
    let sandbox = Sandbox::new(&[]);
    for shell in ["bash", "zsh", "fish"] {
        let script = sandbox.check(&format!("whyslow completions {shell}")).stdout;
        assert!(script.contains("never-stop") && !script.contains("demo-job"), "{shell}");
    }
    let offered = |words: &str| {
        let complete =
            r#"COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _whyslow whyslow "${COMP_WORDS[@]: -1}" "${COMP_WORDS[-2]}""#;
        let line =
            format!("source <(whyslow completions bash); COMP_WORDS=({words}); {complete}; echo ${{COMPREPLY[*]}}");
        sandbox.check(&line).stdout
    };
    sandbox.touch("own.toml");
    assert_eq!(offered("whyslow dem"), "demo\n");
    assert_eq!(offered("whyslow query --format j"), "json\n");
    assert_eq!(offered("whyslow run --hypotheses ow"), "own.toml\n");
}

#[test]
fn the_manual_has_every_command_and_formats_without_a_warning() {
    let page = Sandbox::new(&[]).check("set -o pipefail; whyslow man | groff -man -ww -Tascii -P-cbou");
    assert_eq!(page.stderr, "");
    for words in ["WHYSLOW RUN", "whyslow run [", "--budget", "WHYSLOW QUERY", "WHYSLOW DOCTOR"] {
        assert!(page.stdout.contains(words), "{words} is not in:\n{}", page.stdout);
    }
    assert!(!page.stdout.to_lowercase().contains("demo-job"));
}
