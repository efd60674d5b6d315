//! The events that the user names: finding them, and learning what the kernel allows before there is a job.

mod counting;
mod names;
mod sysfs;

use std::io;
use std::path::Path;

pub(super) use counting::{EventSample, Events};
use names::Listed;
use nix::errno::Errno;
use perf_event::Builder;

use super::perf::{self, Settings, Source};
use super::survey;

/// Each costs the job at every context switch and fork, and takes two of the processor's few counters.
const MOST_EVENTS: usize = 4;
const MOST_NEAREST: usize = 3;
const LEAST_LIKENESS: f64 = 0.55;
const MOST_OFFERED: usize = 40;
const KERNEL_ONLY: &str = "only the kernel's side can count it, which is closed to this user; run as root, or \
                           `sudo sysctl kernel.perf_event_paranoid=1`";

/// What decides how an event is opened, how often it is sampled and what it costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Nature {
    Hardware,
    MachineWide,
    Clock,
    Fault,
    /// A fault that costs far more than a sample.
    SlowFault,
    Switch,
    Scheduling,
}

/// An event as the kernel knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Code {
    kind: u32,
    config: [u64; 3],
    pub nature: Nature,
    in_kernel: bool,
}

impl Code {
    pub(crate) fn apply(self, mut builder: Builder<'static>) -> Builder<'static> {
        builder.exclude_kernel(!self.in_kernel).exclude_hv(!self.in_kernel);
        let attributes = builder.attrs_mut();
        (attributes.type_, attributes.config) = (self.kind, self.config[0]);
        attributes.__bindgen_anon_3.config1 = self.config[1];
        attributes.__bindgen_anon_4.config2 = self.config[2];
        builder
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Means {
    Sampled,
    Counted,
    /// The scheduler's own count of context switches, which anyone may read.
    Scheduler,
}

/// An event that this machine will count for this user.
#[derive(Clone, Debug)]
pub struct Event {
    name: String,
    code: Code,
    scale: f64,
    unit: Option<String>,
    means: Means,
}

#[derive(Debug, thiserror::Error)]
pub enum EventError {
    #[error("at most {MOST_EVENTS} events can be measured in one run; measure the others in a second run")]
    TooMany,
    #[error("--event needs perf events, and {0}")]
    NoPerf(String),
    #[error("there is no event `{}`; {remedy}", name.escape_debug())]
    Unknown { name: String, remedy: String },
    #[error("cannot count {name}: {reason}. {offer}")]
    Refused { name: String, reason: String, offer: String },
}

impl Event {
    /// Tries each on the calling thread. An event that is named twice is measured once.
    pub fn resolve_all(names: &[String]) -> Result<Vec<Self>, EventError> {
        let mut events = Vec::<Self>::new();
        if names.is_empty() {
            return Ok(events);
        }
        survey().perf.map_err(EventError::NoPerf)?;
        let mut known = names::generic();
        known.extend(sysfs::listed(Path::new(sysfs::DEVICES)));
        for name in names {
            let event = Self::resolve(name.trim(), &known)?;
            if events.iter().all(|other| other.name != event.name) {
                events.push(event);
            }
        }
        if events.len() > MOST_EVENTS { Err(EventError::TooMany) } else { Ok(events) }
    }

    fn resolve(given: &str, known: &[Listed]) -> Result<Self, EventError> {
        let (name, modifier) = given.strip_suffix(":u").map_or((given, ""), |name| (name, ":u"));
        let raw = names::raw(name);
        let is_named = |listed: &&Listed| listed.names.iter().any(|known| known.eq_ignore_ascii_case(name));
        let Some(listed) = known.iter().find(is_named).or(raw.as_ref()) else {
            return Err(EventError::Unknown { name: given.into(), remedy: remedy(name, known) });
        };
        let name = format!("{}{modifier}", listed.names[0]);
        match negotiate(listed.code, modifier.is_empty()) {
            Ok((code, means)) => Ok(Self { name, code, scale: listed.scale, unit: listed.unit.clone(), means }),
            Err(reason) => Err(EventError::Refused { name, reason, offer: offer(known) }),
        }
    }
}

/// The most that the kernel allows. The error is a clause.
fn negotiate(user_only: Code, wants_kernel: bool) -> Result<(Code, Means), String> {
    let count = |code| perf::open_counter(code, 0, false).map(|_| code);
    let whole = wants_kernel.then(|| count(Code { in_kernel: true, ..user_only }));
    let is_kernel_closed = matches!(&whole, Some(Err(error)) if error.kind() == io::ErrorKind::PermissionDenied);
    let code = match (user_only.nature, whole) {
        (Nature::MachineWide, _) => return Err("it counts for the whole machine, and not for one job".into()),
        (_, Some(Ok(code))) => code,
        // With the kernel excluded, these open without an error and stay at zero.
        (Nature::Switch | Nature::Scheduling, None) => return Err("it happens in the kernel; leave out `:u`".into()),
        (Nature::Switch, _) => return Ok((user_only, Means::Scheduler)),
        (Nature::Scheduling, _) => return Err(KERNEL_ONLY.into()),
        _ => count(user_only).map_err(|error| refusal(user_only, &error, is_kernel_closed))?,
    };
    let sampler = perf::open(Settings::trial(Source::Named(0, code)), 0, None);
    Ok((code, if sampler.is_ok() { Means::Sampled } else { Means::Counted }))
}

fn refusal(code: Code, error: &io::Error, is_kernel_closed: bool) -> String {
    let is_generic = code.kind <= perf_event_open_sys::bindings::PERF_TYPE_RAW;
    match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::EINVAL) if is_kernel_closed && !is_generic => KERNEL_ONLY.into(),
        Some(Errno::ENOENT | Errno::ENODEV | Errno::EOPNOTSUPP | Errno::EINVAL) => {
            survey().hardware_counters.err().unwrap_or_else(|| "this processor does not have it".into())
        }
        _ => format!("perf_event_open fails: {error}"),
    }
}

fn remedy(name: &str, known: &[Listed]) -> String {
    if name.contains(',') {
        return "give --event once for each, with a name or a raw code such as r01c2".into();
    }
    let name = name.to_lowercase();
    let likeness = |known: &String| {
        let known = known.to_lowercase();
        let is_part = name.len() >= 3 && known.contains(&name);
        strsim::normalized_damerau_levenshtein(&name, &known) + if is_part { 0.5 } else { 0.0 }
    };
    let scored = known.iter().map(|listed| (listed.names.iter().map(likeness).fold(0.0, f64::max), &*listed.names[0]));
    let mut nearest: Vec<_> = scored.filter(|(likeness, _)| *likeness >= LEAST_LIKENESS).collect();
    nearest.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    let nearest: Vec<_> = nearest.into_iter().take(MOST_NEAREST).map(|(_, name)| name).collect();
    if nearest.is_empty() {
        format!("give one of perf's names, or a raw code such as r01c2. {}", offer(known))
    } else {
        format!("did you mean {}?", nearest.join(" or "))
    }
}

fn offer(known: &[Listed]) -> String {
    let usable: Vec<_> = known.iter().filter(|listed| negotiate(listed.code, true).is_ok()).collect();
    let names: Vec<_> = usable.iter().take(MOST_OFFERED).map(|listed| &*listed.names[0]).collect();
    let rest = if usable.len() > names.len() { " and others that `perf list` shows" } else { "" };
    format!("Here you can count {}{rest}", names.join(", "))
}
