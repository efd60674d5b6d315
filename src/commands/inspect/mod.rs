//! `whyslow inspect`

mod survey;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{anyhow, bail};
use whyslow_report::names::safe_json;
use whyslow_structure::{Program, Routine};

use self::survey::{Detail, Survey};
use crate::destination::Destination;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// An executable or a shared library
    binary: PathBuf,
    /// Show the callees, loops and points of these: names, symbols or globs [default: a line for every function]
    #[arg(value_name = "FUNCTION", value_hint = clap::ValueHint::Other)]
    functions: Vec<String>,
    /// The form of the listing
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Write it to this file, replacing the file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(crate) fn main(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { binary, functions, format, output } = arguments;
    whyslow_instrument::check_patching().map_err(|why| anyhow!("cannot inspect {}: {why}", binary.display()))?;
    let destination = Destination::or_standard_output(output.as_deref())?;
    let unreadable = |error: &dyn std::error::Error| anyhow!("cannot inspect {}: {error}", binary.display());
    let program = Program::open(binary).map_err(|error| unreadable(&error))?;
    if program.functions().is_empty() {
        match program.module().problem() {
            Some(error) => return Err(unreadable(error)),
            None => bail!("{} has no functions that a symbol or an unwind table shows", binary.display()),
        }
    }
    let detail = if functions.is_empty() && *format == Format::Text { Detail::Functions } else { Detail::Points };
    let survey = Survey::of(&program, &chosen(&program, functions)?, detail);
    destination.write(match format {
        Format::Text => text::render(&survey, detail),
        Format::Json => safe_json(&serde_json::to_string_pretty(&survey)?) + "\n",
    })?;
    Ok(ExitCode::SUCCESS)
}

fn chosen<'a>(program: &'a Program, patterns: &[String]) -> anyhow::Result<Vec<&'a Routine>> {
    if patterns.is_empty() {
        return Ok(program.functions().iter().collect());
    }
    let mut functions = Vec::new();
    for pattern in patterns {
        let found = program.matching(pattern);
        if found.is_empty() {
            let remedy = match &program.nearest_names(pattern)[..] {
                [] => "It may have been inlined or stripped; leave out the name to list them all".to_owned(),
                nearest => format!("Nearest: {}", nearest.join(", ")),
            };
            bail!("{} has no function `{pattern}`. {remedy}", program.module().file_name());
        }
        functions.extend(found);
    }
    functions.sort_by_key(|function| function.range.start);
    functions.dedup();
    Ok(functions)
}
