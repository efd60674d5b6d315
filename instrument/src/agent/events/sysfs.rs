//! The events that the machine's PMUs list, as the kernel's `sysfs-bus-event_source-devices-*` describe them.

use std::fs;
use std::path::{Path, PathBuf};

use super::names::Listed;
use super::{Code, Nature};

pub(super) const DEVICES: &str = "/sys/bus/event_source/devices";

pub(super) fn listed(devices: &Path) -> Vec<Listed> {
    let of_pmu = |pmu: PathBuf| entries(&pmu.join("events")).into_iter().filter_map(move |event| read(&pmu, &event));
    entries(devices).into_iter().flat_map(of_pmu).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn text(path: PathBuf) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// `None` for the files beside an event, and for an event that needs a parameter.
fn read(pmu: &Path, event: &Path) -> Option<Listed> {
    let name = event.file_name()?.to_str()?;
    let mut config = [0; 3];
    for term in text(event.into())?.split(',') {
        let (field, value) = term.trim().split_once('=').unwrap_or((term.trim(), "1"));
        let value = value.strip_prefix("0x").map_or_else(|| value.parse(), |digits| u64::from_str_radix(digits, 16));
        let format = text(pmu.join("format").join(field)).unwrap_or_else(|| format!("{field}:0-63"));
        deposit(value.ok()?, &format, &mut config)?;
    }
    // Such a PMU belongs to a socket or a device, not to a processor.
    let nature = if pmu.join("cpumask").exists() { Nature::MachineWide } else { Nature::Hardware };
    let qualified = format!("{}/{name}", pmu.file_name()?.to_str()?);
    Some(Listed {
        names: vec![format!("{qualified}/"), qualified, name.to_owned()],
        code: Code { kind: text(pmu.join("type"))?.parse().ok()?, config, nature, in_kernel: false },
        scale: text(event.with_added_extension("scale")).and_then(|scale| scale.parse().ok()).unwrap_or(1.0),
        unit: text(event.with_added_extension("unit")),
    })
}

/// Spreads `value` over the bits that a format such as `config:0-7,32-35` gives.
fn deposit(mut value: u64, format: &str, config: &mut [u64; 3]) -> Option<()> {
    let (word, ranges) = format.split_once(':')?;
    let word = &mut config[["config", "config1", "config2"].iter().position(|name| *name == word)?];
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        for bit in first.parse().ok()?..=last.parse().ok()? {
            *word |= (value & 1).checked_shl(bit)?;
            value >>= 1;
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_events_terms_go_where_its_pmus_formats_say() {
        let devices = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("type", "9"),
            ("format/event", "config:0-7,32-35"),
            ("format/edge", "config:18"),
            ("format/ldlat", "config1:0-15"),
            ("events/loads", "event=0x1cd,edge,ldlat=3"),
            ("events/loads.scale", "6.4e1"),
            ("events/loads.unit", "Bytes"),
            ("events/incomplete", "event=?"),
        ] {
            let path = devices.path().join("core").join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        let [loads] = &listed(devices.path())[..] else { panic!("one event is whole") };
        assert_eq!(loads.names, ["core/loads/", "core/loads", "loads"]);
        assert_eq!((loads.code.kind, loads.code.config), (9, [0x1_0004_00cd, 3, 0]));
        assert_eq!((loads.scale, loads.unit.as_deref()), (64.0, Some("Bytes")));
    }
}
