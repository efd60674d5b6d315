//! The profile, with each function, frame, stack and object stored once.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

use rusqlite::{Connection, params};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use whyslow_consultant::ProfileRow;
use whyslow_metrics::{Frame, Function, LaneId, Loop, Object, Stack, State};

use crate::error::Fault;
use crate::records::{self, real, refill, rows};

/// Numbers values in the order first seen. Each save starts afresh, so the file keeps nothing that is unused.
struct Numbering<'a, T> {
    positions: FxHashMap<&'a Arc<T>, u32>,
    values: Vec<&'a Arc<T>>,
}

impl<'a, T: Eq + Hash> Numbering<'a, T> {
    fn new() -> Self {
        Self { positions: FxHashMap::default(), values: Vec::new() }
    }

    fn position(&mut self, value: &'a Arc<T>) -> u32 {
        *self.positions.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.values.len() as u32 - 1
        })
    }
}

pub(crate) fn write(database: &Connection, profile: &[ProfileRow]) -> Result<(), Fault> {
    let (mut stacks, mut objects) = (Numbering::new(), Numbering::new());
    let mut state_names = FxHashMap::default();
    let mut insert = refill(database, "profile", 10)?;
    for (position, row) in (0_i64..).zip(profile) {
        let ProfileRow { phase, lane, state, stack, object, time_s, critical_s, samples } = row;
        let (state, wait) = match state_names.entry(state) {
            Entry::Occupied(known) => &*known.into_mut(),
            Entry::Vacant(new) => new.insert(state_columns(*state).ok_or(Fault::Invalid("state"))?),
        };
        let stack = stack.as_ref().map(|stack| stacks.position(stack));
        let object = object.as_ref().map(|object| objects.position(object));
        let samples = samples.cast_signed();
        insert.execute(params![position, phase, lane.0, state, wait, stack, object, time_s, critical_s, samples])?;
    }
    records::write(database, "objects", objects.values)?;
    write_stacks(database, &stacks.values)
}

fn write_stacks(database: &Connection, stacks: &[&Arc<Stack>]) -> Result<(), Fault> {
    let (mut frames, mut functions) = (Numbering::new(), Numbering::new());
    let mut insert = refill(database, "stacks", 5)?;
    for (position, stack) in (0_i64..).zip(stacks) {
        let path: Vec<u32> = stack.frames().iter().map(|frame| frames.position(frame)).collect();
        let own_frame = stack.own_depth().and_then(|depth| path.get(depth));
        let loops = Some(stack.own_loops()).filter(|loops| !loops.is_empty()).map(serde_json::to_string).transpose()?;
        insert.execute(params![position, serde_json::to_string(&path)?, stack.is_truncated(), own_frame, loops])?;
    }
    let mut insert = refill(database, "frames", 4)?;
    for (position, frame) in (0_i64..).zip(frames.values) {
        let Frame { function, file, line } = &**frame;
        insert.execute(params![position, functions.position(function), file.as_deref(), line])?;
    }
    records::write(database, "functions", functions.values)
}

pub(crate) fn read(database: &Connection) -> Result<Vec<ProfileRow>, Fault> {
    let stacks = read_stacks(database)?;
    let objects: Vec<Arc<Object>> = records::read(database, "objects")?;
    rows(database, "profile", |row| {
        Ok(ProfileRow {
            phase: row.get("phase")?,
            lane: LaneId(row.get("lane")?),
            state: state_from(row.get("state")?, row.get("wait")?)?,
            stack: row.get::<_, Option<u32>>("stack")?.map(|at| look_up(&stacks, at, "stack")).transpose()?,
            object: row.get::<_, Option<u32>>("object")?.map(|at| look_up(&objects, at, "object")).transpose()?,
            time_s: real(row, "time_s")?,
            critical_s: real(row, "critical_s")?,
            samples: row.get::<_, i64>("samples")?.cast_unsigned(),
        })
    })
}

fn read_stacks(database: &Connection) -> Result<Vec<Arc<Stack>>, Fault> {
    let functions: Vec<Arc<Function>> = records::read(database, "functions")?;
    let frames = rows(database, "frames", |row| {
        let function = look_up(&functions, row.get("function")?, "function")?;
        Ok(Arc::new(Frame { function, file: row.get("file")?, line: row.get("line")? }))
    })?;
    rows(database, "stacks", |row| {
        let path: Vec<u32> = serde_json::from_str(&row.get::<_, String>("frames")?)?;
        let path: Vec<_> = path.into_iter().map(|at| look_up(&frames, at, "frame")).collect::<Result<_, _>>()?;
        let loops = row.get::<_, Option<String>>("loops")?;
        let loops: Vec<Loop> = loops.map_or(Ok(Vec::new()), |loops| serde_json::from_str(&loops))?;
        if !Stack::is_credible(path.len(), loops.len()) {
            return Err(Fault::Invalid("stack"));
        }
        Ok(Arc::new(Stack::new(path, row.get("truncated")?).in_loops(&loops)))
    })
}

fn look_up<T>(table: &[Arc<T>], position: u32, what: &'static str) -> Result<Arc<T>, Fault> {
    table.get(position as usize).cloned().ok_or(Fault::Invalid(what))
}

/// Such as ("user", None) or ("blocked", Some("disk")).
fn state_columns(state: State) -> Option<(String, Option<String>)> {
    match serde_json::to_value(state).ok()? {
        Value::String(name) => Some((name, None)),
        Value::Object(tagged) => tagged.into_iter().next().map(|(name, wait)| (name, wait.as_str().map(Into::into))),
        _ => None,
    }
}

fn state_from(name: String, wait: Option<String>) -> Result<State, Fault> {
    Ok(serde_json::from_value(match wait {
        Some(wait) => json!({ name: wait }),
        None => Value::String(name),
    })?)
}
