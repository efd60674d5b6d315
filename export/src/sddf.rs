//! Pablo's Self-Defining Data Format, in ASCII.

use whyslow_analysis::sound_rows;
use whyslow_report::names;
use whyslow_store::Run;

use crate::paths::{self, Step};
use crate::{cells, labels};

use Field::{Double, Int, Text};

/// The format has no absent value, and no figure here can be negative.
const UNKNOWN: &str = "-1";

/// Each kind of record is described just before its first use.
pub fn sddf(run: &Run) -> String {
    let (view, mut file) = (&run.view, File { text: "SDDFA\n".to_owned(), described: Vec::new() });
    let job = [Text("command", &labels::command(run)), Double("elapsed_s", view.summary.elapsed_s)];
    file.record("Run", "The job. In any record -1 means unknown", &job);
    for phase in &view.phases {
        for [start_s, end_s] in &phase.spans {
            let fields = [Int("phase", labels::phase(phase.id)), Double("start_s", *start_s), Double("end_s", *end_s)];
            file.record("Phase", "A span in which the job behaved in one way", &fields);
        }
    }
    for (rank, finding) in (1..).zip(&view.findings) {
        let fields = [
            Int("rank", rank),
            Text("hypothesis", &finding.hypothesis),
            Text("title", &finding.title),
            Double("share", finding.share),
            Double("gain", finding.gain),
        ];
        file.record("Finding", "A bottleneck, and the fraction of elapsed time that a fix would save", &fields);
    }
    for row in sound_rows(view) {
        let lane = labels::lane(view, row.lane);
        let path: Vec<String> = paths::calls(row).iter().map(Step::name).collect();
        let fields = [
            Int("phase", labels::phase(row.phase)),
            Text("process", labels::process(lane)),
            Text("thread", &labels::thread(view, row.lane)),
            Text("state", &labels::state(row.state)),
            Text("path", &path.join(" => ")),
            Text("object", row.object.as_ref().map_or("", |object| &object.name)),
            Int("samples", row.samples),
            Double("time_s", row.time_s),
            Double("critical_s", row.critical_s),
            Text("host", labels::host(view, lane)),
            Text("ranks", &labels::ranks(lane)),
        ];
        file.record("Profile", "Thread time at one call path, and the part that the job's end waited for", &fields);
    }
    for message in view.messages.iter().flat_map(|messages| &messages.timeline) {
        let fields = [
            Int("from", message.from.into()),
            Int("to", message.to.into()),
            Int("tag", message.tag.try_into().unwrap_or(u64::MAX)),
            Int("bytes", message.bytes),
            Double("sent_s", message.sent_s),
            Double("received_s", message.received_s),
        ];
        file.record("Message", "A sampled message between two ranks", &fields);
    }
    for (number, (description, ranks, cell)) in (1..).zip(cells::cells(view)) {
        let mut fields = vec![Int("cell", number)];
        let texts = cells::HEADINGS.iter().zip(&description).chain(cells::RANK_HEADINGS.iter().zip(&ranks));
        fields.extend(texts.map(|(heading, text)| Text(heading, text)));
        file.record("Cell", "One metric at one focus", &fields);
        for ([start_s, end_s], bucket) in cells::buckets(view, &cell.histogram) {
            let Some(value) = cells::value(bucket) else { continue };
            let fields = [
                Int("cell", number),
                Double("start_s", start_s),
                Double("end_s", end_s),
                Double("measured_s", bucket.covered_s),
                Double("value", value),
            ];
            file.record("Bucket", "A cell's mean in one span. A span that was not measured has no record", &fields);
        }
    }
    file.text
}

/// A name and a value.
enum Field<'a> {
    Int(&'static str, u64),
    Double(&'static str, f64),
    Text(&'static str, &'a str),
}

impl Field<'_> {
    fn declaration(&self) -> String {
        match self {
            Int(name, _) => format!("    int \"{name}\";\n"),
            Double(name, _) => format!("    double \"{name}\";\n"),
            Text(name, _) => format!("    char \"{name}\"[];\n"),
        }
    }

    fn value(&self) -> String {
        match self {
            Int(_, number) => i32::try_from(*number).map_or_else(|_| UNKNOWN.to_owned(), |number| number.to_string()),
            Double(_, number) => cells::decimal(*number).unwrap_or_else(|| UNKNOWN.to_owned()),
            Text(_, text) => {
                // No way to escape a quote is known, nor what a reader would make of a backslash.
                let text = names::safe(text).replace('"', "'").replace('\\', "/");
                format!("[{}] {{ \"{text}\" }}", text.len() + 1)
            }
        }
    }
}

struct File {
    text: String,
    described: Vec<&'static str>,
}

impl File {
    fn record(&mut self, kind: &'static str, description: &str, fields: &[Field]) {
        if !self.described.contains(&kind) {
            self.described.push(kind);
            let (tag, declarations) = (self.described.len(), fields.iter().map(Field::declaration).collect::<String>());
            self.text += &format!("#{tag}:\n// \"description\" \"{description}\"\n\"{kind}\" {{\n{declarations}}};;\n");
        }
        let values: Vec<String> = fields.iter().map(Field::value).collect();
        self.text += &format!("\"{kind}\" {{ {} }};;\n", values.join(", "));
    }
}
