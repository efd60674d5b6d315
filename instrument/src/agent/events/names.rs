//! What perf calls the kernel's generic events.

use perf_event_open_sys::bindings as abi;

use super::{Code, Nature};

const HARDWARE: [(&[&str], u32); 10] = [
    (&["cycles", "cpu-cycles"], abi::PERF_COUNT_HW_CPU_CYCLES),
    (&["instructions"], abi::PERF_COUNT_HW_INSTRUCTIONS),
    (&["cache-references"], abi::PERF_COUNT_HW_CACHE_REFERENCES),
    (&["cache-misses"], abi::PERF_COUNT_HW_CACHE_MISSES),
    (&["branches", "branch-instructions"], abi::PERF_COUNT_HW_BRANCH_INSTRUCTIONS),
    (&["branch-misses"], abi::PERF_COUNT_HW_BRANCH_MISSES),
    (&["bus-cycles"], abi::PERF_COUNT_HW_BUS_CYCLES),
    (&["stalled-cycles-frontend", "idle-cycles-frontend"], abi::PERF_COUNT_HW_STALLED_CYCLES_FRONTEND),
    (&["stalled-cycles-backend", "idle-cycles-backend"], abi::PERF_COUNT_HW_STALLED_CYCLES_BACKEND),
    (&["ref-cycles"], abi::PERF_COUNT_HW_REF_CPU_CYCLES),
];

const SOFTWARE: [(&[&str], u32, Nature); 10] = [
    (&["task-clock"], abi::PERF_COUNT_SW_TASK_CLOCK, Nature::Clock),
    (&["cpu-clock"], abi::PERF_COUNT_SW_CPU_CLOCK, Nature::Clock),
    (&["page-faults", "faults"], abi::PERF_COUNT_SW_PAGE_FAULTS, Nature::Fault),
    (&["minor-faults"], abi::PERF_COUNT_SW_PAGE_FAULTS_MIN, Nature::Fault),
    (&["major-faults"], abi::PERF_COUNT_SW_PAGE_FAULTS_MAJ, Nature::SlowFault),
    (&["context-switches", "cs"], abi::PERF_COUNT_SW_CONTEXT_SWITCHES, Nature::Switch),
    (&["cpu-migrations", "migrations"], abi::PERF_COUNT_SW_CPU_MIGRATIONS, Nature::Scheduling),
    (&["cgroup-switches"], abi::PERF_COUNT_SW_CGROUP_SWITCHES, Nature::Scheduling),
    (&["alignment-faults"], abi::PERF_COUNT_SW_ALIGNMENT_FAULTS, Nature::SlowFault),
    (&["emulation-faults"], abi::PERF_COUNT_SW_EMULATION_FAULTS, Nature::SlowFault),
];

// In the order of the kernel's `perf_hw_cache_id` and `perf_hw_cache_op_id`.
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const OPERATIONS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

/// An event that has a name. This machine may not have it.
pub(super) struct Listed {
    /// The usual one first.
    pub names: Vec<String>,
    pub code: Code,
    /// What one count is worth in `unit`.
    pub scale: f64,
    pub unit: Option<String>,
}

impl Listed {
    fn new(names: &[&str], kind: u32, config: u64, nature: Nature) -> Self {
        let (scale, unit) = if nature == Nature::Clock { (1e-9, Some("s".into())) } else { (1.0, None) };
        let code = Code { kind, config: [config, 0, 0], nature, in_kernel: false };
        Self { names: names.iter().map(|name| name.to_string()).collect(), code, scale, unit }
    }
}

pub(super) fn generic() -> Vec<Listed> {
    let mut events = Vec::new();
    events.extend(SOFTWARE.map(|(names, id, nature)| Listed::new(names, abi::PERF_TYPE_SOFTWARE, id.into(), nature)));
    events.extend(HARDWARE.map(|(names, id)| Listed::new(names, abi::PERF_TYPE_HARDWARE, id.into(), Nature::Hardware)));
    for (cache, cache_name) in (0..).zip(CACHES) {
        for (operation, endings) in (0..).zip(OPERATIONS) {
            events.extend((0..).zip(endings).map(|(result, ending): (u64, _)| {
                let config = cache | operation << 8 | result << 16;
                Listed::new(&[&format!("{cache_name}-{ending}")], abi::PERF_TYPE_HW_CACHE, config, Nature::Hardware)
            }));
        }
    }
    events
}

/// Such as `r01c2`.
pub(super) fn raw(name: &str) -> Option<Listed> {
    let digits = name.strip_prefix('r')?;
    let config = u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()?;
    Some(Listed::new(&[name], abi::PERF_TYPE_RAW, config, Nature::Hardware))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_the_kernels_codes() {
        let code = |listed: &Listed| (listed.code.kind, listed.code.config[0]);
        let named = |name| generic().iter().find(|listed| listed.names[0] == name).map(code);
        assert_eq!(named("L1-dcache-load-misses"), Some((3, 0x1_00_00)));
        assert_eq!(named("dTLB-stores"), Some((3, 0x0_01_03)));
        assert_eq!(raw("r01C2").as_ref().map(code), Some((4, 0x1c2)));
        assert!(raw("rest").is_none());
    }
}
