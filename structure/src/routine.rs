//! The list of a module's functions.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashSet;
use whyslow_symbols::Extent;

use crate::Program;

/// A function that has code of its own in a module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routine {
    /// As findings name it: demangled, or `module+0xSTART` in stripped code. Clones and overloads share one.
    pub name: String,
    /// As the linker has them, with aliases. Empty in stripped code.
    pub symbols: Vec<String>,
    /// Without cold parts. Empty if nothing says where it ends.
    pub range: Range<u64>,
    pub is_exported: bool,
    /// The code is a resolver, which runs once and chooses the variant that callers get.
    pub is_ifunc: bool,
}

pub(crate) fn list(program: &Program) -> Vec<Routine> {
    let module = program.module();
    let code = module.code_ranges();
    let unwound = module.unwound_starts().map(|start| Extent { range: start..start, is_ifunc: false });
    let mut starts = BTreeMap::<u64, bool>::new();
    for Extent { range, is_ifunc } in program.symbols().extents().chain(unwound) {
        if code.iter().any(|code| code.contains(&range.start)) && !module.is_stub(range.start) {
            *starts.entry(range.start).or_default() |= is_ifunc;
        }
    }
    let exported: FxHashSet<_> = module.exported_addresses().collect();
    let routine = |(start, is_ifunc)| {
        let (range, symbols) = (program.part_at(start).unwrap_or(start..start), program.symbols().names_at(start));
        // A label inside a function is not another one.
        let is_function = range.start == start && !program.is_cold_given(&range, &symbols);
        let name = is_function.then(|| program.name(&symbols, start))?;
        Some(Routine { name, symbols, range, is_exported: exported.contains(&start), is_ifunc })
    };
    starts.into_iter().filter_map(routine).collect()
}
