//! Tables whose rows are serde structs.
//!
//! A field goes to the column of its name, and to the `extra` column if there is none. So a struct can gain an
//! `Option` or `#[serde(default)]` field with no change here, and files with and without it still open.

use rusqlite::types::{Value as Sql, ValueRef};
use rusqlite::{CachedStatement, Connection, Row, params_from_iter};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::Fault;
use crate::stored::Stored;

struct Column {
    name: String,
    is_json: bool,
}

/// Empties a table, and prepares to insert rows of `values` values.
pub(crate) fn refill<'a>(database: &'a Connection, table: &str, values: usize) -> Result<CachedStatement<'a>, Fault> {
    database.prepare_cached(&format!("DELETE FROM {table}"))?.execute([])?;
    Ok(database.prepare_cached(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; values].join(",")))?)
}

/// Converts each row of a table, in order. Generated columns are left out, since they would run the file's own SQL.
pub(crate) fn rows<T>(
    database: &Connection,
    table: &str,
    convert: impl FnMut(&Row) -> Result<T, Fault>,
) -> Result<Vec<T>, Fault> {
    select(database, table, &columns(database, table)?, convert)
}

fn select<T>(
    database: &Connection,
    table: &str,
    columns: &[Column],
    convert: impl FnMut(&Row) -> Result<T, Fault>,
) -> Result<Vec<T>, Fault> {
    let names = Vec::from_iter(columns.iter().map(|it| format!("\"{}\"", it.name.replace('"', "\"\""))));
    if !names.iter().any(|name| name == "\"position\"") {
        return Err(Fault::Invalid("table"));
    }
    database
        .prepare(&format!("SELECT {} FROM {table} ORDER BY position", names.join(",")))?
        .query_and_then([], convert)?
        .collect()
}

pub(crate) fn write<T: Serialize>(
    database: &Connection,
    table: &'static str,
    records: impl IntoIterator<Item = T>,
) -> Result<(), Fault> {
    let columns = columns(database, table)?;
    let mut insert = refill(database, table, columns.len())?;
    for (position, record) in (0..).zip(records) {
        let Value::Object(mut fields) = serde_json::to_value(record)? else { return Err(Fault::Invalid(table)) };
        let mut values = Vec::with_capacity(columns.len());
        let mut extra_at = None;
        for column in &columns {
            values.push(match column.name.as_str() {
                "position" => Sql::Integer(position),
                "extra" => {
                    extra_at = Some(values.len());
                    Sql::Null
                }
                name => to_sql(fields.remove(name).unwrap_or_default(), column.is_json)?,
            });
        }
        if let Some(extra) = extra_at.filter(|_| !fields.is_empty()).and_then(|at| values.get_mut(at)) {
            *extra = Sql::Text(serde_json::to_string(&fields)?);
        }
        insert.execute(params_from_iter(values))?;
    }
    Ok(())
}

pub(crate) fn read<T: DeserializeOwned>(database: &Connection, table: &str) -> Result<Vec<T>, Fault> {
    let columns = columns(database, table)?;
    select(database, table, &columns, |row| {
        let mut fields = Map::new();
        for Column { name, is_json } in &columns {
            match (name.as_str(), row.get_ref(name.as_str())?) {
                ("position", _) | ("extra", ValueRef::Null) => {}
                ("extra", ValueRef::Text(json)) => fields.append(&mut serde_json::from_slice(json)?),
                (_, value) => drop(fields.insert(name.clone(), from_sql(value, *is_json)?)),
            }
        }
        Ok(T::deserialize(Stored(Value::Object(fields)))?)
    })
}

/// Generated columns are not listed.
fn columns(database: &Connection, table: &str) -> Result<Vec<Column>, Fault> {
    let mut query = database.prepare_cached("SELECT name, type LIKE 'JSON%' FROM pragma_table_info(?)")?;
    query.query_and_then([table], |row| Ok(Column { name: row.get(0)?, is_json: row.get(1)? }))?.collect()
}

pub(crate) fn to_sql(value: Value, is_json: bool) -> Result<Sql, Fault> {
    Ok(match value {
        Value::Null => Sql::Null,
        Value::Bool(flag) if !is_json => flag.into(),
        Value::String(text) if !is_json => text.into(),
        Value::Number(number) if !is_json => match number.as_i64().or(number.as_u64().map(u64::cast_signed)) {
            Some(integer) => integer.into(),
            None => number.as_f64().into(),
        },
        nested => serde_json::to_string(&nested)?.into(),
    })
}

fn from_sql(value: ValueRef, is_json: bool) -> Result<Value, Fault> {
    Ok(match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(integer) => integer.into(),
        ValueRef::Real(real) => real.into(),
        ValueRef::Text(json) if is_json => serde_json::from_slice(json)?,
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    })
}

/// SQLite keeps NaN as NULL.
pub(crate) fn real(row: &Row, column: &str) -> Result<f64, Fault> {
    Ok(row.get::<_, Option<f64>>(column)?.unwrap_or(f64::NAN))
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Before {
        name: String,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct After {
        name: String,
        rank: Option<u32>,
    }

    #[test]
    fn a_struct_can_gain_an_optional_field() {
        let database = Connection::open_in_memory().unwrap();
        database.execute_batch("CREATE TABLE t (position INTEGER PRIMARY KEY, name TEXT, extra TEXT)").unwrap();
        let (before, after) = (Before { name: "a".into() }, |rank| After { name: "a".into(), rank });

        write(&database, "t", [&before]).unwrap();
        assert_eq!(read::<After>(&database, "t").unwrap(), [after(None)]);
        write(&database, "t", [after(Some(3))]).unwrap();
        assert_eq!(read::<After>(&database, "t").unwrap(), [after(Some(3))]);
        assert_eq!(read::<Before>(&database, "t").unwrap(), [before]);
    }
}
