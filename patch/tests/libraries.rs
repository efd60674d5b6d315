//! Plans for every function of the system's libraries. The probe crate's tests run such plans.
#![cfg(target_arch = "x86_64")]

use std::collections::BTreeMap;
use std::process::Command;

use whyslow_patch::{Action, Addresses, Memory, Place, Plan};
use whyslow_structure::Program;

fn library(name: &str) -> Program {
    let found = Command::new("cc").arg(format!("-print-file-name={name}")).output().unwrap();
    Program::open(String::from_utf8(found.stdout).unwrap().trim()).unwrap()
}

fn timed_entry() -> (Place, Action) {
    (Place::Entry, Action { times: true, ..Action::default() })
}

#[test]
fn nearly_every_exported_function_can_be_probed() {
    for name in ["libsqlite3.so.0", "liblzma.so.5"] {
        let program = library(name);
        let (mut refused, mut untimed) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        let exported: Vec<_> = program.functions().iter().filter(|routine| routine.is_exported).collect();
        for routine in &exported {
            match Plan::new(&program, routine, &[timed_entry()]).as_ref().map(Plan::untimed) {
                Ok(None) => {}
                Ok(Some(reason)) => untimed.entry(reason.kind()).or_default().push(&routine.name),
                Err(reason) => refused.entry(reason.kind()).or_default().push(&routine.name),
            }
        }
        println!("{name}: {} exported functions", exported.len());
        for (outcome, groups) in [("refused", &refused), ("counted but not timed", &untimed)] {
            for (reason, names) in groups {
                println!("  {} {outcome}, {reason}: {:?}", names.len(), &names[..names.len().min(6)]);
            }
        }
        assert!(exported.len() > 50);
        for groups in [refused, untimed] {
            assert!(groups.values().flatten().count() * 20 <= exported.len(), "{name}: {groups:?}");
        }
    }
}

#[test]
fn edits_never_overlap_and_never_cover_a_way_in() {
    for name in ["liblzma.so.5", "libc.so.6"] {
        let (program, mut edits) = (library(name), Vec::new());
        for routine in program.functions() {
            let Ok(flow) = program.flow(routine) else { continue };
            let calls = flow.calls.iter().map(|call| Place::CallSite(call.address));
            let inner = calls.chain(flow.loops.iter().map(|each| Place::LoopHead(each.head)));
            let probes: Vec<_> = inner.map(|place| (place, Action::default())).chain([timed_entry()]).collect();
            let plan =
                Plan::new(&program, routine, &probes).or_else(|_| Plan::new(&program, routine, &[timed_entry()]));
            let Ok(plan) = plan else { continue };
            let (bias, probes) = (0x7f00_0000_0000, vec![Memory::default(); probes.len()]);
            let patch = plan.assemble(&Addresses { bias, trampoline: bias + (1 << 30), probes: &probes }).unwrap();
            for edit in patch.edits {
                let bytes = edit.address - bias..edit.address - bias + edit.replacement.len() as u64;
                assert_eq!(edit.original, program.code(bytes.clone()).unwrap());
                assert!(!bytes.clone().skip(1).any(|byte| program.is_entered_at(byte)), "{}", routine.name);
                edits.push(bytes);
            }
        }
        edits.sort_by_key(|bytes| bytes.start);
        assert!(edits.len() > 500);
        assert_eq!(edits.windows(2).find(|pair| pair[0].end > pair[1].start), None, "{name}");
    }
}
