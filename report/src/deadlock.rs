//! Tells a deadlock, thread by thread.

use whyslow_consultant::Place;

use crate::names;
use crate::page::Tone::{Code, Faint, Plain};
use crate::page::{Page, unbroken};
use crate::place;

/// Each thread of the cycle, with what it waits for and its stack.
pub(crate) fn tell(page: &mut Page, indent: &str, cycle: &[Place]) {
    for (waiter, next) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
        let holder = if cycle.len() == 1 { "it".to_owned() } else { format!("thread {}", thread(next)) };
        let wait = match &waiter.object {
            Some(lock) => format!(" waits for {lock}, which {holder} holds"),
            None => format!(" waits for {holder} to end"),
        };
        page.paragraph(indent, &[(Plain, format!("Thread {}{wait}:", thread(waiter)))]);
        let call = waiter.call.iter().map(|call| (Faint, format!("{} <- ", names::function(call))));
        let own = place::brief(waiter).unwrap_or_else(|| "an unknown place".to_owned());
        let callers = waiter
            .callers
            .iter()
            .map(|caller| (Faint, format!(" {}", unbroken(&format!("<- {}", names::function(caller))))));
        page.paragraph(&format!("{indent}  "), &call.chain([(Code, own)]).chain(callers).collect::<Vec<_>>());
    }
}

fn thread(place: &Place) -> String {
    let name = place.thread.as_deref().unwrap_or("?");
    let thread = place.tid.map_or_else(|| name.to_owned(), |tid| unbroken(&format!("{name} ({tid})")));
    if place.ranks.is_empty() { thread } else { format!("{thread} of {}", place.ranks.label()) }
}
