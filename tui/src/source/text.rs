//! The text to show for a source file, and how far to trust it.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use whyslow_analysis::{Freshness, SourceFile};

use crate::pane::Scene;

pub(super) struct Text {
    /// Where it was found, or else where it was looked for.
    pub(super) path: String,
    pub(super) lines: BTreeMap<u32, String>,
    pub(super) warning: Option<String>,
    /// The file has changed, and the run holds some of its old lines.
    pub(super) has_old_lines: bool,
}

impl Text {
    pub(super) fn load(path: &str, wants_old_lines: bool, scene: &Scene) -> Self {
        let note = scene.run.info.sources.get(path);
        let excerpt: BTreeMap<u32, String> = note.iter().flat_map(|note| note.excerpt.clone()).collect();
        let (file, freshness) = match SourceFile::find(path, scene.source_dirs, &scene.run.info) {
            Ok(found) => found,
            Err(error) => {
                let trouble = match error.kind() {
                    ErrorKind::NotFound if scene.source_dirs.is_empty() => "Not found; try --source-dir DIR.".into(),
                    ErrorKind::NotFound => "Not found, even under --source-dir.".into(),
                    _ => format!("Not read: {error}."),
                };
                let instead =
                    if excerpt.is_empty() { "Only its costs are shown." } else { "These lines were saved in the run." };
                let warning = Some(format!("{trouble} {instead}"));
                return Self { path: path.to_owned(), lines: excerpt, warning, has_old_lines: false };
            }
        };
        let has_old_lines = freshness == Freshness::Changed && !excerpt.is_empty();
        let is_old = has_old_lines && wants_old_lines;
        let warning = match freshness {
            Freshness::Trusted if file.path == Path::new(path) || note.is_some() => None,
            Freshness::Trusted => Some("Found by its name alone, so it may not be the file that was built."),
            Freshness::Changed if is_old => Some("These lines were saved in the run; e shows the changed file."),
            Freshness::Changed if has_old_lines => {
                Some("Changed since the run, so costs may be on the wrong lines; e shows old lines.")
            }
            Freshness::Changed => Some("Changed since the run, so costs may be on the wrong lines."),
            Freshness::NewerThanModule => {
                Some("Written after the program was built, so costs may be on the wrong lines.")
            }
            Freshness::NewerThanRun => Some("Written after the run began, so costs may be on the wrong lines."),
        };
        let lines = if is_old { excerpt } else { file.lines().collect() };
        Self { path: file.path.to_string_lossy().into_owned(), lines, warning: warning.map(Into::into), has_old_lines }
    }
}
