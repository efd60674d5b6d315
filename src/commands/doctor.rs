//! `whyslow doctor`

use std::process::ExitCode;

use whyslow_instrument::{Check, examine_machine};

use crate::destination::Destination;

const SUBJECT_WIDTH: usize = 22;

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let text: String = examine_machine().iter().map(describe).collect();
    Destination::standard_output()?.write(&text)?;
    Ok(ExitCode::SUCCESS)
}

fn describe(check: &Check) -> String {
    let line = |mark: &str, subject: &str, text: &str| format!("{mark:4}{subject:SUBJECT_WIDTH$}{text}\n");
    match &check.result {
        Ok(available) => line("ok", check.subject, available),
        Err(obstacle) => {
            let remedy = obstacle.remedy.map(|remedy| line("", "", &format!("To lift it: {remedy}")));
            line("no", check.subject, &obstacle.reason) + &line("", "", obstacle.cost) + &remedy.unwrap_or_default()
        }
    }
}
