//! The frames of an interpreted language, which take the place of the interpreter's own in a trace.

use std::ops::Range;
use std::sync::Arc;

use whyslow_metrics::Frame;

use crate::unwind::End;
use crate::{Location, Module, Trace};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Script {
    /// Outermost first.
    pub frames: Vec<Arc<Frame>>,
    /// Outer frames are missing.
    pub is_truncated: bool,
}

/// The function of an interpreter that runs its bytecode.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Evaluator {
    pub(crate) module: Arc<Module>,
    code: Range<u64>,
}

impl Evaluator {
    pub fn new(module: Arc<Module>, code: Range<u64>) -> Self {
        Self { module, code }
    }

    pub fn start(&self) -> Location {
        Location { module: self.module.clone(), address: self.code.start }
    }

    pub(crate) fn holds(&self, location: &Location) -> bool {
        location.module == self.module && self.code.contains(&location.address)
    }
}

impl Trace {
    /// Keeps only the native frames that `script` called. Without one, the evaluator's time has no known place.
    pub fn run_by(mut self, evaluator: &Evaluator, script: Option<Script>) -> Self {
        let position = |is: &dyn Fn(&Location) -> bool| self.sites.iter().position(|it| it.location().is_some_and(is));
        let in_evaluator = position(&|location| evaluator.holds(location));
        if in_evaluator.is_none() && script.is_none() {
            return self;
        }
        // The evaluator's cold parts lie outside its range.
        if let Some(outermost) = in_evaluator.or_else(|| position(&|location| location.module == evaluator.module)) {
            self.sites.truncate(outermost + 1);
            self.end = End::Outermost;
        }
        let script = script.unwrap_or(Script { frames: Vec::new(), is_truncated: true });
        Self { script: Some(Box::new((evaluator.clone(), script))), ..self }
    }

    /// Gives frames to a trace that [`Self::run_by`] was given none for.
    pub fn supply(&mut self, script: Script) {
        if let Some(known) = &mut self.script {
            known.1 = script;
        }
    }
}
