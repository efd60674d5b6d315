//! The HTML report: one file that asks for no other. All of its content is markup; the script only adds controls.

mod chart;
mod flame;
mod graph;
mod mpi;
mod probes;
mod timeline;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use whyslow_store::Run;

use crate::document::Document;
use crate::names::elide;
use crate::page::Tone;
use crate::search::Mark;
use crate::words;
use chart::Axis;
use flame::Flame;
use graph::Graph;
use timeline::Timeline;

const SCRIPT: &str = include_str!("../../templates/report.js");

#[derive(Template)]
#[template(path = "report.html")]
struct Report<'a> {
    run: &'a Run,
    document: Document<'a>,
    axis: Axis,
    graph: Graph,
    timeline: Timeline,
    flames: Vec<Flame>,
    ranks: Option<mpi::Table>,
}

/// The report as a page, with a final newline.
pub fn html(run: &Run) -> String {
    let (view, document) = (&run.view, Document::new(run));
    let (axis, graph) = (Axis::new(view), Graph::new(view, &document.chapters));
    let (timeline, flames) = (Timeline::new(run, &axis), flame::flames(view));
    Report { run, document, axis, graph, timeline, flames, ranks: mpi::rank_table(view) }.to_string() + "\n"
}

impl Report<'_> {
    /// The page's policy lets only the script with this hash run.
    fn script_hash(&self) -> String {
        BASE64_STANDARD.encode(Sha256::digest(SCRIPT))
    }

    /// With the label of its top. Absent if the event never happened.
    fn event_rates(&self, event: &whyslow_consultant::EventView) -> Option<(chart::Plot, String)> {
        let rates = self.axis.values(&event.per_s.histogram);
        let top = rates.iter().flatten().copied().reduce(f64::max).filter(|top| *top > 0.0)?;
        Some((chart::Plot::new(&rates, top)?, crate::events::amount(event, top)))
    }

    /// Where and when it ran, as far as that is known.
    fn origin(&self) -> String {
        let info = &self.run.info;
        let started = i64::try_from(info.started_unix_s).ok().filter(|seconds| *seconds > 0);
        let started = started.and_then(|seconds| chrono::DateTime::from_timestamp(seconds, 0));
        let host = Some(elide(&info.host, 64)).filter(|host| !host.is_empty());
        let parts = [Some("whyslow report".to_owned()), host, started.map(|time| time.to_string())];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}

fn class(tone: &Tone) -> &'static str {
    match tone {
        Tone::Plain => "plain",
        Tone::Strong => "strong",
        Tone::Faint => "faint",
        Tone::Code => "code",
        Tone::Saving => "saving",
        Tone::Warning => "warning",
    }
}

/// A fraction as a CSS length. A file may hold any number.
fn length(fraction: f64) -> String {
    format!("{:.2}%", if fraction > 0.0 { fraction.min(1.0) * 100.0 } else { 0.0 })
}
