use whyslow_metrics::{MessageReport, Unpaired, Volume};

use super::*;
use crate::view::Estimate;

fn end(key: u64, is_send: bool, [posted, awaited, done]: [u64; 3]) -> MessageEnd {
    let [posted, awaited, done] = [posted, awaited, done].map(Duration::from_secs);
    let (rank, to) = if is_send { (0, Some(1)) } else { (1, None) };
    MessageEnd { key, is_send, rank, to, bytes: 8, weight: 1.0, posted, awaited, done, ..MessageEnd::default() }
}

fn view_of(reports: impl IntoIterator<Item = MessageReport>) -> MessagesView {
    let mut messages = Messages::default();
    for report in reports {
        let report = MessageReport { ranks: Ranks::one(0), ..report };
        messages.take(&mut Batch { messages: vec![report], ..Batch::default() });
    }
    messages.view(true).unwrap()
}

fn one_by_one(ends: impl IntoIterator<Item = MessageEnd>) -> MessagesView {
    view_of(ends.into_iter().map(|end| MessageReport { ends: vec![end], ..MessageReport::default() }))
}

#[test]
fn waiting_is_put_down_to_the_end_that_came_late() {
    let timing = |send, receive| {
        let timing = one_by_one([end(1, false, receive), end(1, true, send)]).total.timing.unwrap();
        [timing.latency_s, timing.late_sender_s, timing.late_receiver_s]
    };
    assert_eq!(timing([5, 5, 6], [0, 2, 7]), [2.0, 3.0, 0.0]);
    assert_eq!(timing([1, 1, 6], [5, 5, 7]), [6.0, 0.0, 4.0]);
    // The message was buffered, so nobody waited.
    assert_eq!(timing([1, 1, 1], [5, 5, 5]), [4.0, 0.0, 0.0]);
}

#[test]
fn ends_that_may_not_belong_together_are_not_paired() {
    let (send, receive) = (|key| end(key, true, [5; 3]), |key| end(key, false, [6; 3]));
    let view = one_by_one([
        send(1),
        MessageEnd { doubt: Some(Unpaired::Wildcard), ..receive(1) },
        send(2),
        MessageEnd { bytes: 9, ..receive(2) },
        send(3),
        end(3, false, [4; 3]),
        send(4),
    ]);
    assert_eq!(view.unpaired, [(Unpaired::Mismatch, 2), (Unpaired::Wildcard, 1), (Unpaired::OneEnd, 1)]);
    assert_eq!((view.total.samples, view.total.timing, view.timeline.len()), (4, None, 0));
}

#[test]
fn intervals_hold_the_truth_nineteen_times_in_twenty() {
    const RUNS: u32 = 400;
    let mut random = fastrand::Rng::with_seed(3);
    // Each stretch has so many messages of the tag, and its odds. With none, the layer is dormant.
    let plans: [&[(u64, u64)]; 4] = [&[(3000, 16)], &[(600, 128)], &[(200, 1), (2000, 256)], &[(300, 0), (2000, 8)]];
    for plan in plans {
        let (mut held, mut width) = ([0; 2], 0.0);
        for _ in 0..RUNS {
            let (mut truth, mut report) = (Volume::default(), MessageReport::default());
            for odds in plan.iter().flat_map(|&(count, odds)| (0..count).map(move |_| odds)) {
                let message = Volume { messages: 1, bytes: random.u64(1..1000) };
                truth += message;
                if odds == 0 {
                    report.dormant += message;
                } else if random.u64(..odds) == 0 {
                    let (bytes, weight) = (message.bytes, odds as f64);
                    report.ends.push(MessageEnd { bytes, weight, ..end(random.u64(..), true, [0; 3]) });
                }
            }
            // The exact total must not give the answer away.
            report.sent = Volume { messages: 100 * truth.messages, bytes: 100 * truth.bytes };
            let Some(TagTraffic { traffic, .. }) = view_of([report]).tags.pop() else { continue };
            let holds = |Estimate { interval: [low, high], .. }, truth: u64| (low..=high).contains(&(truth as f64));
            held[0] += u32::from(holds(traffic.messages, truth.messages));
            held[1] += u32::from(holds(traffic.bytes, truth.bytes));
            width += (traffic.messages.interval[1] - traffic.messages.interval[0]) / truth.messages as f64;
        }
        assert!(held.iter().all(|&held| held >= RUNS * 93 / 100), "{plan:?}: {held:?}");
        assert!(width / f64::from(RUNS) < 2.5, "{plan:?}: {width}");
    }
}

#[test]
fn tables_stay_small_for_ten_thousand_ranks_and_lose_nothing() {
    const SENT: u64 = 100_000;
    let mut random = fastrand::Rng::with_seed(4);
    let ends = (0..SENT).flat_map(|key| {
        let (rank, to, tag) = (key as u32 / 10, Some(random.u32(..=key as u32 / 10)), key as i32);
        let receive = key.is_multiple_of(10).then(|| end(key, false, [1; 3]));
        [MessageEnd { rank, to, tag, ..end(key, true, [0, 0, key]) }].into_iter().chain(receive)
    });
    let mut ends = ends.collect::<Vec<_>>().into_iter();
    let sent = Volume { messages: 1000, bytes: 8000 };
    let view = view_of((0..100).map(|_| MessageReport {
        sent,
        ends: ends.by_ref().take(1100).collect(),
        ..Default::default()
    }));
    assert_eq!((view.matrix.side, view.matrix.ranks_per_cell), (40, 256));
    assert_eq!((view.tags.len(), view.timeline.len()), (MOST_ROWS + 1, MOST_ON_TIMELINE));
    assert_eq!(view.matrix.cells.iter().map(|cell| cell.traffic.messages.value).sum::<f64>(), SENT as f64);
    assert_eq!(view.tags.iter().map(|row| row.traffic.samples).sum::<u64>(), SENT);
    assert_eq!((view.unpaired, view.sizes[0].bytes), (vec![(Unpaired::OneEnd, SENT * 9 / 10)], [8, 15]));
}
