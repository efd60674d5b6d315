//! The end of a search: its last save, and its reports.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use whyslow_consultant::Input;
use whyslow_metrics::Limit;
use whyslow_store::Ending;

use super::Search;
use crate::companion::JobOutput;
use crate::console;
use crate::destination::Destination;

/// How much a search saw of what it was meant to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Coverage {
    Whole,
    /// The user ended it early.
    Left,
    Failed,
}

impl Search {
    /// Saves the run, lets the user explore it if the UI is open, and reports. Says whether every file was written.
    pub(crate) fn conclude(&mut self, coverage: Coverage, ending: Option<Ending>) -> bool {
        catch_unwind(AssertUnwindSafe(|| self.write_results(coverage, ending))).unwrap_or_else(|_| {
            self.viewer.close();
            console::print(format!("whyslow: what was last saved is in {}", self.recorder.path().display()));
            false
        })
    }

    fn write_results(&mut self, coverage: Coverage, ending: Option<Ending>) -> bool {
        (self.info.complete, self.info.ending) = (coverage == Coverage::Whole, ending);
        if ending.is_some() && self.output.as_ref().is_some_and(JobOutput::is_empty) {
            self.info.output = None;
        }
        if !self.info.complete {
            let how = if coverage == Coverage::Left { "was ended on request" } else { "failed" };
            let sentence = format!("The search {how} before the job's end, so what came later was not seen.");
            self.consultant.handle(Input::Limit(Limit { topic: "cut short".into(), sentence }));
        }
        self.consultant.handle(Input::Finished);
        self.announce_probes(true);
        self.stream.tell_decisions(&mut self.consultant);
        self.close_contract();
        let mut run = self.run();
        let saved =
            self.recorder.finish(&run).map_err(|error| run.view.limits.push(format!("whyslow {error}."))).is_ok();
        let write_json = |to: Option<Destination>| to.map_or(Ok(()), |to| to.write(whyslow_report::json(&run)));
        let json = write_json(self.json.take_if(|destination| !destination.is_stream()));
        self.stream.end(&run);
        self.viewer.explore(&run);
        let json = json.and(write_json(self.json.take()));
        self.output.take().into_iter().for_each(|output| output.present(ending.is_some()));
        let layout = console::text_options(&io::stderr(), saved.then(|| self.recorder.path()));
        console::print(whyslow_report::text(&run, &layout));
        json.inspect_err(console::complain).is_ok() && saved
    }

    /// For a job that never started: it leaves no run file.
    pub(crate) fn abandon(self) {
        self.agent.finish();
        self.recorder.discard();
        self.output.into_iter().for_each(JobOutput::discard);
    }
}
