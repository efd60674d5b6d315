//! Restartable sequences: code that the kernel knows by its address, and abandons if its thread is preempted there.

use std::ops::Range;

use crate::Program;

/// The second is the name that the first libraries used.
const SECTIONS: [&str; 2] = ["__rseq_cs", "__rseq_table"];
/// The size of a `struct rseq_cs`, and its alignment.
const DESCRIPTOR_BYTES: usize = 32;
/// The kernel kills a process unless it finds these before the abort handler.
const SIGNATURE_BYTES: u64 = 4;

/// The bytes that must stay as they are. If the descriptors cannot be read, that is all of them.
pub(crate) fn pinned_code(program: &Program) -> Vec<Range<u64>> {
    let mut pinned = Vec::new();
    for section in SECTIONS.iter().filter_map(|name| program.module().section_range(name)) {
        let Ok(bytes) = program.code(section.clone()) else {
            pinned.extend((!section.is_empty()).then_some(0..u64::MAX));
            continue;
        };
        for (index, descriptor) in bytes.as_chunks::<DESCRIPTOR_BYTES>().0.iter().enumerate() {
            let place = |word: usize| section.start.wrapping_add((index * DESCRIPTOR_BYTES + word * 8) as u64);
            let stored = |word: usize| u64::from_le_bytes(descriptor.as_chunks().0[word]);
            let [start, abort] = [1, 3].map(|word| program.pointer_at(place(word), stored(word)));
            // The instruction before arms the sequence, and a preemption between the two would disarm it.
            pinned.push(start.saturating_sub(1)..start.saturating_add(stored(2)));
            pinned.push(abort.saturating_sub(SIGNATURE_BYTES)..abort);
        }
    }
    pinned
}
