//! The views of ranks, hosts and messages.

use rusqlite::params;
use whyslow_analysis::messages::{By, Key};
use whyslow_analysis::ranks;
use whyslow_metrics::Frame;

use super::{View, listed, name_of, positive};

pub(super) const RANKS: View = view!(ranks(run), for times in ranks::times(&run.view) => {
    mpi_rank: INTEGER = times.ranks.sole(),
    mpi_ranks: TEXT = listed(&times.ranks),
    copies: INTEGER = times.ranks.count(),
    rank_host: TEXT = ranks::confining_host(run, times.host),
    life_s: REAL = times.life_s,
    computing_s: REAL = times.computing_s,
    mpi_s: REAL = times.mpi_s,
    late_s: REAL = times.late_s,
});

pub(super) const HOSTS: View = view!(hosts(run), for host in &run.view.summary.hosts => {
    name: TEXT = host.name,
    state: TEXT = name_of(host.state),
    heard_at_s: REAL = host.heard_at_s,
    mpi_ranks: TEXT = listed(&host.ranks),
    clock_offset_s: REAL = host.clock.map(|clock| clock.offset_s),
    clock_error_s: REAL = host.clock.map(|clock| clock.error_s),
});

pub(super) const MESSAGES: View = view!(messages(run), for (key, traffic) in run.view.messages.iter().flat_map(|messages| {
    By::ALL.into_iter().flat_map(|by| by.rows(messages))
}) => {
    divided_by: TEXT = match key {
        Key::Site { is_send: true, .. } => "send",
        Key::Site { is_send: false, .. } => "receive",
        Key::Peers { .. } => "peers",
        Key::Tag(_) => "tag",
        Key::Size(_) => "size",
    },
    function: TEXT = site(&key).map(|frame| &frame.function.name),
    file: TEXT = site(&key).and_then(|frame| frame.file.as_deref()),
    line: INTEGER = site(&key).and_then(|frame| frame.line),
    from_ranks: TEXT = if let Key::Peers { from, .. } = &key { listed(from) } else { None },
    to_ranks: TEXT = if let Key::Peers { to, .. } = &key { listed(to) } else { None },
    tag: INTEGER = if let Key::Tag(tag) = key { tag } else { None },
    min_size: INTEGER = if let Key::Size([least, _]) = key { i64::try_from(least).ok() } else { None },
    max_size: INTEGER = if let Key::Size([_, most]) = key { i64::try_from(most).ok() } else { None },
    messages: REAL = traffic.messages.value,
    messages_low: REAL = traffic.messages.interval[0],
    messages_high: REAL = traffic.messages.interval[1],
    bytes: REAL = traffic.bytes.value,
    bytes_low: REAL = traffic.bytes.interval[0],
    bytes_high: REAL = traffic.bytes.interval[1],
    samples: INTEGER = positive(traffic.samples),
    pairs: INTEGER = i64::try_from(traffic.timing.map_or(0, |timing| timing.pairs)).ok(),
    latency_s: REAL = traffic.timing.map(|timing| timing.latency_s),
    max_latency_s: REAL = traffic.timing.map(|timing| timing.longest_latency_s),
    late_sender_s: REAL = traffic.timing.map(|timing| timing.late_sender_s),
    late_receiver_s: REAL = traffic.timing.map(|timing| timing.late_receiver_s),
});

pub(super) const MESSAGE_SAMPLES: View = view!(message_samples(run), for message in run.view.messages.iter().flat_map(|messages| &messages.timeline) => {
    from_rank: INTEGER = message.from,
    to_rank: INTEGER = message.to,
    tag: INTEGER = message.tag,
    bytes: INTEGER = i64::try_from(message.bytes).ok(),
    sent_s: REAL = message.sent_s,
    received_s: REAL = message.received_s,
});

fn site<'a>(key: &Key<'a>) -> Option<&'a Frame> {
    if let Key::Site { frame, .. } = key { *frame } else { None }
}
