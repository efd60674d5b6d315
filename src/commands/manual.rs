//! `whyslow man`

use std::io;
use std::process::ExitCode;

use clap::Command;
use clap_mangen::Man;

use crate::destination::Destination;

/// One page for all the commands, so that there is one file to install.
pub(crate) fn main(whyslow: Command) -> anyhow::Result<ExitCode> {
    let mut whyslow = whyslow.disable_help_subcommand(true);
    whyslow.build();
    let top = Man::new(whyslow.clone()).title("WHYSLOW");
    let mut page = Vec::new();
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    top.render_options_section(&mut page)?;
    let mut page = String::from_utf8(page)?;
    for command in whyslow.get_subcommands().filter(|command| !command.is_hide_set()) {
        page += &format!(".SH \"WHYSLOW {}\"\n", command.get_name().to_uppercase());
        for line in String::from_utf8(sections_of(command)?)?.lines() {
            page += if line.starts_with(".SH") { ".PP" } else { line };
            page.push('\n');
        }
    }
    Destination::standard_output()?.write(&page)?;
    Ok(ExitCode::SUCCESS)
}

fn sections_of(command: &Command) -> io::Result<Vec<u8>> {
    let (man, mut roff) = (Man::new(command.clone()), Vec::new());
    man.render_synopsis_section(&mut roff)?;
    man.render_description_section(&mut roff)?;
    man.render_options_section(&mut roff)?;
    Ok(roff)
}
