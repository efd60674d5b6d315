//! An MPI job's ranks and hosts, and its messages as matrices, tables and lines over time.

use whyslow_analysis::messages::{By, Matrix, Measure};
use whyslow_analysis::ranks::{self, RankTimes};
use whyslow_consultant::{MessageMatrix, MessagesView, PairedMessage, View};
use whyslow_metrics::Ranks;

use crate::names::elide;
use crate::{hosts, messages};

const MOST_ROWS: usize = 32;
const MOST_RANK_ROWS: usize = 128;
const MOST_HOSTS: usize = 512;
const MOST_LINES: usize = 1000;
const MOST_TICKS: usize = 8;
const NAME_COLUMNS: usize = 40;
/// The least that a cell with any sample is shaded.
const PALEST: f64 = 0.12;

pub(super) struct Table {
    pub(super) heading: &'static str,
    pub(super) headings: &'static [&'static str],
    pub(super) rows: Vec<(String, Vec<String>)>,
    pub(super) left_out: u64,
}

impl Table {
    fn new<T>(
        (heading, headings): (&'static str, &'static [&'static str]),
        items: &[T],
        most: usize,
        row: impl Fn(&T) -> (String, Vec<String>),
    ) -> Option<Self> {
        let (rows, left_out) = (items.iter().take(most).map(row).collect(), items.len().saturating_sub(most) as u64);
        (!items.is_empty()).then_some(Self { heading, headings, rows, left_out })
    }
}

pub(super) fn rank_table(view: &View) -> Option<Table> {
    let row = |times: &RankTimes| (crate::ranks::row_name(times, &view.summary), crate::ranks::cells(times).into());
    Table::new(("", &crate::ranks::HEADINGS), &ranks::times(view), MOST_RANK_ROWS, row)
}

pub(super) fn host_table(view: &View) -> Option<Table> {
    Table::new(("host", &hosts::HEADINGS), ranks::named_hosts(&view.summary), MOST_HOSTS, |host| {
        (elide(&host.name, NAME_COLUMNS), hosts::cells(host).into())
    })
}

pub(super) fn message_tables(sampled: &MessagesView) -> Vec<Table> {
    let table = |by| {
        Table::new((messages::heading(by), &messages::HEADINGS), &By::rows(by, sampled), MOST_ROWS, |(key, traffic)| {
            (messages::name(key), messages::cells(traffic).into())
        })
    };
    By::ALL.into_iter().filter_map(table).collect()
}

pub(super) struct Heat {
    pub(super) caption: String,
    pub(super) side: usize,
    /// The first ranks of some rows and columns, each with its position.
    pub(super) ticks: Vec<(String, u32)>,
    pub(super) cells: Vec<HeatCell>,
}

pub(super) struct HeatCell {
    pub(super) row: usize,
    pub(super) column: usize,
    pub(super) shade: String,
    pub(super) title: String,
}

/// One for each measure that has any value.
pub(super) fn heats(sampled: &MessagesView) -> Vec<Heat> {
    let heat = |measure| {
        let matrix = Matrix::new(sampled, measure, MessageMatrix::LONGEST_SIDE);
        let (blocks, side) = (&matrix.blocks, matrix.blocks.len());
        let values = (0..side).flat_map(|row| (0..side).map(move |column| (row, column)));
        let cells = values.filter_map(|(row, column)| {
            let value = matrix.rows[row][column]?;
            let shade = format!("{:.2}", PALEST + (1.0 - PALEST) * matrix.part(value));
            let title = format!("{} → {}: {}", blocks[row], blocks[column], messages::amount(measure, value));
            Some(HeatCell { row, column, shade, title })
        });
        let tick = |(index, block): (usize, &Ranks)| {
            Some((super::length((index as f64 + 0.5) / side as f64), block.runs().first()?.0))
        };
        (matrix.greatest > 0.0).then(|| Heat {
            caption: format!("{}, up to {}", messages::measure(measure), messages::amount(measure, matrix.greatest)),
            side,
            ticks: blocks.iter().enumerate().step_by(side.div_ceil(MOST_TICKS)).filter_map(tick).collect(),
            cells: cells.collect(),
        })
    };
    Measure::ALL.into_iter().filter_map(heat).collect()
}

/// Paths in a box 1000 by 1000, with rank 0 at the top.
pub(super) struct Flights {
    pub(super) lines: String,
    pub(super) arrivals: String,
    pub(super) last_rank: u32,
}

pub(super) fn flights(view: &View) -> Option<Flights> {
    let (sampled, elapsed_s) = (view.messages.as_ref()?, view.summary.elapsed_s);
    let is_inside = |it: &&PairedMessage| [it.sent_s, it.received_s].iter().all(|at_s| (at_s / elapsed_s).is_finite());
    let shown: Vec<_> = sampled.timeline.iter().filter(is_inside).take(MOST_LINES).collect();
    let last_rank = shown.iter().map(|it| it.from.max(it.to)).max()?.max(ranks::count(view).saturating_sub(1));
    let point = |at_s: f64, rank: u32| {
        let height = (f64::from(rank) + 0.5) / (f64::from(last_rank) + 1.0);
        format!("{:.1} {:.0}", (at_s / elapsed_s).clamp(0.0, 1.0) * 1e3, height * 1e3)
    };
    let line = |it: &&PairedMessage| format!("M{}L{}", point(it.sent_s, it.from), point(it.received_s, it.to));
    Some(Flights {
        lines: shown.iter().map(line).collect(),
        arrivals: shown.iter().map(|it| format!("M{}h0", point(it.received_s, it.to))).collect(),
        last_rank,
    })
}
