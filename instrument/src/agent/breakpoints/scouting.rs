//! Finding which of a process's system call instructions a thread uses. They are found by their bytes, so it makes
//! no difference whether the code is stripped or static, or which C library it has.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{MOST_FILES, own_and_named_code};
use crate::agent::arch;
use crate::agent::job::Tracer;
use crate::agent::proc::Mapping;

const MOST_SCANNED_BYTES: u64 = 64 << 20;
const MOST_SITES_A_FILE: usize = 2048;
/// The libraries that make system calls themselves.
const SYSTEM_LIBRARIES: &[&str] = &["libc.", "libc-", "ld-musl", "libpthread", "libgomp", "liburing", "libaio"];
/// How near to a system call a sample must be to suggest it, in bytes.
const HINT_REACH: u64 = 48;

/// An instruction that looks like a system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Site {
    pub address: u64,
    pub apparent_number: Option<i64>,
    /// Its file's inode and its offset there, which are the same in every process.
    origin: (u64, u64),
}

impl Site {
    pub(super) fn exit(self) -> u64 {
        self.address + arch::SYSTEM_CALL.len() as u64
    }
}

/// What all threads have learnt of the files that they run.
#[derive(Default)]
pub(super) struct Atlas {
    /// By inode and offset of the mapping. Addresses count from its start.
    files: FxHashMap<(u64, u64), Arc<[Site]>>,
    used: FxHashSet<(u64, u64)>,
}

impl Atlas {
    pub(super) fn note_use(&mut self, site: Site) {
        self.used.insert(site.origin);
    }

    fn sites(&mut self, tracer: &mut Tracer, tid: u32, mapping: &Mapping) -> Arc<[Site]> {
        if self.files.len() == MOST_FILES {
            *self = Self::default();
        }
        let scan = || {
            let file = Tracer::file(tid, mapping)?;
            let in_file = file.metadata().ok()?.len().saturating_sub(mapping.offset);
            let mut code =
                vec![0; (mapping.range.end - mapping.range.start).min(in_file).min(MOST_SCANNED_BYTES) as usize];
            file.read_exact_at(&mut code, mapping.offset).ok()?;
            Some(find_sites(&code, (mapping.inode, mapping.offset)))
        };
        let sites = self.files.entry((mapping.inode, mapping.offset));
        sites.or_insert_with(|| tracer.read_first(scan).unwrap_or_default().into()).clone()
    }
}

fn find_sites(code: &[u8], (inode, offset): (u64, u64)) -> Vec<Site> {
    let site = |at: usize| Site {
        address: at as u64,
        apparent_number: arch::apparent_number(&code[..at]),
        origin: (inode, offset + at as u64),
    };
    memchr::memmem::find_iter(code, &arch::SYSTEM_CALL).take(MOST_SITES_A_FILE).map(site).collect()
}

/// The sites at which a thread has yet to be found, in the order in which to try them.
#[derive(Default)]
pub(super) struct Scouting {
    likely: Vec<Site>,
    unlikely: Vec<Site>,
    /// How many of each have been tried.
    tried: (usize, usize),
}

impl Scouting {
    pub(super) fn new(atlas: &mut Atlas, tracer: &mut Tracer, tid: u32) -> Self {
        let mappings = own_and_named_code(tid, SYSTEM_LIBRARIES);
        let is_static = mappings.iter().all(|(_, is_library)| !is_library);
        let mut ranked = Vec::new();
        for (mapping, is_library) in &mappings {
            // In other code, most of what looks like a system call is part of another instruction.
            let is_credible = is_static || *is_library;
            for site in &*atlas.sites(tracer, tid, mapping) {
                let usual = arch::USUAL_CALLS.iter().position(|&number| Some(number) == site.apparent_number);
                let rank = match usual {
                    _ if atlas.used.contains(&site.origin) => Ok(0),
                    Some(position) if is_credible => Ok(1 + position),
                    _ => Err((!is_credible, site.apparent_number.is_some())),
                };
                ranked.push((rank, Site { address: mapping.range.start + site.address, ..*site }));
            }
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        let mut likely: Vec<_> = ranked.iter().map(|(_, site)| *site).collect();
        let unlikely = likely.split_off(ranked.partition_point(|(rank, _)| rank.is_ok()));
        Self { likely, unlikely, tried: (0, 0) }
    }

    /// The site beside code that was sampled.
    pub(super) fn near(&self, address: u64) -> Option<Site> {
        let distance = |site: &Site| site.exit().abs_diff(address);
        self.likely
            .iter()
            .chain(&self.unlikely)
            .copied()
            .min_by_key(distance)
            .filter(|site| distance(site) <= HINT_REACH)
    }

    /// Every likely site once, and from then on two unlikely ones for each.
    pub(super) fn next(&mut self) -> Option<Site> {
        let (likely, unlikely) = &mut self.tried;
        let is_likely_due = 2 * *likely <= 2 * self.likely.len() + *unlikely || self.unlikely.is_empty();
        let (sites, tried) =
            if is_likely_due && !self.likely.is_empty() { (&self.likely, likely) } else { (&self.unlikely, unlikely) };
        *tried += 1;
        sites.get((*tried - 1).checked_rem(sites.len())?).copied()
    }

    pub(super) fn has_tried_the_likely(&self) -> bool {
        self.tried.0 >= self.likely.len()
    }

    pub(super) fn remove(&mut self, found: Site) {
        if let Some(position) = self.likely.iter().position(|site| *site == found) {
            self.likely.remove(position);
            self.tried.0 -= usize::from(position < self.tried.0);
        }
        self.unlikely.retain(|site| *site != found);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sites_are_found_with_their_numbers_and_each_gets_its_turn() {
        let code = [&[0x0f, 0x05][..], &[0xb8, 11, 0, 0, 0, 0x0f, 0x05], &[0x31, 0xc0, 0x0f, 0x05, 0x0f]].concat();
        let sites = find_sites(&code, (1, 0));
        let found: Vec<_> = sites.iter().map(|site| (site.address, site.apparent_number)).collect();
        assert_eq!(found, [(0, None), (7, Some(11)), (11, Some(0))]);

        let mut scouting = Scouting { likely: sites[1..].into(), unlikely: sites[..1].into(), tried: (0, 0) };
        let turns: Vec<_> = (0..9).filter_map(|_| scouting.next()).collect();
        assert!(turns[..2] == sites[1..] && sites.iter().all(|site| turns[2..].contains(site)));
        sites.iter().for_each(|site| scouting.remove(*site));
        assert_eq!(scouting.next(), None);
    }
}
