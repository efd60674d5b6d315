//! Recognising an interpreter by what it exports, which stripping leaves in.

use std::ops::Range;
use std::sync::Arc;

use whyslow_symbols::{Evaluator, Module, Symbols};

use crate::layout::{LAYOUTS, Layout};

const EVALUATORS: [&str; 2] = ["_PyEval_EvalFrameDefault", "PyEval_EvalFrameEx"];
/// Each is new in that minor release. Later ones state their version.
const NEWCOMERS: [(&str, u8); 2] = [("PyModule_AddObjectRef", 10), ("PyFrame_GetCode", 9)];
const OF_FREE_THREADING: &str = "_Py_MergeZeroLocalRefcount";

/// One file that holds an interpreter. Addresses are the file's own.
#[derive(Clone, Debug)]
pub struct Build {
    pub evaluator: Evaluator,
    pub(crate) layout: Layout,
    pub(crate) runtime: Range<u64>,
    pub(crate) code_type: u64,
}

impl Build {
    pub fn may_be_named(file_name: &str) -> bool {
        file_name.starts_with("python") || file_name.starts_with("libpython")
    }

    /// `None` if it is no interpreter. The error names one that cannot be read, as in "Python 3.8 or older".
    pub fn of(module: &Arc<Module>) -> Option<Result<Self, String>> {
        let start = EVALUATORS.iter().find_map(|name| module.export(name))?;
        let data = Symbols::of_data(module);
        let read = || {
            let layout = layout(module, &data)?;
            let parts = || {
                let evaluator = Evaluator::new(module.clone(), module.function_at(start)?);
                Some((evaluator, data.find("_PyRuntime")?, data.find("PyCode_Type")?.start))
            };
            let (evaluator, runtime, code_type) = parts().ok_or("a Python whose symbols are hidden")?;
            Ok(Self { evaluator, layout, runtime, code_type })
        };
        Some(read())
    }
}

fn layout(module: &Module, data: &Symbols) -> Result<Layout, String> {
    let stated = data.find("Py_Version").and_then(|range| module.bytes(range).ok());
    let (major, minor) = match stated.as_deref() {
        Some(&[_, _, minor, major, ..]) => (major, minor),
        _ => (3, NEWCOMERS.iter().find(|(name, _)| module.export(name).is_some()).ok_or("Python 3.8 or older")?.1),
    };
    if module.export(OF_FREE_THREADING).is_some() {
        return Err(format!("free-threaded Python {major}.{minor}"));
    }
    LAYOUTS.into_iter().find(|known| (3, known.minor) == (major, minor)).ok_or(format!("Python {major}.{minor}"))
}
