//! Code that a process generates, as its perf map or jitdump file lists it.

mod jitdump;
mod names;
mod perf_map;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use whyslow_metrics::Frame;

const MOST_FUNCTIONS: usize = 100_000;
/// An entry with no end in sight after this many bytes is passed over, so that it does not hide all that follow.
const LONGEST_ENTRY: usize = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    PerfMap,
    Jitdump,
}

#[derive(Clone, Debug, Default)]
pub struct Generated {
    /// By their starts, with their ends. They are disjoint.
    functions: BTreeMap<u64, (u64, Arc<Frame>)>,
}

impl Generated {
    /// Takes in the next `bytes` of a file, from `offset`. Returns how far to move on: by whole entries, whose ends may
    /// be past these bytes.
    pub fn read(&mut self, listing: Listing, offset: u64, bytes: &[u8]) -> u64 {
        match listing {
            Listing::PerfMap => perf_map::read(self, bytes),
            Listing::Jitdump => jitdump::read(self, offset, bytes),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.functions.len() >= MOST_FUNCTIONS
    }

    pub fn at(&self, address: u64) -> Option<&Arc<Frame>> {
        let (_, (end, frame)) = self.functions.range(..=address).next_back()?;
        (address < *end).then_some(frame)
    }

    fn add(&mut self, start: u64, size: u64, name: &[u8]) {
        self.place(start..start.saturating_add(size), Arc::new(names::frame(&String::from_utf8_lossy(name))));
    }

    /// Addresses are used again, so a new function replaces all that it overlaps.
    fn place(&mut self, range: Range<u64>, frame: Arc<Frame>) {
        if range.is_empty() {
            return;
        }
        let last_before = |functions: &BTreeMap<u64, (u64, _)>| {
            functions.range(..range.end).next_back().filter(|(_, (end, _))| *end > range.start).map(|(start, _)| *start)
        };
        while let Some(start) = last_before(&self.functions) {
            self.functions.remove(&start);
        }
        if !self.is_full() {
            self.functions.insert(range.start, (range.end, frame));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(code: &Generated, addresses: [u64; 3]) -> [Option<&str>; 3] {
        addresses.map(|address| code.at(address).map(|frame| frame.function.name.as_str()))
    }

    #[test]
    fn a_map_is_read_by_whole_lines_and_later_ones_win() {
        let (mut code, text) = (Generated::default(), b"100 20 old\nnonsense\n0x0110 0x08 new one\r\n200 10 unfini");
        assert_eq!(code.read(Listing::PerfMap, 0, text), text.len() as u64 - 13);
        assert_eq!(names(&code, [0x100, 0x117, 0x200]), [None, Some("new one"), None]);
    }

    #[test]
    fn an_endless_line_is_passed_over() {
        let endless = [b"100 20 ".as_slice(), &[b'x'; 2 * LONGEST_ENTRY]].concat();
        assert_eq!(Generated::default().read(Listing::PerfMap, 0, &endless), endless.len() as u64);
    }

    #[test]
    fn a_dump_gives_loads_and_moves_and_survives_damage() {
        let record = |kind: u32, words: &[u64], rest: &[u8]| {
            let body: Vec<u8> = [0, 0].iter().chain(words).flat_map(|word| word.to_le_bytes()).collect();
            [&kind.to_le_bytes()[..], &((8 + body.len() + rest.len()) as u32).to_le_bytes(), &body, rest].concat()
        };
        let header = [0x4A69_5444u32, 1, 40, 0, 0, 0, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
        let (load, moved) = (record(0, &[0, 0x100, 4, 0], b"step\0code"), record(1, &[0, 0x100, 0x300, 4, 0], b""));
        let dump = [header, load, record(2, &[], b""), moved].concat();
        let mut code = Generated::default();
        assert_eq!(code.read(Listing::Jitdump, 0, &dump), dump.len() as u64);
        assert_eq!(names(&code, [0x100, 0x303, 0x304]), [None, Some("step"), None]);

        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut damaged = dump[..random.usize(1..=dump.len())].to_vec();
            *random.choice(&mut damaged).unwrap() = random.u8(..);
            code.read(random.choice([Listing::Jitdump, Listing::PerfMap]).unwrap(), 0, &damaged);
            assert!(code.functions.iter().zip(code.functions.keys().skip(1)).all(|((_, (end, _)), next)| end <= next));
        }
    }
}
