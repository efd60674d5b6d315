//! An MPI job's sampled messages, as rows of tables and as a matrix of any size.

use std::cmp::Reverse;

use whyslow_consultant::{MessageMatrix, MessagesView, Traffic};
use whyslow_metrics::{Frame, Ranks};

/// A way to divide the messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    Site,
    Peers,
    Tag,
    Size,
}

/// What a row's messages have in common. A site or a tag is absent in the row of all the rest.
#[derive(Clone, Debug, PartialEq)]
pub enum Key<'a> {
    Site { frame: Option<&'a Frame>, is_send: bool },
    Peers { from: Ranks, to: Ranks },
    Tag(Option<i32>),
    Size([u64; 2]),
}

impl By {
    pub const ALL: [Self; 4] = [Self::Site, Self::Peers, Self::Tag, Self::Size];

    /// Sizes are in order, and otherwise the most messages come first.
    pub fn rows(self, messages: &MessagesView) -> Vec<(Key<'_>, &Traffic)> {
        match self {
            Self::Site => Vec::from_iter(
                messages
                    .sites
                    .iter()
                    .map(|it| (Key::Site { frame: it.site.as_deref(), is_send: it.is_send }, &it.traffic)),
            ),
            Self::Tag => messages.tags.iter().map(|it| (Key::Tag(it.tag), &it.traffic)).collect(),
            Self::Size => messages.sizes.iter().map(|it| (Key::Size(it.bytes), &it.traffic)).collect(),
            Self::Peers => {
                let ranks = |index| block(messages, index, messages.matrix.ranks_per_cell);
                let mut cells = Vec::from_iter(&messages.matrix.cells);
                cells.sort_by_key(|cell| Reverse(cell.traffic.messages.value as u64));
                cells.iter().map(|it| (Key::Peers { from: ranks(it.from), to: ranks(it.to) }, &it.traffic)).collect()
            }
        }
    }
}

/// The last block ends with the last rank.
fn block(messages: &MessagesView, index: u32, length: u32) -> Ranks {
    let first = index.saturating_mul(length.max(1));
    let last_rank = messages.ranks.runs().last().map(|(_, last)| *last).filter(|last| *last >= first);
    vec![(first, first.saturating_add(length.saturating_sub(1)).min(last_rank.unwrap_or(u32::MAX)))].into()
}

/// What a matrix adds up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Measure {
    #[default]
    Messages,
    Bytes,
    /// Seconds in which either end waited for the other to arrive.
    Waiting,
}

impl Measure {
    pub const ALL: [Self; 3] = [Self::Messages, Self::Bytes, Self::Waiting];

    fn of(self, traffic: &Traffic) -> Option<f64> {
        let value = match self {
            Self::Messages => traffic.messages.value,
            Self::Bytes => traffic.bytes.value,
            Self::Waiting => {
                traffic.timing.map(|it| (it.late_sender_s + it.late_receiver_s) * traffic.messages.value)?
            }
        };
        (0.0..1e30).contains(&value).then_some(value)
    }
}

/// Senders by receivers.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    /// The ranks of each row, and of each column.
    pub blocks: Vec<Ranks>,
    /// Absent where no sample measured it.
    pub rows: Vec<Vec<Option<f64>>>,
    pub greatest: f64,
}

impl Matrix {
    /// Neighbouring ranks are added together until a side is no longer than `longest`.
    pub fn new(messages: &MessagesView, measure: Measure, longest: u32) -> Self {
        let MessageMatrix { ranks_per_cell, side, cells } = &messages.matrix;
        let side = (*side).min(MessageMatrix::LONGEST_SIDE);
        let merged = side.div_ceil(longest.max(1)).max(1);
        let blocks = (0..side.div_ceil(merged)).map(|it| block(messages, it, ranks_per_cell.saturating_mul(merged)));
        let blocks: Vec<Ranks> = blocks.collect();
        let mut rows = vec![vec![None; blocks.len()]; blocks.len()];
        for cell in cells.iter().filter(|cell| cell.from < side && cell.to < side) {
            let Some(value) = measure.of(&cell.traffic) else { continue };
            *rows[(cell.from / merged) as usize][(cell.to / merged) as usize].get_or_insert(0.0) += value;
        }
        Self { greatest: rows.iter().flatten().flatten().copied().fold(0.0, f64::max), blocks, rows }
    }

    /// From 0 to 1.
    pub fn part(&self, value: f64) -> f64 {
        if self.greatest > 0.0 { value / self.greatest } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use whyslow_consultant::{Estimate, MatrixCell};

    use super::*;

    #[test]
    fn a_matrix_of_any_size_holds_every_message_and_rank() {
        let traffic = Traffic { messages: Estimate { value: 3.0, interval: [3.0; 2] }, ..Traffic::default() };
        let cells = (0..64).map(|from| MatrixCell { from, to: (from + 1) % 64, traffic }).collect();
        let matrix = MessageMatrix { ranks_per_cell: 157, side: 64, cells };
        let messages = MessagesView { ranks: (0..10_000).collect(), matrix, ..MessagesView::default() };
        for longest in 1..70 {
            let matrix = Matrix::new(&messages, Measure::Messages, longest);
            assert!(matrix.rows.len() <= longest as usize);
            assert_eq!(matrix.rows.iter().flatten().flatten().sum::<f64>(), 192.0);
            assert_eq!(matrix.blocks.iter().collect::<Ranks>(), messages.ranks);
        }
        assert!(Matrix::new(&messages, Measure::Waiting, 8).rows.iter().flatten().all(Option::is_none));
    }
}
