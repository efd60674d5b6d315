//! From a path to text, and from that to a value.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::{Error, Mistake};

const MOST_BYTES: usize = 1 << 20;

/// Stops just past the limit, since the path may name an endless stream. `what` is such as "hypotheses".
pub fn read(path: &Path, what: &str) -> Result<Vec<u8>, Error> {
    let mut contents = Vec::new();
    match File::open(path).and_then(|file| file.take(MOST_BYTES as u64 + 1).read_to_end(&mut contents)) {
        Ok(_) => Ok(contents),
        Err(error) => Err(Mistake::of_file(format!("cannot read {what} from it: {error}")).in_file(path, &[])),
    }
}

/// A byte-order mark is kept, so that offsets are those of `contents`.
pub fn decode(contents: &[u8]) -> Result<&str, Mistake> {
    match contents {
        _ if contents.len() > MOST_BYTES => {
            Err(Mistake::of_file("it is over 1 MiB, too large for a file of this kind"))
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..] => {
            Err(Mistake::of_file("it is in UTF-16; save it as UTF-8"))
        }
        _ => str::from_utf8(contents).map_err(|error| {
            Mistake::at(error.valid_up_to()..contents.len(), "this is not UTF-8 text; save the file as UTF-8")
        }),
    }
}

pub fn from_toml<T: DeserializeOwned>(contents: &[u8]) -> Result<T, Mistake> {
    let source = decode(contents)?;
    let document = toml::Deserializer::parse(source).map_err(|error| Mistake::of_syntax(error, source))?;
    Ok(T::deserialize(document)?)
}
