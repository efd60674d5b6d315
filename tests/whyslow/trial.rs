//! Tests of findings that do not depend on how many samples a job happens to get.
//!
//! A [`Trial`] lets the job run until the search has found what is expected. A job whose length is fixed is run again
//! by [`with_doubling`]. Either way only a finding that is missing or too coarse gets more time: a false one fails.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use whyslow_store::{Follower, Run};

use crate::back_end::BackEnd;
use crate::sandbox::{Process, Sandbox, has_ended};

/// In percent. A debug build spends the usual budget on itself, and has little left for samples.
pub(crate) const AMPLE_BUDGET: u32 = 10;
/// However soon the right finding comes, a false one has this long to appear.
const SHORTEST: Duration = Duration::from_millis(1500);
const DEADLINE: Duration = Duration::from_secs(120);
const SCALES: [u32; 5] = [1, 2, 4, 8, 16];

/// Pairs of a JSON pointer into a finding and some text that the value there contains.
pub(crate) type Details<'a> = &'a [(&'a str, &'a str)];

pub(crate) fn findings(report: &Value) -> impl Iterator<Item = &Value> {
    report["findings"].as_array().unwrap().iter()
}

pub(crate) fn has_finding(report: &Value, hypothesis: &str, details: Details) -> bool {
    findings(report).any(|finding| {
        let has =
            |&(pointer, text): &(&str, &str)| finding.pointer(pointer).is_some_and(|at| at.to_string().contains(text));
        finding["hypothesis"] == hypothesis && details.iter().all(has)
    })
}

/// Calls `attempt` with 1, 2, 4 and so on, by which it multiplies its job's length, until it succeeds.
/// It asserts what must hold at any length, and its error says what a longer job might yet show.
#[track_caller]
pub(crate) fn with_doubling<T>(mut attempt: impl FnMut(u32) -> Result<T, String>) -> T {
    let mut lacks = String::new();
    for scale in SCALES {
        match attempt(scale) {
            Ok(result) => return result,
            Err(lack) => lacks += &format!("at {scale} times the length: {lack}\n"),
        }
    }
    panic!("no job was long enough\n{lacks}");
}

/// `whyslow run` on a job that goes on until the file `stop` exists (`UNTIL_STOPPED` in `common.h`).
/// It leaves the run in the sandbox's file `run`, in place of an earlier trial's.
pub(crate) struct Trial<'a> {
    sandbox: &'a Sandbox,
    job: &'a str,
    wrapper: &'a str,
    options: &'a str,
    budget: u32,
    is_false: Box<dyn Fn(&Value) -> bool + 'a>,
}

/// What whyslow gave at the end of a trial.
pub(crate) struct Verdict {
    pub(crate) run: Run,
    pub(crate) report: Value,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl<'a> Trial<'a> {
    pub(crate) fn new(sandbox: &'a Sandbox, job: &'a str) -> Self {
        Self { sandbox, job, wrapper: "", options: "", budget: AMPLE_BUDGET, is_false: Box::new(|_| false) }
    }

    pub(crate) fn on(self, back_end: BackEnd) -> Self {
        Self { wrapper: back_end.wrapper(), ..self }
    }

    /// Words for the shell, before `whyslow`.
    pub(crate) fn under(self, wrapper: &'a str) -> Self {
        Self { wrapper, ..self }
    }

    pub(crate) fn options(self, options: &'a str) -> Self {
        Self { options, ..self }
    }

    pub(crate) fn budget(self, budget: u32) -> Self {
        Self { budget, ..self }
    }

    /// A final JSON report of which this holds fails the test, and is never tried again.
    pub(crate) fn forbid(self, is_false: impl Fn(&Value) -> bool + 'a) -> Self {
        Self { is_false: Box::new(is_false), ..self }
    }

    /// Stops the job once this holds of the JSON report. It must hold of the final one too.
    #[track_caller]
    pub(crate) fn until(&self, is_found: impl Fn(&Value) -> bool) -> Verdict {
        self.until_run(|run| is_found(&serde_json::from_str(&whyslow_report::json(run)).unwrap()))
    }

    /// The same, for what is only in the run file.
    #[track_caller]
    pub(crate) fn until_run(&self, is_found: impl Fn(&Run) -> bool) -> Verdict {
        let Self { sandbox, job, wrapper, options, budget, is_false } = self;
        let line = format!("{wrapper} whyslow run --budget {budget} -o run --json report.json {options} -- {job}");
        let deadline = Instant::now() + DEADLINE;
        // The last samples can take back a finding that was only just borne out.
        with_doubling(|scale| {
            sandbox.check("rm -f stop run report.json");
            let mut whyslow = sandbox.start(&line);
            self.follow(&whyslow, Instant::now() + SHORTEST * scale, deadline, &is_found);
            sandbox.touch("stop");
            let outcome = whyslow.finish();
            assert!(outcome.status.success(), "{line}: {outcome:?}");
            let (run, report) = (whyslow_store::load(sandbox.path("run")).unwrap(), sandbox.json("report.json"));
            assert!(!is_false(&report), "{line}: a false finding in\n{}", outcome.stderr);
            if is_found(&run) {
                return Ok(Verdict { run, report, stdout: outcome.stdout, stderr: outcome.stderr });
            }
            let lack = format!("{line}: what was expected is not in\n{}", outcome.stderr);
            assert!(Instant::now() < deadline, "{lack}");
            Err(lack)
        })
    }

    /// A follower, unlike a reader, makes whyslow save often.
    fn follow(&self, whyslow: &Process, earliest: Instant, deadline: Instant, is_found: impl Fn(&Run) -> bool) {
        let (mut follower, mut is_there) = (None::<Follower>, false);
        while Instant::now() < if is_there { earliest } else { deadline } && !has_ended(whyslow.pid()) {
            thread::sleep(Duration::from_millis(50));
            // The file may not be there yet, or be in the middle of a save.
            let saved = match &mut follower {
                Some(follower) => follower.reload().ok().flatten(),
                None => Follower::open(&self.sandbox.path("run")).ok().map(|(opened, run)| {
                    follower = Some(opened);
                    run
                }),
            };
            is_there = saved.map_or(is_there, |run| is_found(&run));
        }
    }
}
