//! The loaded [`Names`] of the modules in use, within a cap, and what went wrong with them.

use rustc_hash::{FxHashMap, FxHashSet};
use whyslow_metrics::Limit;

use super::names::Names;
use crate::error::Error;
use crate::{Module, first_reading};

const MOST_BYTES: usize = 28 << 20;
/// Each keeps its file open.
const MOST_MODULES: usize = 96;
const MOST_PROBLEMS: usize = 16;
const MOST_REMEMBERED: usize = 16_384;

struct Loaded {
    names: Names,
    last_used: u64,
}

#[derive(Default)]
pub(super) struct Library {
    loaded: FxHashMap<u64, Loaded>,
    ever_loaded: FxHashSet<u64>,
    clock: u64,
    reported: FxHashSet<String>,
    pub(super) problems: Vec<Limit>,
}

impl Library {
    pub(super) fn names(&mut self, module: &Module) -> &mut Names {
        self.clock += 1;
        // Tables also grow as they are used.
        if self.clock.is_multiple_of(64) || !self.loaded.contains_key(&module.id) {
            self.make_room(module);
        }
        let loaded = self.loaded.entry(module.id).or_insert_with(|| {
            let is_first = self.ever_loaded.len() < MOST_REMEMBERED && self.ever_loaded.insert(module.id);
            let names = if is_first { first_reading::timed(|| Names::load(module)) } else { Names::load(module) };
            Loaded { names, last_used: 0 }
        });
        loaded.last_used = self.clock;
        &mut loaded.names
    }

    fn make_room(&mut self, wanted: &Module) {
        let mut held: usize = self.loaded.values().map(|loaded| loaded.names.resident_size()).sum();
        while held > MOST_BYTES || self.loaded.len() >= MOST_MODULES {
            let others = self.loaded.iter().filter(|(id, _)| **id != wanted.id);
            let Some((&oldest, _)) = others.min_by_key(|(_, loaded)| loaded.last_used) else { return };
            held -= self.loaded.remove(&oldest).map_or(0, |loaded| loaded.names.resident_size());
        }
    }

    pub(super) fn note_problem(&mut self, module: &Module) {
        let Some(error) = module.problem() else { return };
        if self.reported.len() < MOST_PROBLEMS && self.reported.insert(module.path().to_owned()) {
            self.problems.push(limit(module.path(), error));
        }
    }
}

fn limit(path: &str, error: &Error) -> Limit {
    let remedy = match error {
        Error::Changed => " Delete or rename a file in use before writing its replacement.",
        Error::Damaged(_) => " Rebuild or reinstall it.",
        Error::TooLarge(what) if what.starts_with("compressed") => " `objcopy --decompress-debug-sections` lifts this.",
        _ => "",
    };
    let sentence = format!("Some names, lines or callers in {path} are missing, because {error}.{remedy}");
    Limit { topic: format!("symbols of {path}"), sentence }
}
