//! Notes the job's source files, so that a later reader can tell whether they have changed, and see the lines that
//! matter without them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use whyslow_analysis::{SourceFile, costly_files};
use whyslow_consultant::{Place, View};
use whyslow_store::{Run, RunInfo, SourceNote};

/// A file with less of the job's time than this is not read.
const LEAST_PART: f64 = 0.01;
const MOST_COSTLY_FILES: usize = 32;
/// Each reads one file, and may add one note.
const MOST_EXCERPTS: usize = 64;
const CONTEXT_LINES: u32 = 3;

#[derive(Default)]
pub(crate) struct Sources {
    notes: BTreeMap<String, SourceNote>,
    /// What has been tried, so that even a missing file is looked for only once.
    files: BTreeSet<String>,
    places: BTreeSet<(String, u32)>,
}

impl Sources {
    /// The run as it now stands, with notes on any source that is new in `view`.
    pub(crate) fn annotate(&mut self, info: &RunInfo, view: View) -> Run {
        for finding in &view.findings {
            let places = [&finding.focus].into_iter().chain(finding.cause.as_ref().map(|cause| &cause.place));
            places.chain(&finding.cycle).for_each(|place| self.keep_excerpt(place));
        }
        for (path, module) in costly_files(&view, LEAST_PART) {
            if self.files.len() < MOST_COSTLY_FILES
                && self.files.insert(path.to_owned())
                && !self.notes.contains_key(path)
            {
                self.read(path, Some(module));
            }
        }
        Run { info: RunInfo { sources: self.notes.clone(), ..info.clone() }, view }
    }

    fn keep_excerpt(&mut self, place: &Place) {
        let (Some(path), Some(line)) = (&place.file, place.line) else { return };
        if self.places.len() < MOST_EXCERPTS
            && self.places.insert((path.clone(), line))
            && let Some((file, note)) = self.read(path, place.module.as_deref())
        {
            let around = file.lines().skip(line.saturating_sub(CONTEXT_LINES + 1) as usize);
            note.excerpt.extend(around.take_while(|(number, _)| *number <= line.saturating_add(CONTEXT_LINES)));
        }
    }

    /// Notes the file if it is new. Gives nothing if it has changed since then.
    fn read(&mut self, path: &str, module: Option<&str>) -> Option<(SourceFile, &mut SourceNote)> {
        let file = SourceFile::read(Path::new(path)).ok()?;
        let fingerprint = file.fingerprint();
        let note = self.notes.entry(path.to_owned()).or_insert_with(|| {
            let built = module.and_then(|module| fs::metadata(module).and_then(|module| module.modified()).ok());
            let newer_than_module = built.is_some_and(|built| file.modified > built);
            SourceNote { fingerprint: fingerprint.clone(), newer_than_module, excerpt: BTreeSet::new() }
        });
        (note.fingerprint == fingerprint).then_some((file, note))
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn an_excerpt_is_of_the_file_as_it_was_first_met() {
        let folder = tempfile::tempdir().unwrap();
        let [path, module] = ["job.c", "job"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
        fs::File::create(&module).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        fs::write(&path, (1..=40).map(|number| format!("line {number}\n")).collect::<String>()).unwrap();
        let at = |line| Place { file: Some(path.clone()), line, module: Some(module.clone()), ..Place::default() };
        let mut sources = Sources::default();
        sources.keep_excerpt(&at(Some(2)));
        sources.keep_excerpt(&at(Some(39)));
        fs::write(&path, "edited\n".repeat(40)).unwrap();
        sources.keep_excerpt(&at(Some(20)));

        let note = &sources.annotate(&RunInfo::default(), View::default()).info.sources[&path];
        assert!(note.newer_than_module);
        assert_eq!(
            note.excerpt.iter().map(|(number, _)| *number).collect::<Vec<_>>(),
            [1, 2, 3, 4, 5, 36, 37, 38, 39, 40]
        );
        assert!(note.excerpt.contains(&(39, "line 39".into())));
    }
}
