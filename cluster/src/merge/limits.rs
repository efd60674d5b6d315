//! Says on which hosts something could not be seen, once for all that have the same limit.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use whyslow_metrics::{HostId, Limit};

const MOST_TOPICS: usize = 64;

#[derive(Default)]
struct Topic {
    hosts: BTreeSet<HostId>,
    /// In the words of the first of them.
    sentence: String,
    is_news: bool,
}

#[derive(Default)]
pub(super) struct Limits {
    names: BTreeMap<HostId, String>,
    topics: BTreeMap<String, Topic>,
}

impl Limits {
    pub(super) fn name_host(&mut self, host: HostId, name: &str) {
        self.names.insert(host, name.to_owned());
    }

    pub(super) fn note(&mut self, host: HostId, limit: Limit) {
        if self.topics.len() < MOST_TOPICS || self.topics.contains_key(&limit.topic) {
            let topic = self.topics.entry(limit.topic).or_default();
            topic.hosts.insert(host);
            topic.is_news = true;
            if topic.hosts.first() == Some(&host) {
                topic.sentence = limit.sentence;
            }
        }
    }

    pub(super) fn take_news(&mut self) -> Vec<Limit> {
        let tell = |(name, topic): (&String, &mut Topic)| {
            let first = topic.hosts.first().filter(|_| std::mem::take(&mut topic.is_news))?;
            let host = self.names.get(first).cloned().unwrap_or_else(|| format!("host {}", first.0));
            let others = match topic.hosts.len() - 1 {
                0 => String::new(),
                1 => ", and likewise on 1 other host".to_owned(),
                count => format!(", and likewise on {count} other hosts"),
            };
            Some(Limit { topic: name.clone(), sentence: format!("On {host}{others}: {}", topic.sentence) })
        };
        self.topics.iter_mut().filter_map(tell).collect()
    }
}

pub(super) fn lateness(lost: Duration) -> Limit {
    let sentence = format!("{:.1} s of measurements came too late, and are left out.", lost.as_secs_f64());
    Limit { topic: "late".into(), sentence }
}
