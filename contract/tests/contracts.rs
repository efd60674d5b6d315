//! Contracts from their text to their deeds, on made-up readings.

use std::path::Path;

use whyslow_consultant::Reading;
use whyslow_contract::{Action, Contract, Keeper, Outcome};
use whyslow_hypotheses::Catalogue;

const DISK: &str = r#"
[[sensor]]
name = "disk"
metric = "disk-wait"
window = "2s"
fine = "10%"
violated = 30

[[rule]]
name = "slow disk"
when = "disk"
cooldown = "3s"
log = "the disk is slow"
"#;

fn parse(text: impl AsRef<[u8]>) -> Result<Contract, String> {
    Contract::parse(Path::new("c.toml"), text.as_ref(), &Catalogue::built_in()).map_err(|error| error.to_string())
}

/// Gives a reading in each second, and does every deed.
fn keep(text: &str, dry_run: bool, readings: impl IntoIterator<Item = Option<Reading>>) -> Keeper {
    let mut keeper = Keeper::new(parse(text).unwrap(), dry_run);
    for (second, reading) in (0..).zip(readings) {
        for deed in keeper.judge(second.into(), &[reading]) {
            keeper.record(deed, Outcome::Done("done".into()));
        }
    }
    keeper
}

fn exactly(shares: &[f64]) -> Vec<Option<Reading>> {
    shares.iter().map(|share| Some(Reading::exactly(*share))).collect()
}

#[test]
fn a_violation_lasts_until_all_is_fine_and_acts_once_in_a_cooldown() {
    let keeper = keep(DISK, false, exactly(&[0.29, 0.31, 0.29, 0.31, 0.15, 0.31, 0.05, 0.29, 0.29, 0.4]));
    let conduct = keeper.conduct();
    assert_eq!(conduct.rules[0].violated, [[1.0, 5.0], [9.0, 9.0]]);
    let actions = conduct.actions.iter().map(|it| (it.at_s, it.sensors[0].before, it.sensors[0].after));
    assert_eq!(
        Vec::from_iter(actions),
        [(1.0, Some(0.31), Some(0.31)), (4.0, Some(0.15), Some(0.05)), (9.0, Some(0.4), None)]
    );
    assert!((conduct.actions[1].degree - 0.25).abs() < 1e-9);
}

#[test]
fn a_doubtful_or_missing_reading_sets_nothing_off() {
    let readings = [None, Some(Reading { value: 0.6, interval: [0.2, 0.9] })];
    assert!(keep(DISK, false, readings).conduct().actions.is_empty());
    let mut negated = keep(&DISK.replace(r#"when = "disk""#, r#"when = "not disk""#), false, [None; 5]);
    negated.close(5.0, &[None], |_| true);
    assert!(negated.conduct().actions.is_empty() && negated.conduct().rules[0].highest_degree.is_none());
    assert!(negated.conduct().doubts[0].contains("disk never had a reading"));
}

#[test]
fn a_run_is_failed_once_and_not_in_a_dry_run() {
    let text = DISK.replace(r#"log = "the disk is slow""#, "fail = 7");
    for (dry_run, status) in [(false, Some(7)), (true, None)] {
        let keeper = keep(&text, dry_run, exactly(&[0.9; 10]));
        assert_eq!((keeper.conduct().status, keeper.conduct().actions.len()), (status, 1));
    }
}

#[test]
fn only_what_changes_the_job_is_recorded_again_and_again() {
    let recorded = |outcome: Outcome| {
        let mut keeper = Keeper::new(parse(DISK).unwrap(), false);
        for second in 0..30 {
            for deed in keeper.judge(second.into(), &exactly(&[0.9])) {
                keeper.record(deed, outcome.clone());
            }
        }
        Vec::from_iter(keeper.conduct().actions.iter().map(|action| action.failed))
    };
    assert_eq!(recorded(Outcome::Failed("no".into())), [true]);
    assert_eq!(recorded(Outcome::Needless("left it at 8".into())), [false]);
    assert_eq!(recorded(Outcome::Done("set it from 1 to 8".into())), [false; 10]);
}

#[test]
fn the_record_of_a_long_run_is_bounded_and_keeps_the_cooldown() {
    let mut random = fastrand::Rng::with_seed(8);
    let keeper = keep(DISK, false, (0..20_000).map(|_| random.bool().then(|| Reading::exactly(random.f64()))));
    let conduct = keeper.conduct();
    assert!(conduct.actions.len() == 256 && conduct.missing_actions > 1000 && conduct.rules[0].violated.len() == 64);
    assert!(conduct.actions.windows(2).all(|pair| pair[1].at_s - pair[0].at_s >= 3.0));
}

#[test]
fn a_file_means_the_same_however_it_is_saved() {
    let shouted = DISK.replace("disk-wait", "Disk_Wait").replace("2s", "2S");
    for text in [DISK.replace('\n', "\r\n"), format!("\u{feff}{DISK}"), DISK.replace(" = ", "\t=\t"), shouted] {
        assert_eq!(parse(&text), parse(DISK), "{text:?}");
    }
}

#[test]
fn every_actuator_is_read() {
    let more = r#"fail = 3
        run = ["notify", "$HOME"]
        signal = "usr1"
        affinity = "0-2,5"
        nice = 4
        set = { variable = "depth", type = "int", multiply = 2, limit = 64 }"#;
    let intents = Vec::from_iter(parse(DISK.to_owned() + more).unwrap().actions().skip(1).map(Action::intent));
    assert_eq!(
        intents.join("; "),
        "fail the run with status 3; multiply depth by 2; confine the job to processors 0,1,2,5; \
         set the job's niceness to 4; run notify $HOME; send SIGUSR1"
    );
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    let log = r#"log = "the disk is slow""#;
    for (old, new, said) in [
        ("disk-wait", "disk-wiat", "line 4: unknown metric `disk-wiat`; did you mean `disk-wait`?"),
        ("window", "Window", "line 5: unknown key `Window`; did you mean `window`?"),
        ("\"2s\"", "\"soon\"", "line 5: \"soon\" is not a length of time"),
        ("= 30", "= 0.3", "line 7: this is in percent: write 30 for 30%"),
        ("= 30", "= 10", "line 3: the sensor `disk` needs a gap"),
        ("metric = \"disk-wait\"", "finding = \"wait/dusk\"", "line 4: unknown hypothesis"),
        ("window", "probe", "line 3: the sensor `disk` needs just one of"),
        ("when = \"disk", "when = \"disk and dusk", "line 11: unknown sensor `dusk`"),
        (log, "", "line 11: this rule does nothing"),
        (log, "fail = 0", "line 13: a status is a whole number from 1 to 255"),
        (log, "signal = \"TERN\"", "line 13: unknown signal `TERN`; did you mean `TERM`?"),
        (log, "set = { variable = \"n\", to = 1 }", "line 13: say the variable's `type`"),
        (log, "set = { variable = \"n\", type = \"int\", add = 1 }", "line 13: `set` needs either"),
        (log, "set = { variable = \"n\", type = \"int\", to = 1.5 }", "line 13: 1.5 is not a whole number"),
    ] {
        let error = parse(DISK.replacen(old, new, 1)).unwrap_err();
        assert!(error.contains(said), "{new}: {error}");
    }
}

#[test]
fn a_damaged_file_is_never_a_panic() {
    let mut random = fastrand::Rng::with_seed(8);
    let refused = (0..500).filter(|_| {
        let mut bytes = DISK.as_bytes().to_vec();
        let (from, to) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
        bytes[to] = if random.bool() { bytes[from] } else { random.u8(..) };
        parse(bytes).is_err()
    });
    assert!(refused.count() > 250);
}
