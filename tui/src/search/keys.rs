//! The keys of the Search view, for each state that it can be in.

use crate::chrome::keys::key;
use crate::pane::KeyHelp;

const FOLD: KeyHelp = key("Enter", "open", "fold or unfold, as do ← and →; on a leaf, show its source");
const SOURCE: KeyHelp = key("f", "source", "show the source of this row");
const DETAIL: KeyHelp = key("d", "detail", "give the detail the whole view, or go back");
const ALL: KeyHelp = key("a", "unfold all", "unfold everything, or fold it again");
const STEP: KeyHelp = key(", .", "step", "play back: one decision earlier or later");

pub(super) const STEERING: &[KeyHelp] = &[
    key("r", "refine", "test this row afresh, and the costliest places inside it"),
    key("x", "prune", "stop testing this row and all inside it; r undoes that"),
    FOLD,
    SOURCE,
    DETAIL,
    ALL,
];

pub(super) const WATCHING: &[KeyHelp] = &[FOLD, SOURCE, DETAIL, ALL];

pub(super) const FINISHED: &[KeyHelp] =
    &[FOLD, SOURCE, DETAIL, key("Space", "replay", "play the search back as it happened"), ALL, STEP];

pub(super) const PLAYBACK: &[KeyHelp] = &[
    key("Space", "play/pause", "play or pause; a click on the bar goes to that moment"),
    STEP,
    key("< >", "speed", "play half or twice as fast"),
    key("Esc", "leave", "leave playback"),
    FOLD,
    ALL,
];
