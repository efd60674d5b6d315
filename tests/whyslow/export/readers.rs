//! Other projects' readers, which `scripts/test` installs. Each gives nothing, and skips the test, if it is missing.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::sandbox::skip;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// `kind` is tau, folded or csv.
pub(super) fn python(kind: &str, export: &Path) -> Option<Vec<Value>> {
    installed(&format!("{PROJECT}/target/readers/python/bin/python"), "read_export.py", &[kind], export)
}

pub(super) fn devtools(export: &Path) -> Option<Vec<Value>> {
    installed("node", "read_trace.mjs", &[], export)
}

fn installed(interpreter: &str, script: &str, arguments: &[&str], export: &Path) -> Option<Vec<Value>> {
    let folder = Path::new(PROJECT).join("target/readers");
    if !folder.join("pins").exists() {
        skip("the readers are missing; run scripts/install-readers", false);
        return None;
    }
    let mut command = Command::new(interpreter);
    command.arg(format!("{PROJECT}/tests/readers/{script}")).args(arguments).arg(export).current_dir(folder);
    Some(serde_json::from_str(&output(&mut command)?).unwrap())
}

/// Each function of `go tool pprof -top`, with its exclusive and inclusive seconds.
pub(super) fn pprof(options: &[&str], export: &Path) -> Option<Vec<Value>> {
    let mut command = Command::new("go");
    let table =
        output(command.args(["tool", "pprof", "-top", "-unit=us", "-nodefraction=0"]).args(options).arg(export))?;
    let function = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        let seconds = |word: &str| word.trim_end_matches("us").parse::<f64>().unwrap() / 1e6;
        serde_json::json!({ "name": words[5..].join(" "), "exclusive_s": seconds(words[0]), "inclusive_s": seconds(words[3]) })
    };
    Some(table.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(function).collect())
}

fn output(command: &mut Command) -> Option<String> {
    let Ok(output) = command.output() else {
        skip(&format!("{} is missing; scripts/test installs it", command.get_program().display()), false);
        return None;
    };
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Some(String::from_utf8(output.stdout).unwrap())
}
