//! Fills the views, and runs a statement that can do nothing but read them.

use std::collections::HashSet;
use std::path::PathBuf;

use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::ValueRef;
use serde_json::Value;

use crate::views::{VIEWS, View};
use crate::{Answer, Error};

/// A recursive query need never end.
const MOST_ANSWER_BYTES: usize = 1 << 30;
/// Nor need what it sorts or groups.
const MOST_WORKING_BYTES: i64 = 4 << 30;

/// Runs one SELECT statement over the views of these run files.
pub fn query(sql: &str, paths: &[PathBuf]) -> Result<Answer, Error> {
    // A mistake is better told before hundreds of files have been read.
    read_only(empty_views()?)?.prepare(sql)?;

    let mut database = empty_views()?;
    // A view cannot be read without being named. SQLite's authorizer is not told of one that is only joined by USING.
    let lowercase = sql.to_ascii_lowercase();
    let named: Vec<&View> = VIEWS.iter().filter(|view| lowercase.contains(view.name)).collect();
    let filling = database.transaction()?;
    let mut seen = HashSet::new();
    for path in paths.iter().filter(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.into()))) {
        let run = whyslow_store::load(path)?;
        named.iter().try_for_each(|view| view.add(&filling, &path.to_string_lossy(), &run))?;
    }
    filling.commit()?;
    answer(&read_only(database)?, sql)
}

fn empty_views() -> rusqlite::Result<Connection> {
    let database = Connection::open_in_memory()?;
    database.pragma_update(None, "temp_store", "MEMORY")?;
    database.pragma_update(None, "hard_heap_limit", MOST_WORKING_BYTES)?;
    VIEWS.iter().try_for_each(|view| view.create(&database))?;
    // The bundled SQLite is built without its mathematical functions.
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    for (name, function) in [("sqrt", f64::sqrt as fn(f64) -> f64), ("ln", f64::ln), ("exp", f64::exp)] {
        database.create_scalar_function(name, 1, flags, move |call| Ok(call.get::<Option<f64>>(0)?.map(function)))?;
    }
    Ok(database)
}

fn read_only(mut database: Connection) -> rusqlite::Result<Connection> {
    database.pragma_update(None, "query_only", true)?;
    database.authorizer(Some(|context: AuthContext| match context.action {
        AuthAction::Function { function_name: "load_extension" | "fts3_tokenizer" } => Authorization::Deny,
        AuthAction::Select | AuthAction::Read { .. } | AuthAction::Function { .. } | AuthAction::Recursive => {
            Authorization::Allow
        }
        _ => Authorization::Deny,
    }))?;
    Ok(database)
}

fn answer(database: &Connection, sql: &str) -> Result<Answer, Error> {
    let mut statement = database.prepare(sql)?;
    // The authorizer is not asked about VACUUM until it has begun.
    if !statement.readonly() {
        return Err(Error::NotASelect);
    }
    let columns: Vec<String> = statement.column_names().map(Into::into).collect();
    let (mut rows, mut bytes) = (Vec::new(), 0);
    let mut results = statement.query([])?;
    while let Some(result) = results.next()? {
        let mut row = Vec::with_capacity(columns.len());
        for column in 0..columns.len() {
            let value = result.get_ref(column)?;
            bytes += size_of::<Value>() + value.as_bytes().map_or(0, <[u8]>::len);
            if bytes > MOST_ANSWER_BYTES {
                return Err(Error::TooLarge);
            }
            row.push(plain(value));
        }
        rows.push(row);
    }
    Ok(Answer { columns, rows })
}

fn plain(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(integer) => integer.into(),
        ValueRef::Real(real) => real.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}
