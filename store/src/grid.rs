//! The grid's cells. Their histograms are most of a run's numbers, so they are kept as bytes and not as JSON.

use rusqlite::{Connection, params};
use serde_json::Value;
use whyslow_metrics::{Bucket, Cell, Grid, Histogram};

use crate::error::Fault;
use crate::records::{refill, rows, to_sql};

pub(crate) fn write(database: &Connection, table: &str, grid: &Grid) -> Result<(), Fault> {
    let mut insert = refill(database, table, 7)?;
    let mut bytes = Vec::new();
    for (position, (metric, focus, cell)) in (0_i64..).zip(grid.cells()) {
        bytes.clear();
        for bucket in cell.histogram.buckets() {
            bytes.extend(bucket.total_s.to_le_bytes());
            bytes.extend(bucket.covered_s.to_le_bytes());
        }
        let (metric, focus) = (to_sql(serde_json::to_value(metric)?, false)?, serde_json::to_string(focus)?);
        insert.execute(params![position, metric, focus, cell.current, cell.mean(), cell.histogram.width_s(), bytes])?;
    }
    Ok(())
}

pub(crate) fn read(database: &Connection, table: &str) -> Result<Grid, Fault> {
    let mut grid = Grid::default();
    rows(database, table, |row| {
        let metric = serde_json::from_value(Value::String(row.get("metric")?))?;
        let focus = serde_json::from_str(&row.get::<_, String>("focus")?)?;
        let histogram =
            histogram(row.get("width_s")?, &row.get::<_, Vec<u8>>("buckets")?).ok_or(Fault::Invalid("histogram"))?;
        grid.insert(metric, focus, Cell { current: row.get("current")?, histogram });
        Ok(())
    })?;
    Ok(grid)
}

fn histogram(width_s: f64, bytes: &[u8]) -> Option<Histogram> {
    let (numbers, []) = bytes.as_chunks() else { return None };
    let (pairs, []) = numbers.as_chunks() else { return None };
    let bucket = |&[total, covered]: &[[u8; 8]; 2]| Bucket {
        total_s: f64::from_le_bytes(total),
        covered_s: f64::from_le_bytes(covered),
    };
    Histogram::from_parts(width_s, pairs.iter().map(bucket).collect())
}
