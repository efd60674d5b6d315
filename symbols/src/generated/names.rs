//! The names that V8 and HotSpot give their code. Each tier of one function gets the same.

use std::sync::Arc;

use whyslow_metrics::{Frame, Function, GENERATED_CODE};

const LONGEST_NAME: usize = 512;
const V8_KINDS: [&str; 6] = ["JS", "LazyCompile", "Function", "InterpretedFunction", "Script", "Eval"];
const V8_TIERS: [char; 5] = ['*', '~', '^', '+', '\''];
/// The engines' stubs and their standard libraries.
#[rustfmt::skip]
const RUNTIME: &[&str] = &[
    "Builtin:", "BytecodeHandler:", "Stub:", "Handler:", "RegExp", "Interpreter", "StubRoutines", "I2C/C2I", "vtable ",
    "itable ", "java.", "javax.", "jdk.", "sun.",
];

pub(super) fn frame(listed: &str) -> Frame {
    let listed = &listed[..listed.floor_char_boundary(LONGEST_NAME)];
    let (name, file, line) = of_v8(listed).unwrap_or_else(|| (of_java(listed).unwrap_or(listed).into(), None, None));
    let runtime = file.map_or(RUNTIME.iter().any(|start| name.starts_with(start)), |file| file.starts_with("node:"));
    Frame {
        function: Arc::new(Function { name, module: GENERATED_CODE.into(), runtime }),
        file: file.map(Arc::from),
        line,
    }
}

/// From `JS:*name /path/file.js:LINE:COLUMN`. The line is the function's first.
fn of_v8(listed: &str) -> Option<(String, Option<&str>, Option<u32>)> {
    let (_, rest) = listed.split_once(':').filter(|(kind, _)| V8_KINDS.contains(kind))?;
    let rest = rest.trim_start_matches(V8_TIERS);
    // Names have spaces too, as in `get size`.
    let gap = [" /", " file://", " node:"].iter().find_map(|start| rest.find(start)).or(rest.rfind(' '))?;
    let (name, (place, _column)) = (&rest[..gap], rest[gap + 1..].rsplit_once(':')?);
    let (file, line) = place.trim_start_matches("file://").rsplit_once(':')?;
    let anonymous = || format!("<anonymous at {}:{line}>", file.rsplit('/').next().unwrap_or(file));
    Some((if name.is_empty() { anonymous() } else { name.into() }, Some(file), line.parse().ok()))
}

/// From `long pkg.Class.method(int, long)`.
fn of_java(listed: &str) -> Option<&str> {
    let (head, _) = listed.strip_suffix(')')?.split_once('(')?;
    head.rsplit(' ').next().filter(|name| name.contains('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_tiers_and_types() {
        for (listed, name, file, runtime) in [
            ("JS:*crunch /my dir/job.js:3:16", "crunch", Some("/my dir/job.js"), false),
            ("LazyCompile:~get size file:///a.mjs:3:1", "get size", Some("/a.mjs"), false),
            ("JS:^ /a/job.js:3:1", "<anonymous at job.js:3>", Some("/a/job.js"), false),
            ("JS:~read node:fs:3:1", "read", Some("node:fs"), true),
            ("long app.Job.crunch(int, long)", "app.Job.crunch", None, false),
            ("int java.lang.String.hashCode()", "java.lang.String.hashCode", None, true),
            ("StubRoutines (2)", "StubRoutines (2)", None, true),
        ] {
            let Frame { function, file: found, line } = frame(listed);
            assert_eq!((function.name.as_str(), found.as_deref(), function.runtime), (name, file, runtime));
            assert_eq!(line, file.and(Some(3)));
        }
    }
}
