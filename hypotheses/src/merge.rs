//! Adds the entries of a file to a catalogue, with a default for each key that they leave out.

use std::sync::Arc;

use toml::Spanned;
use whyslow_metrics::{Axis, Group, Metric};
use whyslow_userfile::{Mistake, Text, nearest, text, unknown};

use crate::file::{Entry, File, GroupEntry};
use crate::hypothesis::Advice;
use crate::template::Template;
use crate::{Catalogue, Hypothesis};

impl Catalogue {
    pub(crate) fn merge(&mut self, file: File, built_in: bool) -> Result<(), Mistake> {
        for entry in &file.groups.0 {
            self.groups.push(group(entry)?);
        }
        let mut waiting = file.hypotheses.0;
        while !waiting.is_empty() {
            let is_ready = |entry: &Entry| entry.parent.as_ref().is_none_or(|parent| self.named(parent).is_some());
            let Some(ready) = waiting.iter().position(is_ready) else { return Err(self.lost_parent(&waiting)) };
            let entry = waiting.remove(ready);
            match self.hypotheses.iter_mut().find(|known| known.name == text(&entry.name)) {
                Some(known) => {
                    check_same_test(known, &entry)?;
                    apply(known, entry)?;
                }
                None => {
                    let mut hypothesis = self.defaults(&entry, built_in)?;
                    apply(&mut hypothesis, entry)?;
                    self.hypotheses.push(hypothesis);
                }
            }
        }
        Ok(())
    }

    fn named(&self, name: &Spanned<Text>) -> Option<&Hypothesis> {
        self.find(text(name)).map(|id| &self[id])
    }

    fn names(&self) -> Vec<&str> {
        self.hypotheses.iter().map(|hypothesis| hypothesis.name.as_str()).collect()
    }

    /// Why none of `waiting` has its parent in the catalogue.
    fn lost_parent(&self, waiting: &[Entry]) -> Mistake {
        let mut lineage: Vec<&str> = Vec::new();
        let mut entry = &waiting[0];
        loop {
            lineage.push(text(&entry.name));
            let parent = entry.parent.as_ref().unwrap_or(&entry.name);
            if let Some(start) = lineage.iter().position(|name| *name == text(parent)) {
                let cycle = lineage[start..].join(" -> ");
                let cause = format!("the parents form a cycle, {cycle} -> {}; remove one of them", text(parent));
                return Mistake::at(parent.span(), cause);
            }
            let Some(next) = waiting.iter().find(|other| text(&other.name) == text(parent)) else {
                let mut names = self.names();
                names.extend(waiting.iter().map(|other| text(&other.name)).filter(|name| !lineage.contains(name)));
                return Mistake::at(parent.span(), unknown("parent", text(parent), &names));
            };
            entry = next;
        }
    }

    /// A new hypothesis that tests what `entry` says, and has none of its words yet.
    fn defaults(&self, entry: &Entry, built_in: bool) -> Result<Hypothesis, Mistake> {
        let name = text(&entry.name);
        let parent = entry.parent.as_ref().and_then(|parent| self.named(parent));
        let scope = self.scope(entry)?.or_else(|| parent?.scope.clone());
        let metric = entry.metric.as_ref().map(|metric| metric.get_ref().0).or(parent.map(|parent| parent.metric));
        let metric = metric.unwrap_or(Metric::TotalTime);
        if metric == Metric::TotalTime && scope.is_none() {
            let remedy = match nearest(name, &self.names()) {
                Some(known) => format!("did you mean `{known}`? If not, give"),
                None => "give".to_owned(),
            };
            let cause = format!(
                "`{name}` is new, and does not say which time to test; {remedy} it `functions`, a `group` or a `metric`"
            );
            return Err(Mistake::at(entry.name.span(), cause));
        }
        if let Some(cause) = untestable(metric, scope.is_some()).filter(|_| !built_in) {
            return Err(Mistake::at(entry.metric.as_ref().map_or(entry.name.span(), Spanned::span), cause));
        }
        let alike = self.hypotheses.iter().find(|known| known.built_in && known.metric == metric);
        let (activity, title) = match (&scope, alike.map(|alike| &alike.activity)) {
            (Some(scope), Some(doing)) => (format!("{doing} under {scope}"), format!("Time {doing} under {scope}")),
            (Some(scope), None) => (format!("under {scope}"), format!("Time under {scope}")),
            (None, doing) => (doing.map_or("here", String::as_str).to_owned(), name.to_owned()),
        };
        Ok(Hypothesis {
            name: name.to_owned(),
            built_in,
            parent: parent.map(|parent| parent.name.clone()),
            metric,
            scope,
            threshold: None,
            refine: if built_in { Vec::new() } else { vec![Axis::Code, Axis::Machine] },
            topic: name.to_owned(),
            activity,
            titles: vec![Template::literal(title)],
            advice: Vec::new(),
        })
    }

    fn scope(&self, entry: &Entry) -> Result<Option<Arc<Group>>, Mistake> {
        let patterns = entry.patterns();
        let Some(name) = &entry.group else {
            return Ok((!patterns.is_empty()).then(|| Arc::new(Group::new(None, patterns))));
        };
        if !patterns.is_empty() {
            return Err(Mistake::at(name.span(), "give a `group` or patterns, not both; a group has its own patterns"));
        }
        let names: Vec<&str> = self.groups.iter().filter_map(|group| group.name.as_deref()).collect();
        let group = self.groups.iter().find(|group| group.name.as_deref() == Some(text(name)));
        group.cloned().map(Some).ok_or_else(|| Mistake::at(name.span(), unknown("group", text(name), &names)))
    }
}

fn group(entry: &GroupEntry) -> Result<Arc<Group>, Mistake> {
    let (name, patterns) = (text(&entry.name), entry.patterns());
    if patterns.is_empty() {
        let cause = format!("the group `{name}` is empty; give it `functions`, `modules` or `files`");
        return Err(Mistake::at(entry.name.span(), cause));
    }
    Ok(Arc::new(Group::new(Some(name.to_owned()), patterns)))
}

fn untestable(metric: Metric, is_scoped: bool) -> Option<&'static str> {
    match metric {
        Metric::SmallCallTime => {
            Some("short calls have no share to test; to change their advice, use the built-in name")
        }
        Metric::DeadlockTime => Some("a deadlock has no share to test; to change its advice, use its built-in name"),
        Metric::ProcessorWait | Metric::ThrottledTime if is_scoped => {
            Some("waiting for a processor has no place in the code; remove the patterns or the group")
        }
        _ => None,
    }
}

/// The summary and the scripts that read reports rely on what each built-in name measures.
fn check_same_test(known: &Hypothesis, entry: &Entry) -> Result<(), Mistake> {
    let parent = entry.parent.as_ref().filter(|parent| known.parent.as_deref() != Some(text(parent)));
    let metric = entry.metric.as_ref().filter(|metric| metric.get_ref().0 != known.metric);
    let is_scoped = entry.group.is_some() || !entry.patterns().is_empty();
    let change = [
        parent.map(|parent| (parent.span(), "parent")),
        metric.map(|metric| (metric.span(), "metric")),
        is_scoped.then(|| (entry.name.span(), "scope")),
    ];
    change.into_iter().flatten().next().map_or(Ok(()), |(span, what)| {
        let name = &known.name;
        let cause = format!("`{name}` is built in, and its {what} cannot be changed; give this hypothesis a new name");
        Err(Mistake::at(span, cause))
    })
}

/// The entry's titles and advice go before those that are there, which remain for findings that they do not fit.
fn apply(hypothesis: &mut Hypothesis, entry: Entry) -> Result<(), Mistake> {
    hypothesis.threshold = entry.threshold.map(|threshold| threshold.0).or(hypothesis.threshold);
    if let Some(axes) = entry.refine {
        hypothesis.refine = axes.0.into_iter().map(|axis| axis.0).collect();
    }
    if let Some(Text(topic)) = entry.topic {
        hypothesis.topic = topic;
    }
    if let Some(Text(activity)) = entry.activity {
        hypothesis.activity = activity;
    }
    hypothesis.titles.splice(..0, entry.titles.0);
    hypothesis.advice.splice(..0, entry.advice.0);

    let lack = match (hypothesis.refine.is_empty(), hypothesis.advice.is_empty()) {
        (true, _) => return Ok(()),
        _ if hypothesis.advice.iter().any(Advice::is_general) => return Ok(()),
        (_, true) => "has no advice; add advice = \"what to do about it\"",
        (_, false) => "has advice only for special cases; add one with no `calls` or `harmless`",
    };
    Err(Mistake::at(entry.name.span(), format!("`{}` {lack}", hypothesis.name)))
}
