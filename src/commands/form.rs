//! The format and destination that `report` and `compare` share.

use std::io;
use std::path::PathBuf;

use whyslow_report::TextOptions;

use crate::console;
use crate::destination::Destination;

#[derive(clap::Args)]
pub(super) struct Form {
    /// The kind of report
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Write it to this file, replacing the file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
    Markdown,
    Html,
}

impl Form {
    pub(super) fn write(&self, render: impl FnOnce(Format, &TextOptions) -> String) -> anyhow::Result<()> {
        let (destination, layout) = match &self.output {
            Some(path) => (Destination::prepare(path)?, console::plain_text_options()),
            None => (Destination::standard_output()?, console::text_options(&io::stdout(), None)),
        };
        destination.write(render(self.format, &layout))
    }
}
