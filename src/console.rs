//! Standard error, written by a thread of its own so that a closed or stalled one holds up nothing.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, panic, thread};

use crossbeam::channel::{Receiver, Sender, bounded};
use whyslow_report::TextOptions;

const QUEUE_LENGTH: usize = 256;
/// How long whyslow's exit waits for a stalled stderr. The report is in the run file too.
const PATIENCE: Duration = Duration::from_secs(5);
const WIDTH_WITHOUT_TERMINAL: usize = 100;

enum Message {
    Text(String),
    /// Dropped when all before it is written.
    Flush(Sender<()>),
    /// Nothing more is written until it disconnects.
    Hold(Receiver<()>),
}

/// The thread starts with the first message, so that forks come before it and it inherits their signal mask.
static WRITER: OnceLock<Sender<Message>> = OnceLock::new();
static PANICKED: AtomicBool = AtomicBool::new(false);

pub(crate) fn print(mut text: String) {
    if !text.ends_with('\n') {
        text.push('\n');
    }
    let _ = WRITER.get_or_init(start_writer).try_send(Message::Text(text));
}

/// For lines that keep coming, which must leave room for the report behind a slow reader.
pub(crate) fn print_if_room(lines: &[String]) {
    if !lines.is_empty() && WRITER.get().is_none_or(|writer| writer.len() < QUEUE_LENGTH / 2) {
        print(lines.join("\n"));
    }
}

pub(crate) fn complain(error: &anyhow::Error) {
    print(format!("whyslow: {error:#}"));
}

pub(crate) fn flush() {
    let (done, written) = bounded(0);
    if WRITER.get().is_some_and(|writer| writer.send_timeout(Message::Flush(done), PATIENCE).is_ok()) {
        let _ = written.recv_timeout(PATIENCE);
    }
}

/// Keeps later messages back until `released` disconnects.
pub(crate) fn hold_until(released: Receiver<()>) {
    let _ = WRITER.get_or_init(start_writer).try_send(Message::Hold(released));
}

/// `also` is called at a panic on any thread.
pub(crate) fn take_over_panic_messages(also: impl Fn() + Send + Sync + 'static) {
    panic::set_hook(Box::new(move |panic| {
        PANICKED.store(true, Ordering::Relaxed);
        print(format!("whyslow has a bug, which does not affect the job: it {panic}"));
        also();
    }));
}

pub(crate) fn has_panicked() -> bool {
    PANICKED.load(Ordering::Relaxed)
}

fn start_writer() -> Sender<Message> {
    let (sender, messages) = bounded(QUEUE_LENGTH);
    let _ = thread::Builder::new().name("stderr".into()).spawn(move || {
        whyslow_instrument::allow_background_writes();
        for message in messages {
            match message {
                Message::Text(text) => _ = write_patiently(&mut io::stderr(), text.as_bytes()),
                Message::Flush(done) => drop(done),
                Message::Hold(released) => _ = released.recv(),
            }
        }
    });
    sender
}

/// Like `write_all`, but the job shares the stream and may have made it non-blocking.
pub(crate) fn write_patiently(stream: &mut impl Write, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match stream.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(Duration::from_millis(10)),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

pub(crate) fn has_colour(stream: &impl IsTerminal) -> bool {
    let declined = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    stream.is_terminal() && !declined && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// How to lay out a report for this stream.
pub(crate) fn text_options<'a>(stream: &(impl AsFd + IsTerminal), saved_in: Option<&'a Path>) -> TextOptions<'a> {
    let width = terminal_size::terminal_size_of(stream).map_or(WIDTH_WITHOUT_TERMINAL, |(width, _)| width.0.into());
    TextOptions { colour: has_colour(stream), width, saved_in }
}

pub(crate) fn plain_text_options() -> TextOptions<'static> {
    TextOptions { colour: false, width: WIDTH_WITHOUT_TERMINAL, saved_in: None }
}
