//! Who sent to whom. Neighbouring ranks share a row and a column where there are many.

use std::collections::BTreeMap;

use super::tally::{Population, Tally};
use crate::view::{MatrixCell, MessageMatrix};

#[derive(Default)]
pub(super) struct Matrix {
    highest_rank: u32,
    /// Two to this power of ranks share a row.
    coarseness: u32,
    cells: BTreeMap<(u32, u32), Tally>,
}

impl Matrix {
    pub(super) fn admit(&mut self, rank: u32) {
        self.highest_rank = self.highest_rank.max(rank);
        while self.highest_rank >> self.coarseness >= MessageMatrix::LONGEST_SIDE {
            self.coarseness += 1;
            for ((from, to), tally) in std::mem::take(&mut self.cells) {
                self.cells.entry((from / 2, to / 2)).or_default().merge(&tally);
            }
        }
    }

    pub(super) fn cell(&mut self, from: u32, to: u32) -> &mut Tally {
        self.admit(from.max(to));
        self.cells.entry((from >> self.coarseness, to >> self.coarseness)).or_default()
    }

    pub(super) fn view(&self, population: Population) -> MessageMatrix {
        let cells = self.cells.iter();
        MessageMatrix {
            ranks_per_cell: 1 << self.coarseness,
            side: (self.highest_rank >> self.coarseness) + 1,
            cells: cells
                .map(|(&(from, to), tally)| MatrixCell { from, to, traffic: tally.traffic(population) })
                .collect(),
        }
    }
}
