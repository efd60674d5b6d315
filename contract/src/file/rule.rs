//! A `[[rule]]`.

use serde::Deserialize;
use toml::{Spanned, Value};
use whyslow_metrics::Format;
use whyslow_userfile::{Mistake, Text};

use super::{Field, read, text};
use crate::condition::Condition;
use crate::sensor::Sensor;
use crate::{Action, Change, Rule, Setting, values};

const LEAST_USUAL_COOLDOWN_S: f64 = 30.0;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table under [[rule]]")]
pub(super) struct Entry {
    name: Option<Spanned<Text>>,
    when: Spanned<Text>,
    degree: Field,
    cooldown: Field,
    process: Option<Text>,
    log: Option<Spanned<Text>>,
    fail: Field,
    run: Field,
    signal: Field,
    affinity: Field,
    nice: Field,
    set: Option<SetEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { variable = \"depth\", type = \"int\", to = 4 }")]
struct SetEntry {
    variable: Spanned<Text>,
    r#type: Field,
    to: Field,
    add: Field,
    multiply: Field,
    limit: Field,
}

impl Entry {
    pub(super) fn name(&self) -> &Spanned<Text> {
        self.name.as_ref().unwrap_or(&self.when)
    }

    pub(super) fn check(&self, sensors: &[Sensor]) -> Result<Rule, Mistake> {
        let names = Vec::from_iter(sensors.iter().map(|sensor| sensor.name.as_str()));
        let at_when = |cause| Mistake::at(self.when.span(), cause);
        let condition = Condition::parse(text(&self.when), &names).map_err(at_when)?;
        let actions = self.actions()?;
        if actions.is_empty() {
            return Err(at_when("this rule does nothing; add log, fail, run, signal, affinity, nice or set".into()));
        }
        let windows = condition.sensors().into_iter().map(|index| sensors[index].gauge.window_s);
        let usual_s = windows.fold(LEAST_USUAL_COOLDOWN_S, f64::max);
        if let Some(action) = actions.iter().find(|action| usual_s.is_infinite() && action.changes_job()) {
            return Err(at_when(format!(
                "a window of \"run\" is read when the job has ended, too late for `{}`",
                action.actuator()
            )));
        }
        Ok(Rule {
            name: text(self.name()).into(),
            when: text(&self.when).into(),
            trigger: read(&self.degree, degree)?.unwrap_or(1.0),
            cooldown_s: read(&self.cooldown, values::seconds)?.unwrap_or(usual_s),
            process: self.process.as_ref().map(|Text(pattern)| pattern.clone()),
            condition,
            actions,
        })
    }

    /// A signal may end the job, or tell it of a new value, so it is last.
    fn actions(&self) -> Result<Vec<Action>, Mistake> {
        let actions = [
            read(&self.log, |Text(text)| Ok(Action::Log(text.clone())))?,
            read(&self.fail, |status| Ok(Action::Fail(values::whole(status, [1, 255], "a status")? as u8)))?,
            self.set.as_ref().map(SetEntry::check).transpose()?.map(Action::Set),
            read(&self.affinity, values::processors)?.map(Action::Affinity),
            read(&self.nice, |nice| values::whole(nice, [-20, 19], "a niceness"))?.map(Action::Nice),
            read(&self.run, values::command)?.map(Action::Run),
            read(&self.signal, values::signal)?.map(Action::Signal),
        ];
        Ok(actions.into_iter().flatten().collect())
    }
}

fn degree(value: &Value) -> Result<f64, String> {
    let degree = values::number(value).ok().filter(|degree| *degree > 0.0 && *degree <= 1.0);
    degree.ok_or_else(|| format!("a degree is above 0 and at most 1, and {value} is not"))
}

impl SetEntry {
    fn check(&self) -> Result<Setting, Mistake> {
        let mistake = |cause: &str| Mistake::at(self.variable.span(), cause);
        let format = read(&self.r#type, values::format)?;
        let format = format.ok_or_else(|| {
            mistake(
                "say the variable's `type`, \"int\", \"unsigned\" or \"float\", since a wrong guess would harm the job",
            )
        })?;
        let figure = |value: &Value| match values::number(value)? {
            figure if format != Format::Double && figure.fract() != 0.0 => {
                Err(format!("{value} is not a whole number"))
            }
            figure => Ok(figure),
        };
        let factor = |value: &Value| match values::number(value)? {
            factor if factor > 0.0 && factor != 1.0 => Ok(factor),
            _ => Err("a factor is above 0, and is not 1".into()),
        };
        let steps = (read(&self.to, figure)?, read(&self.add, figure)?, read(&self.multiply, factor)?);
        let change = match (steps, read(&self.limit, figure)?) {
            ((Some(value), None, None), None) => Change::To(value),
            ((None, Some(step), None), Some(limit)) => Change::Add { step, limit },
            ((None, None, Some(factor)), Some(0.0)) if factor > 1.0 => {
                return Err(mistake("a limit of 0 stops every step"));
            }
            ((None, None, Some(factor)), Some(limit)) => Change::Multiply { factor, limit },
            _ => {
                return Err(mistake(
                    "`set` needs either `to`, or one of `add` and `multiply` with a `limit` to stop at",
                ));
            }
        };
        Ok(Setting { variable: text(&self.variable).into(), format, change })
    }
}
