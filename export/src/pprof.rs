//! A gzipped pprof profile. The messages follow `proto/profile.proto` of google/pprof.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use prost::Message;
use whyslow_analysis::sound_rows;
use whyslow_consultant::{ProfileRow, View};
use whyslow_report::names;
use whyslow_store::Run;

use crate::labels;
use crate::paths::{self, Step};

/// Its sample types are `cpu`, for time on a processor, and `waiting`, for all other time.
pub fn pprof(run: &Run) -> io::Result<Vec<u8>> {
    let mut tables = Tables::default();
    tables.string("");
    let unit = tables.string("nanoseconds");
    let [cpu, waiting] = ["cpu", "waiting"].map(|name| tables.string(name));
    let mut profile = Profile {
        sample_type: vec![ValueType { kind: cpu, unit }, ValueType { kind: waiting, unit }],
        default_sample_type: cpu,
        sample: sound_rows(&run.view).map(|row| tables.sample(&run.view, row)).collect(),
        time_nanos: i64::try_from(run.info.started_unix_s.saturating_mul(1_000_000_000)).unwrap_or(0),
        duration_nanos: nanoseconds(run.view.summary.elapsed_s),
        comment: vec![tables.string(&format!("whyslow: {}", labels::command(run)))],
        ..Profile::default()
    };
    tables.move_into(&mut profile);
    let mut zipped = GzEncoder::new(Vec::new(), Compression::default());
    zipped.write_all(&profile.encode_to_vec())?;
    zipped.finish()
}

fn nanoseconds(seconds: f64) -> i64 {
    (seconds.max(0.0) * 1e9).round() as i64
}

/// Strings are known by their index, and all else by its index plus one.
#[derive(Default)]
struct Tables<'a> {
    strings: IndexSet<String>,
    steps: IndexSet<Step<'a>>,
}

impl<'a> Tables<'a> {
    fn string(&mut self, text: &str) -> i64 {
        self.strings.insert_full(names::safe(text)).0 as i64
    }

    fn sample(&mut self, view: &View, row: &'a ProfileRow) -> Sample {
        let lane = labels::lane(view, row.lane);
        let texts = [
            ("process", Some(labels::process(lane).to_owned())),
            ("thread", Some(labels::thread(view, row.lane))),
            ("rank", Some(labels::ranks(lane))),
            ("host", Some(labels::host(view, lane).to_owned())),
            ("state", Some(labels::state(row.state))),
            ("phase", Some(labels::phase(row.phase).to_string())),
            ("object", row.object.as_ref().map(|object| object.name.clone())),
        ];
        let label = |(key, text): (&str, Option<String>)| {
            let text = text.filter(|text| !text.is_empty())?;
            Some(Label { key: self.string(key), text: self.string(&text) })
        };
        let time = nanoseconds(row.time_s);
        Sample {
            label: texts.into_iter().filter_map(label).collect(),
            location_id: paths::calls(row).into_iter().rev().map(|step| id(self.steps.insert_full(step))).collect(),
            value: if row.state.is_on_processor() { vec![time, 0] } else { vec![0, time] },
        }
    }

    fn move_into(mut self, profile: &mut Profile) {
        let (mut functions, mut modules) = (IndexSet::new(), IndexSet::new());
        let steps = std::mem::take(&mut self.steps);
        // pprof takes the first mapping for the program.
        modules.extend(steps.iter().find_map(|step| match step {
            Step::Code(frame) if !frame.function.runtime => Some(self.string(&frame.function.module)),
            _ => None,
        }));
        for (location_id, step) in (1..).zip(steps) {
            let (module, file, line) = match step {
                Step::Code(frame) => (Some(&frame.function.module), frame.file.as_deref(), frame.line),
                Step::Note(_) => (None, None, None),
            };
            let mapping_id = module.map_or(0, |module| id(modules.insert_full(self.string(module))));
            let function = (self.string(&step.name()), self.string(file.unwrap_or_default()));
            let line = Line { function_id: id(functions.insert_full(function)), line: line.map_or(0, i64::from) };
            profile.location.push(Location { id: location_id, mapping_id, line: vec![line] });
        }
        // With no system name, pprof leaves a name as it is.
        profile.function = (1..).zip(functions).map(|(id, (name, filename))| Function { id, name, filename }).collect();
        let mapping = |(id, filename)| Mapping { id, filename, has_functions: true };
        profile.mapping = (1..).zip(modules).map(mapping).collect();
        profile.string_table = self.strings.into_iter().collect();
    }
}

fn id((index, _is_new): (usize, bool)) -> u64 {
    index as u64 + 1
}

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(int64, repeated, tag = "13")]
    comment: Vec<i64>,
    #[prost(int64, tag = "14")]
    default_sample_type: i64,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    text: i64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "5")]
    filename: i64,
    /// Tells pprof that it need not name the code from the binary.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    filename: i64,
}
