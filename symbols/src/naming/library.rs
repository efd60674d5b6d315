//! The loaded [`Names`] of the modules in use, within a cap, and what went wrong with them.

use rustc_hash::{FxHashMap, FxHashSet};
use whyslow_metrics::Limit;

use super::names::Names;
use crate::error::Error;
use crate::{Module, first_reading};

const MOST_BYTES: usize = 28 << 20;
/// Each keeps its file open.
const MOST_MODULES: usize = 96;
/// A large module that is pushed out this often goes without its debug information, which it would keep rereading.
const MOST_EVICTIONS: u32 = 4;
const LARGE_MODULE_BYTES: usize = 4 << 20;
const MOST_PROBLEMS: usize = 16;
const MOST_REMEMBERED: usize = 16_384;

struct Loaded {
    names: Names,
    last_used: u64,
}

#[derive(Default)]
pub(super) struct Library {
    loaded: FxHashMap<u64, Loaded>,
    /// For each module ever loaded, how often it was pushed out while large.
    evictions: FxHashMap<u64, u32>,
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
            let names = match self.evictions.get(&module.id) {
                Some(&evictions) => Names::load(module, evictions < MOST_EVICTIONS),
                None => first_reading::timed(|| Names::load(module, true)),
            };
            if self.evictions.len() < MOST_REMEMBERED {
                self.evictions.entry(module.id).or_default();
            }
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
            let freed = self.loaded.remove(&oldest).map_or(0, |loaded| loaded.names.resident_size());
            self.evictions.entry(oldest).and_modify(|evictions| *evictions += u32::from(freed > LARGE_MODULE_BYTES));
            held -= freed;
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
