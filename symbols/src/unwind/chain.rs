//! Leaving generated code, which has no unwind tables, by the frame pointers that its engine keeps.

use super::{Cursor, End, Registers, Site, Thread};
use crate::machine::WORD;

/// How many words a helper may have pushed without making a frame.
const MOST_PUSHED: usize = 4;

pub(super) fn leave(thread: Thread, cursor: Cursor, site: &Site) -> Result<Cursor, End> {
    let Registers { sp, bp, .. } = cursor.registers;
    let bp = bp.filter(|bp| *bp >= sp && bp % WORD == 0).ok_or(End::NoWayOn)?;
    let caller =
        |slot: u64, ip, bp| Cursor { registers: Registers { ip, sp: slot + WORD, bp: Some(bp) }, is_calling: true };
    // A helper often has no frame, and the chain would then skip the function that its time belongs to.
    if !cursor.is_calling && !matches!(site, Site::Generated(frame) if !frame.function.runtime) {
        for slot in (sp..bp).step_by(WORD as usize).take(MOST_PUSHED) {
            let ip = thread.stack.word(slot)?;
            if thread.space.generated().at(ip.wrapping_sub(1)).is_some() {
                return Ok(caller(slot, ip, bp));
            }
        }
    }
    // An engine that keeps no frame pointers leaves any value here, which no longer copy of the stack would hold.
    let word = |address| thread.stack.word(address).map_err(|_| End::NoWayOn);
    let (outer_bp, ip) = (word(bp)?, word(bp + WORD)?);
    if outer_bp > bp && thread.space.covers(ip) { Ok(caller(bp + WORD, ip, outer_bp)) } else { Err(End::NoWayOn) }
}
