//! The files in which a process lists the code that it generates, and what to say when it has none.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use rustc_hash::FxHashMap;
use whyslow_symbols::{Generated, Listing};

use crate::agent::{clock, proc};

const PAUSE: Duration = Duration::from_millis(50);
const CHUNK: usize = 1 << 16;
/// At one time, so that the first reading of a long file holds up nothing.
const MOST_CHUNKS: usize = 16;
const MOST_ADDRESSES: usize = 4096;
/// Fewer nameless samples than this are not worth a word, nor is a smaller part of all.
const NOTABLE_SAMPLES: u32 = 20;
const NOTABLE_PART: f64 = 0.1;
const MOST_NAMED: usize = 3;
/// Files get their times from a coarse clock.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

#[derive(Clone)]
struct Source {
    listing: Listing,
    /// Through our own root if that leads to it, since the process's goes when it does.
    path: PathBuf,
    offset: u64,
    /// Those before the offset. If they change, the file has been written anew, as Java's is.
    last_bytes: Vec<u8>,
    /// Its size and time when it was last read to the end.
    version: Option<(u64, Option<SystemTime>)>,
}

#[derive(Clone, Default)]
pub(super) struct Listings {
    dump: Option<Source>,
    /// With the user who must have written it, and the time before which it would be another process's.
    map: Option<(Source, u32, SystemTime)>,
    read_again_at: Duration,
    samples: u32,
    /// The samples in code that had no name, by address.
    nameless: FxHashMap<u64, u32>,
}

impl Listings {
    /// A process announces its jitdump file by mapping it as code. Says whether this is one.
    pub(super) fn note_mapping(&mut self, path: &Path, tid: u32) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_dump = name.starts_with("jit-") && name.ends_with(".dump");
        if is_dump && self.dump.is_none() {
            self.dump = Some(Source::new(Listing::Jitdump, path, tid));
        }
        is_dump
    }

    pub(super) fn note_sample(&mut self, nameless_address: Option<u64>) {
        self.samples = self.samples.saturating_add(1);
        let has_room = |address: &u64| self.nameless.len() < MOST_ADDRESSES || self.nameless.contains_key(address);
        if let Some(address) = nameless_address.filter(has_room) {
            let count = self.nameless.entry(address).or_default();
            *count = count.saturating_add(1);
        }
    }

    pub(super) fn is_due(&self) -> bool {
        clock::now() >= self.read_again_at
    }

    /// Reads what has been added, and says whether there was any.
    pub(super) fn update(&mut self, code: &mut Generated, pid: u32) -> bool {
        self.read_again_at = clock::now() + PAUSE;
        self.map = self.map.take().or_else(|| perf_map_of(pid));
        self.read(code)
    }

    fn read(&mut self, code: &mut Generated) -> bool {
        // Anyone can write in /tmp, and maps outlive their processes.
        let from_map = self.map.as_mut().is_some_and(|(source, user, started)| {
            source.read(code, |file| file.uid() == *user && file.modified().is_ok_and(|time| time >= *started))
        });
        self.dump.as_mut().is_some_and(|source| source.read(code, |_| true)) || from_map
    }

    fn nameless_samples(&self) -> f64 {
        self.nameless.values().copied().map(f64::from).sum()
    }

    pub(super) fn has_much_nameless(&self) -> bool {
        self.nameless_samples() >= f64::from(NOTABLE_SAMPLES).max(NOTABLE_PART * f64::from(self.samples))
    }

    /// A sentence on the nameless code of the program `name`.
    pub(super) fn limit(&mut self, code: &mut Generated, name: &str) -> String {
        let total = self.nameless_samples();
        self.read(code);
        let mut shares = FxHashMap::<&str, f64>::default();
        for (frame, count) in self.nameless.iter().filter_map(|(address, count)| Some((code.at(*address)?, count))) {
            *shares.entry(&frame.function.name).or_default() += f64::from(*count) / total;
        }
        let mut shares: Vec<_> = shares.into_iter().filter(|(_, share)| *share >= NOTABLE_PART).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        let named: Vec<_> =
            shares.iter().take(MOST_NAMED).map(|(name, share)| format!("{:.0}% in {name}", 100.0 * share)).collect();
        let what = match named.as_slice() {
            [] => format!("{name} ran generated code that has no names"),
            named => format!("{name} named its generated code too late for the search; it was {}", named.join(", ")),
        };
        format!("{what}. {}", if code.is_full() { "It lists more functions than whyslow keeps." } else { remedy(name) })
    }
}

fn remedy(program: &str) -> &'static str {
    match program {
        "node" | "nodejs" => "Run it with `--perf-basic-prof --interpreted-frames-native-stack`.",
        "java" => {
            "Start it with `-XX:+PreserveFramePointer`, and run `jcmd PID Compiler.perfmap` once it is warm; \
             `-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit` gives names only at its end."
        }
        "dotnet" => "Run it with `DOTNET_PerfMapEnabled=1`.",
        "julia" => "Run it with `ENABLE_JITPROFILING=1`.",
        _ => "Have it write /tmp/perf-PID.map or a jitdump file.",
    }
}

fn perf_map_of(pid: u32) -> Option<(Source, u32, SystemTime)> {
    let path = PathBuf::from(format!("/tmp/perf-{}.map", proc::innermost_id(pid)?));
    let started = SystemTime::now().checked_sub(clock::age(proc::stat(pid, pid)?.start_ticks) + CLOCK_SLACK)?;
    Some((Source::new(Listing::PerfMap, &path, pid), fs::metadata(format!("/proc/{pid}")).ok()?.uid(), started))
}

impl Source {
    fn new(listing: Listing, path: &Path, tid: u32) -> Self {
        let root = format!("/proc/{tid}/root");
        let identity = |folder: &Path| fs::metadata(folder).ok().map(|folder| (folder.dev(), folder.ino()));
        let theirs = Path::new(&root).join(path.strip_prefix("/").unwrap_or(path));
        let is_ours_too = theirs.parent().and_then(identity) == path.parent().and_then(identity);
        let path = if is_ours_too { path.into() } else { theirs };
        Self { listing, path, offset: 0, last_bytes: Vec::new(), version: None }
    }

    fn read(&mut self, code: &mut Generated, is_trusted: impl Fn(&fs::Metadata) -> bool) -> bool {
        let Ok(file) = File::options().read(true).custom_flags(O_NONBLOCK | O_NOFOLLOW).open(&self.path) else {
            return false;
        };
        let Some(metadata) = file.metadata().ok().filter(|file| file.is_file() && is_trusted(file)) else {
            return false;
        };
        let version = (metadata.len(), metadata.modified().ok());
        if self.version == Some(version) {
            return false;
        }
        let mut buffer = vec![0; CHUNK];
        if self.listing == Listing::PerfMap && self.tail(&file) != self.last_bytes {
            self.offset = 0;
        }
        for _ in 0..MOST_CHUNKS {
            let length = file.read_at(&mut buffer, self.offset).unwrap_or(0);
            match code.read(self.listing, self.offset, &buffer[..length]) {
                0 => {
                    self.version = Some(version);
                    break;
                }
                step => self.offset += step,
            }
        }
        self.last_bytes = self.tail(&file);
        true
    }

    /// What comes just before the offset.
    fn tail(&self, file: &File) -> Vec<u8> {
        let mut bytes = vec![0; self.offset.min(256) as usize];
        let start = self.offset - bytes.len() as u64;
        file.read_exact_at(&mut bytes, start).map_or(Vec::new(), |()| bytes)
    }
}
