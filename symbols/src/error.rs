use std::io;

/// Why a file, or a part of one, could not be read. Reads as the end of a sentence about that file.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it could not be read ({0})")]
    Io(#[from] io::Error),
    #[error("it was overwritten during the run")]
    Changed,
    #[error("it is truncated or damaged ({0})")]
    Damaged(String),
    #[error("it is not an ELF file for this processor")]
    Foreign,
    #[error("its {0} is too large to hold in memory")]
    TooLarge(&'static str),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn damaged(detail: impl ToString) -> Self {
        Self::Damaged(detail.to_string())
    }
}

impl From<gimli::Error> for Error {
    fn from(error: gimli::Error) -> Self {
        Self::damaged(error)
    }
}

impl From<goblin::error::Error> for Error {
    fn from(error: goblin::error::Error) -> Self {
        Self::damaged(error)
    }
}
