//! A `[[sensor]]`.

use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;
use whyslow_analysis::probes;
use whyslow_consultant::{Gauge, Scope, Subject};
use whyslow_hypotheses::{Catalogue, patterns};
use whyslow_metrics::{Firing, Format, Group, Metric, Point, Probe};
use whyslow_userfile::{List, Mistake, Text, choose};

use super::{Field, read, text};
use crate::condition::KEYWORDS;
use crate::sensor::{Range, Sensor, family_of, unit_of};
use crate::values;

const USUAL_WINDOW_S: f64 = 10.0;
const LEAST_FINDING_WINDOW_S: f64 = 4.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table under [[sensor]]")]
pub(super) struct Entry {
    pub(super) name: Spanned<Text>,
    metric: Option<Spanned<Text>>,
    finding: Option<Spanned<Text>>,
    probe: Option<Spanned<Text>>,
    variable: Option<Spanned<Text>>,
    r#type: Field,
    #[serde(default)]
    functions: List<Text>,
    #[serde(default)]
    modules: List<Text>,
    #[serde(default)]
    files: List<Text>,
    process: Option<Text>,
    thread: Option<Text>,
    rank: Option<u32>,
    object: Option<Text>,
    window: Field,
    fine: Field,
    violated: Field,
}

impl Entry {
    pub(super) fn check(&self, catalogue: &Catalogue) -> Result<Sensor, Mistake> {
        let name = text(&self.name);
        let is_word = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if !is_word || KEYWORDS.contains(&name.to_lowercase().as_str()) {
            return Err(self.mistake("needs a name of letters, digits and _, other than and, or and not"));
        }
        let subject = self.subject(catalogue)?;
        let [fine, violated] =
            [&self.fine, &self.violated].map(|end| read(end, |end| values::bound(end, unit_of(&subject))));
        let range = match (fine?, violated?) {
            (None, None) if matches!(subject, Subject::Finding(..)) => Range::AnyAtAll,
            (Some(fine), Some(violated)) if fine != violated => Range::Between { fine, violated },
            (Some(_), Some(_)) => {
                return Err(self.mistake("needs a gap between `fine` and `violated`, or it would flap"));
            }
            _ => return Err(self.mistake("needs both `fine` and `violated`")),
        };
        let window_s = read(&self.window, values::window)?.unwrap_or(USUAL_WINDOW_S);
        if matches!(subject, Subject::Finding(..)) && window_s < LEAST_FINDING_WINDOW_S {
            return Err(
                self.mistake("needs a window of 4 s or more, as findings are slow to end; a `metric` is quicker")
            );
        }
        Ok(Sensor { name: name.into(), gauge: Gauge { subject, window_s }, range })
    }

    fn subject(&self, catalogue: &Catalogue) -> Result<Subject, Mistake> {
        let format = read(&self.r#type, values::format)?;
        let subjects = [
            read(&self.metric, |Text(word)| Ok(Subject::Metric(metric(word)?, self.scope())))?,
            read(&self.finding, |Text(name)| Ok(Subject::Finding(family_of(name, catalogue)?, self.scope())))?,
            read(&self.probe, |Text(text)| counter(text).map(Subject::Probe))?,
            read(&self.variable, |Text(name)| reader(name, format.unwrap_or(Format::Long)).map(Subject::Probe))?,
        ];
        let mut given = subjects.into_iter().flatten();
        match (given.next(), given.next()) {
            _ if format.is_some() && self.variable.is_none() => Err(self.mistake("has a `type`, but no `variable`")),
            (Some(Subject::Probe(_)), None) if self.scope() != Scope::default() => {
                Err(self.mistake("sees the whole job, as a probe or a variable does; take out its focus"))
            }
            (Some(subject), None) => Ok(subject),
            _ => Err(self.mistake("needs just one of `metric`, `finding`, `probe` and `variable`")),
        }
    }

    fn scope(&self) -> Scope {
        let patterns = patterns(&self.functions, &self.modules, &self.files);
        let [process, thread, object] =
            [&self.process, &self.thread, &self.object].map(|it| Some(it.as_ref()?.0.clone()));
        let code = (!patterns.is_empty()).then(|| Arc::new(Group::new(None, patterns)));
        Scope { code, process, thread, rank: self.rank, object }
    }

    fn mistake(&self, predicate: &str) -> Mistake {
        Mistake::at(self.name.span(), format!("the sensor `{}` {predicate}", text(&self.name).escape_debug()))
    }
}

fn metric(word: &str) -> Result<Metric, String> {
    match choose::<Metric>("metric", &word.to_lowercase().replace('_', "-"))? {
        metric if metric.is_proved() => Err(format!("{word} has no share to follow; watch for its `finding` instead")),
        metric => Ok(metric),
    }
}

fn counter(text: &str) -> Result<Probe, String> {
    match probes::parse(text)? {
        probe if probe.reads_variable() => Err("to read a variable, write variable = \"NAME\"".into()),
        probe if probe.firing != Firing::Always => Err("a rate needs every hit; take out `once` or `every`".into()),
        probe => Ok(probe),
    }
}

fn reader(name: &str, format: Format) -> Result<Probe, String> {
    if name.contains(['@', '*', '?']) {
        return Err("give the name of one global variable, such as batch_size".into());
    }
    Ok(Probe { point: Point::Variable(format), ..probes::parse(&format!("{name}@read"))? })
}
