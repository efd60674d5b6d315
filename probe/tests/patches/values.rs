//! The state that probes must keep, and the values that they log.

use whyslow_patch::{Action, Place, Value};

use crate::job::{Job, build};
use crate::probes::{Probes, counting, once, timing};

#[test]
fn registers_flags_the_red_zone_and_vectors_are_kept() {
    if !is_x86_feature_detected!("avx") {
        return eprintln!("skipped: this processor has no AVX");
    }
    let built = build("gcc -O2 -mavx -o OUT state.c state.s");
    let (mut job, mut probes) = (Job::start(&built), Probes::of(&built.path));
    let logs = vec![Value::Argument(3), Value::FloatArgument(1), Value::Return, Value::FloatReturn];
    let everything = Action { logs, ..timing() };
    let head = Place::LoopHead(probes.flow("bystander").loops[0].head);
    let call = Place::CallSite(probes.flow("round_trip").calls[0].address);
    let ids = [
        probes.add("bystander", Place::Entry, everything.clone()),
        probes.add("bystander", head, counting()),
        probes.add("bystander", Place::Exits, counting()),
        probes.add("round_trip", call, counting()),
        probes.add("blend", Place::Entry, everything.clone()),
        probes.add("bystander", Place::Entry, once(everything)),
    ];
    probes.insert(&job);
    assert!(job.work_unchanged(&built).contains("128 intact"));
    assert_eq!(ids.map(|id| probes.hits(id)), [128, 128, 128, 128, 128, 1]);
}

#[test]
fn arguments_returns_and_variables_are_logged_and_losses_counted() {
    let built = build("gcc -O2 -o OUT values.c");
    let (mut job, mut probes) = (Job::start(&built), Probes::of(&built.path));
    let logging = |logs: &[Value]| Action { logs: logs.to_vec(), ..counting() };
    let arguments = probes.add("six", Place::Entry, logging(&[0, 1, 2, 3, 4, 5].map(Value::Argument)));
    let returns = probes.add("six", Place::Exits, logging(&[Value::Return]));
    let first = probes.add("six", Place::Entry, once(logging(&[Value::Argument(1), Value::Return])));
    let variable = probes.add("six", Place::Entry, probes.logging_variable("level"));
    let floats = probes.add("scale", Place::Exits, logging(&[Value::FloatReturn]));
    let factor = probes.add("scale", Place::Entry, once(logging(&[Value::FloatArgument(1)])));
    probes.insert(&job);
    job.work_unchanged(&built);

    let ten = |entry: fn(u64) -> Vec<u64>| ((0..10).map(|n| entry(n).into_iter().map(Some).collect()).collect(), 0);
    assert_eq!(probes.log(arguments), ten(|n| vec![n, 2, 3, 4, 5, 6]));
    assert_eq!(probes.log(returns), ten(|n| vec![n + 20]));
    assert_eq!(probes.log(variable), ten(|n| vec![n]));
    assert_eq!(probes.log(first).0, [[Some(2), None], [None, Some(20)]]);
    assert_eq!(probes.log(factor).0, [[Some(0.5_f64.to_bits())]]);
    let (kept, lost) = probes.log(floats);
    assert!(lost > 0 && kept.len() as u64 + lost == 3000);
    assert_eq!(kept.last().unwrap(), &[Some(1499.5_f64.to_bits())]);
}
