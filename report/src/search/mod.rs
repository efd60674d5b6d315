//! The search graph as a labelled tree, for the HTML report and the terminal UI.

mod label;
mod mark;
mod outline;
mod tree;

pub use label::{label, row_label};
pub use mark::Mark;
pub use outline::{Folds, Key, Outline, Row};
pub use tree::{Node, Tree};
