//! What each sheet of the MPI view holds.

use whyslow_analysis::messages::{By, Key};
use whyslow_analysis::ranks;
use whyslow_consultant::View;
use whyslow_report::names::safe;
use whyslow_report::words::capitalised;
use whyslow_report::{hosts, messages};

use crate::pane::SourceTarget;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Sheet {
    #[default]
    Ranks,
    Hosts,
    Matrix,
    Messages(By),
}

/// Its text is safe to print.
#[derive(Default)]
pub(super) struct Table {
    pub(super) headings: &'static [&'static str],
    pub(super) rows: Vec<Row>,
}

pub(super) struct Row {
    pub(super) name: String,
    /// One for each heading.
    pub(super) cells: Vec<String>,
    pub(super) source: Option<SourceTarget>,
}

impl Sheet {
    /// Never empty.
    pub(super) fn of(view: &View) -> Vec<Self> {
        let hosts = (view.summary.hosts.len() > 1).then_some(Self::Hosts);
        let messages = [Self::Matrix].into_iter().chain(By::ALL.map(Self::Messages));
        [Self::Ranks].into_iter().chain(hosts).chain(messages.filter(|_| view.messages.is_some())).collect()
    }

    pub(super) fn name(self) -> String {
        match self {
            Self::Ranks => "ranks".to_owned(),
            Self::Hosts => "hosts".to_owned(),
            Self::Matrix => "matrix".to_owned(),
            Self::Messages(by) => format!("by {}", messages::heading(by)),
        }
    }

    pub(super) fn table(self, view: &View) -> Table {
        match (self, &view.messages) {
            (Self::Ranks, _) => {
                use whyslow_report::ranks::{HEADINGS, cells, row_name};
                let row =
                    |times| Row { name: row_name(times, &view.summary), cells: cells(times).into(), source: None };
                Table { headings: &HEADINGS, rows: ranks::times(view).iter().map(row).collect() }
            }
            (Self::Hosts, _) => {
                let rows = view.summary.hosts.iter();
                let rows =
                    rows.map(|host| Row { name: safe(&host.name), cells: hosts::cells(host).into(), source: None });
                Table { headings: &hosts::HEADINGS, rows: rows.collect() }
            }
            (Self::Messages(by), Some(sampled)) => {
                let row = |(key, traffic)| Row {
                    name: messages::name(&key),
                    cells: messages::cells(traffic).into(),
                    source: source(&key),
                };
                Table { headings: &messages::HEADINGS, rows: by.rows(sampled).into_iter().map(row).collect() }
            }
            (Self::Matrix | Self::Messages(_), _) => Table::default(),
        }
    }

    pub(super) fn note(self, view: &View) -> String {
        match (self, &view.messages) {
            (Self::Hosts, _) => "A clock's offset is from the front end's, and is taken out of every time.".to_owned(),
            (Self::Ranks, _) | (_, None) => "Each rank's main thread. Ranks that behave alike share a row, which \
                shows their mean. Waiting for late ranks is part of the time in MPI."
                .to_owned(),
            (_, Some(sampled)) => format!("{} {}", capitalised(&messages::summary(sampled)), messages::gaps(sampled)),
        }
    }
}

fn source(key: &Key) -> Option<SourceTarget> {
    let Key::Site { frame: Some(frame), .. } = key else { return None };
    Some(SourceTarget::of_frame(frame))
}
