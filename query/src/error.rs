//! Why a query has no answer, in words for the user.

use rusqlite::ErrorCode;
use whyslow_report::names::safe;

use crate::catalogue;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Run(#[from] whyslow_store::Error),
    #[error("the query failed: {0}\nThese views exist:\n{views}", views = catalogue())]
    Mistake(String),
    #[error("a query can only read; give one SELECT statement")]
    NotASelect,
    #[error("the answer takes over 1 GiB, or working it out over 4 GiB; narrow it with WHERE, GROUP BY or LIMIT")]
    TooLarge,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let code = match &error {
            rusqlite::Error::SqlInputError { error, .. } => Some(error.code),
            error => error.sqlite_error_code(),
        };
        match error {
            _ if code == Some(ErrorCode::AuthorizationForStatementDenied) => Self::NotASelect,
            _ if code == Some(ErrorCode::OutOfMemory) => Self::TooLarge,
            rusqlite::Error::Empty | rusqlite::Error::MultipleStatement => Self::NotASelect,
            // Without the statement, which the user has just typed.
            rusqlite::Error::SqlInputError { msg, .. } => Self::Mistake(safe(&msg)),
            error => Self::Mistake(safe(&error.to_string())),
        }
    }
}
