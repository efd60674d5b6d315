//! One pane for each tab. Each keeps its state while another is up.

use crate::chrome::tabs::Tab;
use crate::findings::FindingsPane;
use crate::grid::GridPane;
use crate::mpi::MpiPane;
use crate::orders::{Control, Options};
use crate::output::OutputPane;
use crate::pane::Pane;
use crate::probes::ProbesPane;
use crate::search::SearchPane;
use crate::source::SourcePane;
use crate::timeline::TimelinePane;

pub(crate) struct Panes {
    pub(crate) search: SearchPane,
    findings: FindingsPane,
    grid: GridPane,
    pub(crate) source: SourcePane,
    timeline: TimelinePane,
    pub(crate) output: OutputPane,
    probes: ProbesPane,
    mpi: MpiPane,
}

impl Panes {
    pub(crate) fn new(options: &Options) -> Self {
        Self {
            search: SearchPane::new(options.control != Control::None),
            findings: FindingsPane::default(),
            grid: GridPane::default(),
            source: SourcePane::default(),
            timeline: TimelinePane::default(),
            output: OutputPane::new(options.output.clone()),
            probes: ProbesPane::default(),
            mpi: MpiPane::default(),
        }
    }

    pub(crate) fn get(&mut self, tab: Tab) -> &mut dyn Pane {
        match tab {
            Tab::Search => &mut self.search,
            Tab::Findings => &mut self.findings,
            Tab::Grid => &mut self.grid,
            Tab::Source => &mut self.source,
            Tab::Timeline => &mut self.timeline,
            Tab::Output => &mut self.output,
            Tab::Probes => &mut self.probes,
            Tab::Mpi => &mut self.mpi,
        }
    }
}
