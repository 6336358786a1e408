//! Records to rows and back.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::types::Type;
use rusqlite::{Connection, Error, Result, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sousa_model::{Attempt, AttemptId, DefinitionId, End, Job, JobKey, Run, RunId, Time, Usage};

pub const RUN: &str = "id, root, parent_run, parent_task, parent_item, workflow, definition, file, logical_time, zone, \
    slots, state, reason, created, started, ended, warned, selection, params, inherited, halted";

pub fn put_run(connection: &Connection, run: &Run) -> Result<usize> {
    let sql = "REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let parent = run.parent.as_ref();
    connection.prepare_cached(sql)?.execute(params![
        run.id.0,
        run.root.0,
        parent.map(|key| key.run.0),
        parent.map(|key| &*key.task),
        parent.map(item),
        run.workflow,
        run.definition.0,
        run.file as i64,
        run.logical_time.0,
        run.zone,
        run.slots,
        <&str>::from(run.state),
        run.reason,
        run.created.0,
        run.started.0,
        run.ended.map(|time| time.0),
        run.warned,
        to_json(&run.selection),
        to_json(&run.params),
        to_json(&run.inherited),
        run.halted,
    ])
}

pub fn run(row: &Row) -> Result<Run> {
    Ok(Run {
        id: RunId(row.get(0)?),
        root: RunId(row.get(1)?),
        parent: row.get::<_, Option<i64>>(2)?.map(|_| key(row, 2)).transpose()?,
        workflow: row.get(5)?,
        definition: DefinitionId(row.get(6)?),
        file: row.get::<_, u32>(7)? as usize,
        logical_time: Time(row.get(8)?),
        zone: row.get(9)?,
        slots: row.get(10)?,
        state: word(row, 11)?,
        reason: row.get(12)?,
        created: Time(row.get(13)?),
        started: Time(row.get(14)?),
        ended: optional(row, 15, Time)?,
        warned: row.get(16)?,
        selection: json(row, 17)?,
        params: json(row, 18)?,
        inherited: json(row, 19)?,
        halted: row.get(20)?,
    })
}

pub const JOB: &str = "run, task, item, state, attempts, retries, at, reason, child, outputs, items";

pub fn put_job(connection: &Connection, job: &Job) -> Result<usize> {
    let sql = "INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) ON CONFLICT DO UPDATE SET \
        state = ?4, attempts = ?5, retries = ?6, at = ?7, reason = ?8, child = ?9, outputs = ?10, items = ?11";
    connection.prepare_cached(sql)?.execute(params![
        job.key.run.0,
        &*job.key.task,
        item(&job.key),
        <&str>::from(job.state),
        job.attempts,
        job.retries,
        job.at.map(|time| time.0),
        job.reason,
        job.child.map(|run| run.0),
        to_json(&job.outputs),
        to_json(&job.items),
    ])
}

pub fn drop_job(connection: &Connection, job: &JobKey) -> Result<usize> {
    let sql = "DELETE FROM jobs WHERE run = ? AND task = ? AND item = ?";
    connection.prepare_cached(sql)?.execute(params![job.run.0, &*job.task, item(job)])
}

pub fn job(row: &Row) -> Result<Job> {
    Ok(Job {
        key: key(row, 0)?,
        state: word(row, 3)?,
        attempts: row.get(4)?,
        retries: row.get(5)?,
        at: optional(row, 6, Time)?,
        reason: row.get(7)?,
        child: optional(row, 8, RunId)?,
        outputs: json(row, 9)?,
        items: json(row, 10)?,
    })
}

pub const ATTEMPT: &str =
    "id, run, task, item, number, boot, child, started, warned, ended, outcome, exit_code, reason, cpu, peak_memory";

pub fn put_attempt(connection: &Connection, attempt: &Attempt) -> Result<usize> {
    let sql = "INSERT INTO attempts VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15) \
        ON CONFLICT DO UPDATE SET \
        started = ?8, warned = ?9, ended = ?10, outcome = ?11, exit_code = ?12, reason = ?13, cpu = ?14, peak_memory = ?15";
    let end = attempt.end.as_ref();
    let usage = end.and_then(|end| end.usage);
    connection.prepare_cached(sql)?.execute(params![
        attempt.id.0,
        attempt.job.run.0,
        &*attempt.job.task,
        item(&attempt.job),
        attempt.number,
        &*attempt.boot,
        attempt.child.map(|run| run.0),
        attempt.started.0,
        attempt.warned,
        end.map(|end| end.at.0),
        end.map(|end| <&str>::from(end.outcome)),
        end.and_then(|end| end.exit_code),
        end.and_then(|end| end.reason.as_ref()),
        usage.map(|usage| usage.cpu.as_micros() as i64),
        usage.map(|usage| usage.peak_memory as i64),
    ])
}

pub fn attempt(row: &Row) -> Result<Attempt> {
    let usage =
        optional(row, 13, |cpu| Duration::from_micros(cpu as u64))?.zip(optional(row, 14, |bytes| bytes as u64)?);
    let usage = usage.map(|(cpu, peak_memory)| Usage { cpu, peak_memory });
    let end =
        |at| Ok::<_, Error>(End { at, outcome: word(row, 10)?, exit_code: row.get(11)?, reason: row.get(12)?, usage });
    Ok(Attempt {
        id: AttemptId(row.get(0)?),
        job: key(row, 1)?,
        number: row.get(4)?,
        boot: row.get(5)?,
        child: optional(row, 6, RunId)?,
        started: Time(row.get(7)?),
        warned: row.get(8)?,
        end: optional(row, 9, Time)?.map(end).transpose()?,
    })
}

fn item(key: &JobKey) -> &str {
    key.item.as_deref().unwrap_or("")
}

fn key(row: &Row, first: usize) -> Result<JobKey> {
    let item: Arc<str> = row.get(first + 2)?;
    Ok(JobKey { run: RunId(row.get(first)?), task: row.get(first + 1)?, item: (!item.is_empty()).then_some(item) })
}

fn optional<T>(row: &Row, column: usize, wrap: impl FnOnce(i64) -> T) -> Result<Option<T>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(wrap))
}

pub fn word<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(row: &Row, column: usize) -> Result<T> {
    row.get::<_, String>(column)?
        .parse()
        .map_err(|error| Error::FromSqlConversionFailure(column, Type::Text, Box::new(error)))
}

pub fn to_json<T: Serialize + Default + PartialEq>(value: &T) -> Option<String> {
    (*value != T::default()).then(|| serde_json::to_string(value).expect("its keys are text"))
}

pub fn json<T: DeserializeOwned + Default>(row: &Row, column: usize) -> Result<T> {
    let Some(text) = row.get::<_, Option<String>>(column)? else { return Ok(T::default()) };
    serde_json::from_str(&text).map_err(|error| Error::FromSqlConversionFailure(column, Type::Text, error.into()))
}
