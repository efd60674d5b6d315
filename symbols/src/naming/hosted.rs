//! Native code that runs on behalf of interpreted or generated code. It is runtime unless it is the user's own.

use std::path::Path;

use crate::{Evaluator, Location, Module};

const PACKAGE_FOLDERS: [&str; 3] = ["/site-packages/", "/dist-packages/", "/lib-dynload/"];
const SYSTEM_FOLDERS: [&str; 5] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib"];
const ENGINES: [&str; 5] = ["node", "libnode.", "libjvm.", "libjava.", "libcoreclr."];

pub(super) fn is_installed(module: &Module, evaluator: Option<&Evaluator>) -> bool {
    let path = Path::new(module.path());
    // Conda keeps its libraries beside the interpreter.
    let beside = evaluator.and_then(|it| Some(Path::new(it.module.path()).parent()?.parent()?.join("lib")));
    evaluator.is_some_and(|evaluator| *evaluator.module == *module)
        || PACKAGE_FOLDERS.iter().any(|folder| module.path().contains(folder))
        || SYSTEM_FOLDERS.iter().map(Path::new).chain(beside.as_deref()).any(|folder| path.starts_with(folder))
        || ENGINES.iter().any(|name| module.file_name().starts_with(name))
}

/// How many of the outermost `locations` only lead from the bytecode to what it called, and so are no clue.
pub(super) fn plumbing<'a>(locations: impl Iterator<Item = Option<&'a Location>> + Clone, of: &Evaluator) -> usize {
    let is_foreign = |location: Option<&Location>| location.is_none_or(|location| location.module != of.module);
    let evaluating = || locations.clone().take(1).flatten().filter(|location| of.holds(location)).count();
    locations.clone().position(is_foreign).unwrap_or_else(evaluating)
}
