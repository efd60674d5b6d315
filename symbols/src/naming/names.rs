//! The names in one module, from its symbol tables and its debug information.

use std::cell::OnceCell;

use goblin::elf::program_header::PT_INTERP;
use whyslow_metrics::{Frame, Function};

use super::demangle::{FORTRAN_PROGRAM, demangle};
use super::dwarf::{DebugInfo, SourceFrame};
use super::{Position, runtime};
use crate::elf::{self, Elf, Kind, SymbolTable};
use crate::{Error, Module, debug_file, first_reading};

pub(super) struct Names {
    links_fortran: bool,
    /// Where the C library's code starts in a static program. Linkers keep the order of their command line, on
    /// which it comes last, and its first member to be pulled in is the one that `_start` calls.
    libc_start: Option<u64>,
    functions: Vec<SymbolTable>,
    data: OnceCell<Vec<SymbolTable>>,
    debug_info: Option<DebugInfo>,
}

impl Names {
    pub(super) fn load(module: &Module, has_room_for_lines: bool) -> Self {
        let needed = module.check(elf::needed_libraries(&module.elf)).unwrap_or_default();
        let functions = symbol_tables(module, Kind::Code);
        let is_static = needed.is_empty() && module.elf.segments(PT_INTERP).next().is_none();
        let libc_start =
            functions.first().filter(|_| is_static).and_then(|table| module.check(table.find("__libc_start_main"))?);
        Self {
            links_fortran: links_fortran(&needed),
            libc_start,
            functions,
            data: OnceCell::new(),
            // Time in a runtime is charged to the user's call, so its lines would be read for nothing.
            debug_info: if module.is_runtime { None } else { debug_info(module, has_room_for_lines) },
        }
    }

    pub(super) fn has_lines(&self) -> bool {
        self.debug_info.is_some()
    }

    /// The real function at `address`, then those inlined into it.
    pub(super) fn positions(&mut self, module: &Module, address: u64) -> Vec<Position> {
        let source = self.debug_info.as_mut().and_then(|info| module.check(info.source_at(address))?);
        let in_fortran = source.as_ref().map_or(self.links_fortran, |source| source.is_fortran);
        let mut source_frames = source.unwrap_or_default().frames.into_iter();
        let mut real = source_frames.next().unwrap_or_default();

        let symbols = self.function_start(module, address).map(|start| names_at(module, &self.functions, start));
        let symbols = symbols.unwrap_or_default();
        let declared = real.function.name.take();
        let name = match symbols.first().map(|symbol| demangle(symbol, in_fortran)) {
            Some(name) if name == FORTRAN_PROGRAM => declared.unwrap_or(name),
            Some(name) => name,
            None => declared.unwrap_or_else(|| unnamed(module, address)),
        };
        let is_linked_runtime = real.function.file.is_none()
            && (is_entry_point(module, address)
                || self.is_static_libc(address, &symbols)
                || self.is_inside_static_runtime(module, address));
        let mut frames = vec![frame(module, name, real, module.is_runtime || is_linked_runtime)];
        let inlined = source_frames.map_while(|inlined| inlined_frame(module, inlined));
        let is_plumbing = |function: &Function| function.runtime && runtime::is_plumbing(&function.name);
        frames.extend(inlined.filter(|inlined| !is_plumbing(&inlined.frame.function)));
        frames
    }

    /// Without lines, a function's start stands for all its addresses.
    pub(super) fn representative(&self, module: &Module, address: u64) -> u64 {
        self.debug_info.is_none().then(|| self.function_start(module, address)).flatten().unwrap_or(address)
    }

    fn function_start(&self, module: &Module, address: u64) -> Option<u64> {
        // Assembly may give a symbol no size.
        start_covering(&self.functions, address).or_else(|| Some(module.function_at(address)?.start))
    }

    fn is_static_libc(&self, address: u64, names: &[String]) -> bool {
        let Some(libc_start) = self.libc_start else { return false };
        let is_mangled = names.iter().any(|name| name.starts_with('_') && !runtime::is_reserved(name));
        (address >= libc_start && !is_mangled && names != ["main"])
            || names.iter().any(|name| runtime::is_reserved(name))
    }

    /// A statically linked library's private functions can be called anything, but lie among its public ones.
    fn is_inside_static_runtime(&self, module: &Module, address: u64) -> bool {
        let neighbours = self.functions.first().and_then(|table| module.check(table.global_neighbours(address)));
        neighbours.flatten().is_some_and(|names| names.iter().all(|name| runtime::has_runtime_prefix(name)))
    }

    pub(super) fn data_symbol(&self, module: &Module, address: u64) -> Option<String> {
        let tables = self.data.get_or_init(|| first_reading::timed(|| symbol_tables(module, Kind::Data)));
        let start = start_covering(tables, address)?;
        let name = demangle(names_at(module, tables, start).first()?, self.links_fortran);
        Some(match address - start {
            0 => name,
            offset => format!("{name}+{offset:#x}"),
        })
    }

    pub(super) fn resident_size(&self) -> usize {
        let tables = self.functions.iter().chain(self.data.get().into_iter().flatten());
        tables.map(SymbolTable::resident_size).sum::<usize>()
            + self.debug_info.as_ref().map_or(0, DebugInfo::resident_size)
    }
}

fn start_covering(tables: &[SymbolTable], address: u64) -> Option<u64> {
    tables.iter().find_map(|table| table.covering(address)).map(|symbol| symbol.start)
}

pub(crate) fn links_fortran(needed: &[String]) -> bool {
    needed.iter().any(|library| library.starts_with("libgfortran"))
}

fn names_at(module: &Module, tables: &[SymbolTable], start: u64) -> Vec<String> {
    tables.iter().filter_map(|table| module.check(table.names_at(start))).flatten().collect()
}

/// `None` leaves the call, and whatever is inlined into it, to its caller.
fn inlined_frame(module: &Module, mut source: SourceFrame) -> Option<Position> {
    if source.function.file.is_none() {
        // Debug information of lines only has no declarations, and code without a line has any file at all.
        source.function.file = Some(source.line.and(source.file.clone())?);
    }
    Some(frame(module, source.function.name.take()?, source, false))
}

fn frame(module: &Module, name: String, source: SourceFrame, known_runtime: bool) -> Position {
    let SourceFrame { function, mut file, mut line } = source;
    let runtime = known_runtime || runtime::is_runtime_function(&name, function.file.as_deref());
    // Optimisers lose track of some inlined code. A line of a system header would mislead.
    if !runtime && file.as_deref().is_some_and(runtime::is_runtime_source) {
        (file, line) = (function.file, None);
    }
    let frame = Frame { function: Function { name, module: module.path().to_owned(), runtime }.into(), file, line };
    Position { frame, declared_at: function.line }
}

/// Code that no table bounds is named after the end of the function before it, so that it stays one thing.
fn unnamed(module: &Module, address: u64) -> String {
    let gap_start = || {
        let previous = module.unwind_tables().filter_map(|tables| tables.start_before(address)).max()?;
        Some(module.function_at(previous)?.end)
    };
    let start = module.function_at(address).map(|function| function.start).or_else(gap_start);
    let start = start.or_else(|| Some(module.elf.segment_at(address)?.p_vaddr)).unwrap_or(address);
    format!("{}+{start:#x}", module.file_name())
}

/// The best table alone if it is complete, else MiniDebugInfo and the dynamic symbols that it leaves out.
pub(crate) fn symbol_tables(module: &Module, kind: Kind) -> Vec<SymbolTable> {
    let load = |elf: &Elf| module.check(SymbolTable::load(elf, kind)).flatten();
    let mut files = std::iter::once(&module.elf).chain(std::iter::once_with(|| module.debug_file()).flatten());
    if let Some(table) = files.find(|elf| SymbolTable::is_complete_in(elf)).and_then(load) {
        return vec![table];
    }
    let packed = module.check(module.elf.contents_of(".gnu_debugdata")).flatten();
    let mini = packed.and_then(|packed| module.check(elf::unpack_xz(packed).and_then(Elf::parse)));
    std::iter::once(&module.elf).chain(&mini).filter_map(load).collect()
}

fn debug_info(module: &Module, has_room: bool) -> Option<DebugInfo> {
    let elf = if DebugInfo::is_in(&module.elf) {
        &module.elf
    } else {
        module.debug_file().filter(|elf| DebugInfo::is_in(elf))?
    };
    if !has_room {
        return module.check(Err(Error::TooLarge("debug information")));
    }
    module.check(DebugInfo::load(elf, debug_file::find_supplement(module, elf).as_ref()))
}

/// Recognises `_start` in a stripped program.
fn is_entry_point(module: &Module, address: u64) -> bool {
    let is_program = module.elf.segments(PT_INTERP).next().is_some();
    is_program && module.function_at(address).is_some_and(|function| function.start == module.elf.entry)
}
