//! Finds a module's separate debug file where GDB would, and accepts it only if it belongs to that very build.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::libc::O_NONBLOCK;
use scroll::Pread;

use crate::Module;
use crate::elf::{Elf, Source, until_nul};

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

pub(crate) fn find(module: &Module) -> Option<Elf> {
    module.build_id().and_then(|id| by_build_id(module, id)).or_else(|| by_link(module))
}

/// The file into which `dwz` moved what several debug files share.
pub(crate) fn find_supplement(module: &Module, debug_file: &Elf) -> Option<Elf> {
    let link = debug_file.contents_of(".gnu_debugaltlink").ok()??.read_all().ok()?;
    let name = until_nul(&link);
    let id = link.get(name.len() + 1..)?;
    let path = directory(module).join(&*String::from_utf8_lossy(name));
    by_build_id(module, id).or_else(|| open(module, &path).find(|file| file.build_id().as_deref() == Some(id)))
}

fn by_build_id(module: &Module, id: &[u8]) -> Option<Elf> {
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (folder, name) = hex.split_at_checked(2)?;
    let path = PathBuf::from(format!("{DEBUG_DIRECTORY}/.build-id/{folder}/{name}.debug"));
    open(module, &path).find(|file| file.build_id().as_deref() == Some(id))
}

fn by_link(module: &Module) -> Option<Elf> {
    let link = module.elf.contents_of(".gnu_debuglink").ok()??.read_all().ok()?;
    let name = until_nul(&link);
    let expected: u32 = link.pread_with((name.len() + 1).next_multiple_of(4), scroll::LE).ok()?;
    let name = String::from_utf8_lossy(name);
    let beside = directory(module);
    let belongs = |file: &Elf| {
        // Build ids, where both have one, spare reading the whole file.
        let same_build = module.build_id().zip(file.build_id()).map(|(ours, theirs)| ours == theirs);
        file.source.version() != module.elf.source.version()
            && same_build.unwrap_or_else(|| checksum(&file.source) == Some(expected))
    };
    [beside.to_owned(), beside.join(".debug"), under(Path::new(DEBUG_DIRECTORY), beside)]
        .iter()
        .find_map(|folder| open(module, &folder.join(&*name)).find(belongs))
}

fn directory(module: &Module) -> &Path {
    Path::new(module.path()).parent().unwrap_or(Path::new("/"))
}

fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

/// The file as the job sees it, then as we do: the job's root goes when its process does.
fn open(module: &Module, path: &Path) -> impl Iterator<Item = Elf> + use<> {
    [under(&module.root, path), path.to_owned()].into_iter().filter(|path| path.is_file()).filter_map(|path| {
        let file = File::options().read(true).custom_flags(O_NONBLOCK).open(path).ok()?;
        Elf::parse(Source::file(file).ok()?).ok()
    })
}

fn checksum(source: &Source) -> Option<u32> {
    let mut crc = crc32fast::Hasher::new();
    for chunk in source.chunks(1 << 16) {
        crc.update(&chunk.ok()?);
    }
    Some(crc.finalize())
}
