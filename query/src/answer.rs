//! A query's rows as a table, CSV or JSON.

use std::collections::HashSet;

use serde_json::Value;
use unicode_width::UnicodeWidthStr;
use whyslow_report::names::{safe, safe_json, spreadsheet_text};

/// Longer values overflow their column, so that one of them does not widen every row.
const WIDEST_COLUMN: usize = 100;
const TABLE_DIGITS: usize = 6;

/// Each value is null, a finite number or a string.
#[derive(Debug)]
pub struct Answer {
    pub(crate) columns: Vec<String>,
    pub(crate) rows: Vec<Vec<Value>>,
}

impl Answer {
    /// Numbers are rounded, and set to the right.
    pub fn table(&self) -> String {
        let mut lines: Vec<Vec<String>> = vec![self.columns.iter().map(|name| safe(name)).collect()];
        lines.extend(self.rows.iter().map(|row| row.iter().map(shown).collect()));
        let layout = |column: usize| {
            let width = lines.iter().map(|line| line[column].width()).max().unwrap_or(0).min(WIDEST_COLUMN);
            let values = || self.rows.iter().map(|row| &row[column]);
            (width, values().any(Value::is_number) && !values().any(Value::is_string))
        };
        let layouts: Vec<(usize, bool)> = (0..self.columns.len()).map(layout).collect();
        lines.insert(1, layouts.iter().map(|(width, _)| "-".repeat(*width)).collect());
        let mut table = String::new();
        for line in lines {
            let padded = line.into_iter().zip(&layouts).map(|(text, (width, is_numeric))| {
                let padding = " ".repeat(width.saturating_sub(text.width()));
                if *is_numeric { padding + &text } else { text + &padding }
            });
            table += padded.collect::<Vec<_>>().join("  ").trim_end();
            table.push('\n');
        }
        table
    }

    pub fn csv(&self) -> csv::Result<String> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(self.columns.iter().map(|name| spreadsheet_text(name)))?;
        for row in &self.rows {
            writer.write_record(row.iter().map(|value| match value {
                Value::Null => String::new(),
                Value::String(text) => spreadsheet_text(text),
                number => number.to_string(),
            }))?;
        }
        writer.flush()?;
        Ok(String::from_utf8_lossy(writer.get_ref()).into_owned())
    }

    /// An array with an object for each row, on a line of its own and in the order of the columns.
    pub fn json(&self) -> String {
        let keys = self.distinct_keys();
        let object = |row: &Vec<Value>| {
            let fields: Vec<String> = keys.iter().zip(row).map(|(key, value)| format!("{key}: {value}")).collect();
            format!("\n  {{{}}}", fields.join(", "))
        };
        safe_json(&format!("[{}\n]", self.rows.iter().map(object).collect::<Vec<_>>().join(",")))
    }

    /// A join can repeat a name, and a reader of JSON would keep only one of the values.
    fn distinct_keys(&self) -> Vec<Value> {
        let mut taken = HashSet::new();
        let key = |name: &String| {
            let mut candidates = [name.clone()].into_iter().chain((2..).map(|repeat| format!("{name}:{repeat}")));
            candidates.find(|candidate| taken.insert(candidate.clone())).into()
        };
        self.columns.iter().map(key).collect()
    }
}

fn shown(value: &Value) -> String {
    match (value, value.as_f64().filter(|_| value.is_f64())) {
        (Value::Null, _) => "NULL".into(),
        (Value::String(text), _) => safe(text),
        (_, Some(real)) => {
            let is_large = real.abs() >= 10_f64.powi(TABLE_DIGITS as i32);
            let rounded =
                if is_large { real.round() } else { format!("{real:.*e}", TABLE_DIGITS - 1).parse().unwrap_or(real) };
            format!("{rounded:?}")
        }
        (integer, None) => integer.to_string(),
    }
}
