//! Builds the test programs.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use tempfile::TempDir;
use whyslow_structure::{Flow, Program, Routine};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");

/// `shapes.c` in each way. Local labels are kept, to say where the compiler meant jumps to land.
pub(crate) static SHAPES: LazyLock<Vec<Built>> = LazyLock::new(|| {
    let gcc = ["-O0", "-O1", "-O2", "-Os", "-O3 -fcf-protection", "-O2 -fno-pie -no-pie", "-O0 -fno-pie -no-pie"];
    let clang = ["-O0", "-O2", "-Os -fuse-ld=lld", "-O2 -fno-pie -no-pie"];
    let commands =
        gcc.map(|flags| format!("gcc {flags}")).into_iter().chain(clang.map(|flags| format!("clang {flags}")));
    commands
        .map(|command| Built::new(&format!("{command} -g -save-temps=obj -Wa,-L -Wl,--discard-none"), "shapes.c"))
        .collect()
});

pub(crate) struct Built {
    pub(crate) command: String,
    pub(crate) program: Program,
    pub(crate) stripped: Program,
    /// The folder's files, since a static would never remove it.
    pub(crate) files: HashMap<String, Vec<u8>>,
    source: PathBuf,
}

impl Built {
    pub(crate) fn new(command: &str, source: &str) -> Self {
        let (folder, source) = (TempDir::new().unwrap(), PathBuf::from(PROGRAMS).join(source));
        let script = format!(r#"{command} "$0" -o app && strip app -o bare && nm app > labels"#);
        let output = Command::new("sh").args(["-c", &script]).arg(&source).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
        let [program, stripped] = ["app", "bare"].map(|name| Program::open(folder.path().join(name)).unwrap());
        let files = fs::read_dir(&folder).unwrap().map(Result::unwrap);
        let files = files.map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()));
        Self { command: command.to_owned(), program, stripped, files: files.collect(), source }
    }

    pub(crate) fn function(&self, name: &str) -> &Routine {
        let [function] = self.program.matching(name)[..] else { panic!("{}: no one {name}", self.command) };
        function
    }

    pub(crate) fn flow(&self, name: &str) -> Arc<Flow> {
        self.program.flow(self.function(name)).unwrap()
    }

    pub(crate) fn callees(&self, name: &str) -> Vec<String> {
        self.flow(name).callees().into_iter().filter_map(|callee| self.program.name_of(callee)).collect()
    }

    /// The line that ends in this comment.
    pub(crate) fn line(&self, comment: &str) -> u32 {
        let source = fs::read_to_string(&self.source).unwrap();
        1 + source.lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap() as u32
    }

    /// The addresses of the labels of code that the assembly's jump tables hold.
    pub(crate) fn table_targets(&self) -> Vec<u64> {
        let text = |ending: &str| {
            str::from_utf8(self.files.iter().find(|(name, _)| name.ends_with(ending)).unwrap().1).unwrap()
        };
        let labels = text("labels").lines().filter_map(|line| line.split_once(" t "));
        let labels: HashMap<_, _> =
            labels.map(|(address, name)| (name, u64::from_str_radix(address, 16).unwrap())).collect();
        let (mut in_data, mut targets) = (false, Vec::new());
        for line in text(".s").lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [".section", name, ..] => in_data = name.starts_with(".rodata") || name.starts_with(".data"),
                [".long" | ".quad", value, ..] if in_data => {
                    targets.extend(labels.get(value.split('-').next().unwrap()))
                }
                _ => {}
            }
        }
        targets
    }
}
