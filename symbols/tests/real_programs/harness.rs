//! Builds the programs in `tests/programs`, runs them and takes their stacks.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::ptrace;
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, Uid};
use tempfile::TempDir;
use whyslow_metrics::Stack;
use whyslow_symbols::{AddressSpace, Module, Namer, Registers, Trace, Unwinder};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");
const NOBODY: u32 = 65534;

pub(crate) struct Program(TempDir);

impl Program {
    /// `recipe` is a shell line that makes `app` from the sources in `$SRC`.
    pub(crate) fn build(recipe: &str) -> Self {
        let program = Self(TempDir::new().unwrap());
        fs::set_permissions(program.0.path(), fs::Permissions::from_mode(0o755)).unwrap();
        program.shell(recipe);
        program
    }

    pub(crate) fn shell(&self, line: &str) -> String {
        let output = Command::new("sh").args(["-c", line]).env("SRC", PROGRAMS).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Returns once the program has announced that it is in the state to be examined.
    pub(crate) fn start(&self, argument: &str) -> Process {
        let mut command = Command::new(self.path("app"));
        command.arg(argument).stdin(Stdio::piped()).stdout(Stdio::piped());
        if Uid::effective().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        let mut process = Process(command.spawn().unwrap());
        process.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        process
    }

    pub(crate) fn blocked_stack(&self, argument: &str) -> Arc<Stack> {
        let process = self.start(argument);
        process.blocked(process.pid()).stack(&process.space())
    }
}

pub(crate) struct Sample {
    pub(crate) registers: Registers,
    pub(crate) memory: Vec<u8>,
}

impl Sample {
    pub(crate) fn trace(&self, space: &AddressSpace) -> Trace {
        Unwinder::default().unwind(space, self.registers, &self.memory)
    }

    pub(crate) fn stack(&self, space: &AddressSpace) -> Arc<Stack> {
        let mut namer = Namer::default();
        let stack = namer.stack(&self.trace(space));
        assert_eq!(namer.take_problems(), []);
        stack
    }
}

pub(crate) struct Process(Child);

impl Process {
    pub(crate) fn pid(&self) -> u32 {
        self.0.id()
    }

    fn proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid()).into()
    }

    pub(crate) fn threads(&self) -> Vec<u32> {
        let entries = fs::read_dir(self.proc("task")).unwrap();
        entries.map(|entry| entry.unwrap().file_name().to_str().unwrap().parse().unwrap()).collect()
    }

    fn memory(&self, address: u64, most: u64) -> Vec<u8> {
        let mut bytes = vec![0; most as usize];
        let len = File::open(self.proc("mem")).unwrap().read_at(&mut bytes, address).unwrap();
        bytes.truncate(len);
        bytes
    }

    /// Each mapping's addresses, permissions, file offset and path.
    pub(crate) fn maps(&self) -> Vec<(std::ops::Range<u64>, String, u64, String)> {
        let maps = fs::read_to_string(self.proc("maps")).unwrap();
        let parse = |line: &str| {
            let fields: Vec<_> = line.split_whitespace().collect();
            let (start, end) = fields[0].split_once('-').unwrap();
            (hex(start)..hex(end), fields[1].into(), hex(fields[2]), fields.get(5).copied().unwrap_or("").into())
        };
        maps.lines().map(parse).collect()
    }

    /// As on a machine with no debug package for its libraries.
    pub(crate) fn space(&self) -> AddressSpace {
        self.space_with(
            |path| if path.contains(".so") { without_debug_package(path) } else { open(path.as_ref(), path) },
        )
    }

    pub(crate) fn space_with(&self, open: impl Fn(&str) -> Option<Module>) -> AddressSpace {
        let mut space = AddressSpace::default();
        for (range, _, offset, path) in self.maps().into_iter().filter(|mapping| mapping.1.contains('x')) {
            let module = match path.as_str() {
                "[vdso]" => Module::from_memory(&path, self.memory(range.start, range.end - range.start)).ok(),
                _ => path.starts_with('/').then(|| open(&path)).flatten(),
            };
            space.map(range, offset, module.map(Arc::new));
        }
        space
    }

    /// Waits until the thread is in `read` or `futex`, and samples it without its frame pointer.
    pub(crate) fn blocked(&self, tid: u32) -> Sample {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let line = fs::read_to_string(self.proc(&format!("task/{tid}/syscall"))).unwrap();
            if let ["0" | "202", .., sp, ip] = line.split_whitespace().collect::<Vec<_>>()[..] {
                return self.sample(Registers { ip: hex(ip), sp: hex(sp), bp: None });
            }
            assert!(Instant::now() < deadline, "the thread never blocked: {line}");
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// A sample at each of the next instructions.
    pub(crate) fn steps(&self) -> impl Iterator<Item = Sample> {
        let pid = Pid::from_raw(self.pid() as i32);
        ptrace::attach(pid).unwrap();
        std::iter::repeat_with(move || {
            waitpid(pid, None).unwrap();
            let registers = ptrace::getregs(pid).unwrap();
            let sample = self.sample(Registers { ip: registers.rip, sp: registers.rsp, bp: Some(registers.rbp) });
            ptrace::step(pid, None).unwrap();
            sample
        })
    }

    fn sample(&self, registers: Registers) -> Sample {
        Sample { registers, memory: self.memory(registers.sp, 64 << 10) }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub(crate) fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).unwrap()
}

pub(crate) fn open(file: &Path, path: &str) -> Option<Module> {
    Module::open(File::open(file).unwrap(), path, Path::new("/")).ok()
}

/// Changes the build id, so that no debug file matches.
fn without_debug_package(path: &str) -> Option<Module> {
    let mut image = fs::read(path).unwrap();
    if let Some(id) = open(path.as_ref(), path)?.build_id() {
        let at = image.windows(id.len()).position(|bytes| bytes == id).unwrap();
        image[at] ^= 0xff;
    }
    Module::from_memory(path, image).ok()
}

/// The user's functions, then the runtime call in brackets; `...` stands for missing outer frames.
pub(crate) fn outline(stack: &Stack) -> String {
    let own = stack.frames().iter().filter(|frame| !frame.function.runtime).map(|frame| frame.function.name.clone());
    let call = stack.runtime_call().map(|function| format!("[{}]", function.name));
    stack.is_truncated().then(|| "...".to_owned()).into_iter().chain(own).chain(call).collect::<Vec<_>>().join(" ")
}

/// Checks that `function` is at the line of `source` that has `mark` in a comment.
#[track_caller]
pub(crate) fn assert_line(stack: &Stack, function: &str, source: &str, mark: &str) {
    let path = format!("{PROGRAMS}/{source}");
    let is_marked = |line: &str| ["/*", "//", "!"].iter().any(|comment| line.contains(&format!("{comment} {mark}")));
    let line = fs::read_to_string(&path).unwrap().lines().position(is_marked).unwrap() as u32 + 1;
    let frame = stack.frames().iter().find(|frame| frame.function.name == function).expect(function);
    assert_eq!((frame.file.as_deref(), frame.line), (Some(path.as_str()), Some(line)));
}
