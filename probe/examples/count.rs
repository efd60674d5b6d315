//! Counts the calls to a function in another process: `count PID FUNCTION [SECONDS]`.

use std::{env, error::Error, thread, time::Duration};

use whyslow_probe::{Action, Process};

pub(crate) fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [pid, function, rest @ ..] = &arguments[..] else { return Err("usage: count PID FUNCTION [SECONDS]".into()) };
    let seconds: f64 = rest.first().map_or(Ok(1.0), |text| text.parse())?;

    let mut process = Process::attach(pid.parse()?)?;
    let entry = process.find(function)?;
    let probe = process.insert(&entry, Action::default())?;
    thread::sleep(Duration::try_from_secs_f64(seconds)?);
    process.remove(probe)?;

    println!("{} calls to {function} in {seconds} s", process.read(probe).hits);
    Ok(())
}
