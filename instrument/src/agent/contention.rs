//! Who else uses the job's processors, and whether a quota holds the job back.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::raw::RawThread;
use super::{clock, proc};

pub(super) struct Contention {
    cpus: Vec<usize>,
    /// The `cpu.stat` of the job's control group and of its ancestors, where they have a quota.
    quotas: Vec<PathBuf>,
    unused: Option<Duration>,
    throttled: Duration,
    /// In seconds. Idle time comes in whole ticks, and what rounding takes from one batch it gives to the next.
    foreign_owed: f64,
    throttled_owed: Duration,
}

impl Contention {
    pub(super) fn new(pid: u32, cpus: &[usize]) -> Self {
        let read = |path: &str| String::from_utf8_lossy(&proc::read(path).unwrap_or_default()).into_owned();
        let groups = control_groups(&read(&format!("/proc/{pid}/cgroup")), &read("/proc/self/mountinfo"));
        let quotas: Vec<_> =
            groups.into_iter().filter(|group| has_quota(group)).map(|group| group.join("cpu.stat")).collect();
        let (unused, throttled) = (unused_time(cpus), throttled_time(&quotas));
        Self { cpus: cpus.into(), quotas, unused, throttled, foreign_owed: 0.0, throttled_owed: Duration::ZERO }
    }

    pub(super) fn watches(&self, cpus: &[usize]) -> bool {
        self.cpus == cpus
    }

    /// The time that the job's processors gave to others since the last call, which was `length` ago.
    pub(super) fn foreign_time(&mut self, length: Duration, threads: &[RawThread]) -> Option<Duration> {
        let before = std::mem::replace(&mut self.unused, unused_time(&self.cpus));
        let unused = self.unused?.saturating_sub(before?);
        // Unknown time may have been the job's own running, and must not be blamed on others.
        let own: Duration = threads.iter().map(|raw| raw.times.user + raw.times.system + raw.times.unknown).sum();
        let processors = self.cpus.len() as u32;
        let foreign = self.foreign_owed + (length * processors).as_secs_f64() - (unused + own).as_secs_f64();
        self.foreign_owed = foreign.clamp(-(clock::TICK * 2 * processors).as_secs_f64(), 0.0);
        Some(clock::seconds(foreign))
    }

    /// Turns the part of the threads' runnable time that a quota explains into throttled time.
    pub(super) fn mark_throttled(&mut self, length: Duration, threads: &mut [RawThread]) {
        let before = std::mem::replace(&mut self.throttled, throttled_time(&self.quotas));
        self.throttled_owed += self.throttled.saturating_sub(before);
        let runnable: Duration = threads.iter().map(|raw| raw.times.runnable).sum();
        if self.throttled_owed.is_zero() || runnable.is_zero() {
            return;
        }
        // The kernel counts each held processor once, however many threads queue for it.
        let wanting: Duration =
            threads.iter().map(|raw| raw.times.user + raw.times.system).sum::<Duration>() + runnable;
        let crowding = (wanting.as_secs_f64() / (length.as_secs_f64() * self.cpus.len() as f64).max(1e-6)).max(1.0);
        let share = (self.throttled_owed.as_secs_f64() * crowding / runnable.as_secs_f64()).min(1.0);
        self.throttled_owed = self.throttled_owed.saturating_sub(runnable.mul_f64(share / crowding)).min(length);
        for RawThread { times, .. } in threads {
            times.throttled = times.runnable.mul_f64(share).min(times.runnable);
            times.runnable -= times.throttled;
        }
    }
}

/// The time that these processors have been idle, or taken away by a hypervisor.
fn unused_time(cpus: &[usize]) -> Option<Duration> {
    unused_time_in(&proc::read("/proc/stat").ok()?, cpus)
}

fn unused_time_in(stat: &[u8], cpus: &[usize]) -> Option<Duration> {
    let lines = proc::lines(stat).skip(1).map_while(|line| line.strip_prefix(b"cpu"));
    let ticks = lines.filter_map(|line| {
        let numbers: Vec<u64> = proc::words(line).map_while(proc::number).collect();
        let &[cpu, _, _, _, idle, awaiting_disk, _, _, stolen, ..] = &numbers[..] else { return None };
        cpus.contains(&(cpu as usize)).then_some(idle.saturating_add(awaiting_disk).saturating_add(stolen))
    });
    ticks.reduce(u64::saturating_add).map(clock::ticks)
}

fn throttled_time(quotas: &[PathBuf]) -> Duration {
    let of_group = |path| {
        let text = proc::read(path).ok()?;
        let version_2 = proc::field(&text, "throttled_usec").map(Duration::from_micros);
        version_2.or_else(|| proc::field(&text, "throttled_time").map(Duration::from_nanos))
    };
    quotas.iter().filter_map(of_group).sum()
}

/// With no quota these files start with `max` and `-1`.
fn has_quota(group: &Path) -> bool {
    let starts_with_number =
        |name| proc::read(group.join(name)).is_ok_and(|text| text.first().is_some_and(u8::is_ascii_digit));
    ["cpu.max", "cpu.cfs_quota_us"].into_iter().any(starts_with_number)
}

/// The folders of the groups that can limit a process's processor time.
fn control_groups(memberships: &str, mounts: &str) -> Vec<PathBuf> {
    let has_cpu = |list: &str| list.split(',').any(|controller| controller == "cpu");
    let of_mount = |mount: &str| {
        let (place, kind) = mount.split_once(" - ")?;
        let (mut place, mut kind) = (place.split(' ').skip(3), kind.split(' '));
        let (root, mount_point) = (place.next()?, Path::new(place.next()?));
        let is_version_2 = match (kind.next()?, kind.nth(1)?) {
            ("cgroup2", _) => true,
            ("cgroup", options) if has_cpu(options) => false,
            _ => return None,
        };
        let mut groups = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let (_, group) = groups.find(|(list, _)| if is_version_2 { list.is_empty() } else { has_cpu(list) })?;
        let below = Path::new(group).strip_prefix(root).ok()?;
        Some(below.ancestors().map(|ancestor| mount_point.join(ancestor)).collect::<Vec<_>>())
    };
    mounts.lines().filter_map(of_mount).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_groups_and_their_ancestors_in_both_versions() {
        let mounts = "1 0 0:1 /box /v1 rw shared:1 - cgroup cgroup rw,cpu,cpuacct\n\
                      2 0 0:2 / /sets rw - cgroup cgroup rw,cpuset\n\
                      3 0 0:3 / /v2 rw - cgroup2 cgroup2 rw\n";
        let groups = control_groups("3:cpuset:/x\n2:cpu,cpuacct:/box/job\n0::/a/b\n", mounts);
        assert_eq!(groups, ["/v1/job", "/v1", "/v2/a/b", "/v2/a", "/v2"].map(PathBuf::from));
        whyslow_fuzzing::fuzz(&[mounts.as_bytes(), b"0::/a/b\n"], |text| {
            let text = String::from_utf8_lossy(text);
            !(control_groups("0::/a/b\n", &text).is_empty() && control_groups(&text, mounts).is_empty())
        });
    }

    #[test]
    fn processors_are_known_by_number_where_the_set_has_gaps() {
        let stat = b"cpu 0 0 0 999 0 0 0 0\ncpu0 7 0 0 1 0 0 0 0\ncpu2 7 0 0 20 0 0 0 0\ncpu5 7 0 0 100 100 0 0 100\n";
        assert_eq!(unused_time_in(stat, &[0, 5]), Some(clock::ticks(301)));
        whyslow_fuzzing::fuzz(&[stat], |text| unused_time_in(text, &[5]).is_some());
    }
}
