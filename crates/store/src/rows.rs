//! Runs, jobs and attempts to rows and back.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use sousa_model::{Attempt, Batch, End, Job, JobKey, Run, RunId, Trigger, Usage};

use crate::sql::{Db, Json, Row, Word, upsert};
use crate::{LOCAL, Result};

pub const RUN: &str = "id, root, project, parent_run, parent_task, parent_item, scheduled, backfill, parallel, \
    newest_first, logical_time, created, selection, workflow, version, definition, file, zone, slots, state, reason, \
    started, ended, warned, alerted, begun, halted, params, inherited";

/// The columns from `first` on.
fn from(columns: &'static str, first: &str) -> &'static str {
    &columns[columns.find(first).unwrap_or(0)..]
}

pub fn put_run(db: &Db, run: &Run) -> Result<()> {
    static SQL: LazyLock<String> = LazyLock::new(|| upsert("runs", RUN, "id", from(RUN, "workflow")));
    let (parent, batch) = (run.parent.as_ref(), run.batch());
    db.execute(
        &SQL,
        values![
            run.id,
            run.root,
            run.project.unwrap_or(LOCAL),
            parent.map(|key| key.run),
            parent.map(|key| &key.task),
            parent.map(item),
            run.trigger == Trigger::Schedule,
            batch.map(|batch| batch.id),
            batch.map(|batch| batch.parallel),
            batch.map(|batch| batch.newest_first),
            run.logical_time,
            run.created,
            Json(&run.selection),
            run.workflow,
            run.version,
            run.definition,
            run.file,
            run.zone,
            run.slots,
            Word(run.state),
            run.reason,
            run.started,
            run.ended,
            run.warned,
            run.alerted,
            run.begun,
            run.halted,
            Json(&run.params),
            Json(&run.inherited),
        ],
    )
}

pub fn run(row: &mut Row) -> Result<Run> {
    Ok(Run {
        id: row.next()?,
        root: row.next()?,
        project: Some(row.next()?).filter(|&project| project != LOCAL),
        parent: match (row.next()?, row.next()?, row.next()?) {
            (Some(run), Some(task), Some(item)) => Some(key(run, task, item)),
            _ => None,
        },
        trigger: match (row.next()?, row.next()?, row.next()?, row.next()?) {
            (_, Some(id), Some(parallel), Some(newest_first)) => {
                Trigger::Backfill(Batch { id, parallel, newest_first })
            }
            (true, ..) => Trigger::Schedule,
            (false, ..) => Trigger::Manual,
        },
        logical_time: row.next()?,
        created: row.next()?,
        selection: row.json()?,
        workflow: row.next()?,
        version: row.next()?,
        definition: row.next()?,
        file: row.next()?,
        zone: row.next()?,
        slots: row.next()?,
        state: row.word()?,
        reason: row.next()?,
        started: row.next()?,
        ended: row.next()?,
        warned: row.next()?,
        alerted: row.next()?,
        begun: row.next()?,
        halted: row.next()?,
        params: row.json()?,
        inherited: row.json()?,
    })
}

pub const JOB: &str = "run, task, item, state, attempts, retries, at, reason, child, outputs, items";

pub fn put_job(db: &Db, job: &Job) -> Result<()> {
    static SQL: LazyLock<String> = LazyLock::new(|| upsert("jobs", JOB, "run, task, item", from(JOB, "state")));
    db.execute(
        &SQL,
        values![
            job.key.run,
            job.key.task,
            item(&job.key),
            Word(job.state),
            job.attempts,
            job.retries,
            job.at,
            job.reason,
            job.child,
            Json(&job.outputs),
            Json(&job.items)
        ],
    )
}

pub fn drop_job(db: &Db, job: &JobKey) -> Result<()> {
    db.execute("DELETE FROM jobs WHERE run = ? AND task = ? AND item = ?", values![job.run, job.task, item(job)])
}

pub fn job(row: &mut Row) -> Result<Job> {
    Ok(Job {
        key: key(row.next()?, row.next()?, row.next()?),
        state: row.word()?,
        attempts: row.next()?,
        retries: row.next()?,
        at: row.next()?,
        reason: row.next()?,
        child: row.next()?,
        outputs: row.json()?,
        items: row.json()?,
    })
}

pub const ATTEMPT: &str =
    "id, run, task, item, number, boot, child, started, warned, ended, outcome, exit_code, reason, cpu, peak_memory";

pub fn put_attempt(db: &Db, attempt: &Attempt) -> Result<()> {
    static SQL: LazyLock<String> = LazyLock::new(|| upsert("attempts", ATTEMPT, "id", from(ATTEMPT, "started")));
    let end = attempt.end.as_ref();
    let usage = end.and_then(|end| end.usage);
    db.execute(
        &SQL,
        values![
            attempt.id,
            attempt.job.run,
            attempt.job.task,
            item(&attempt.job),
            attempt.number,
            attempt.boot,
            attempt.child,
            attempt.started,
            attempt.warned,
            end.map(|end| end.at),
            end.map(|end| Word(end.outcome)),
            end.and_then(|end| end.exit_code),
            end.and_then(|end| end.reason.as_ref()),
            usage.map(|usage| usage.cpu.as_micros() as u64),
            usage.map(|usage| usage.peak_memory),
        ],
    )
}

pub fn attempt(row: &mut Row) -> Result<Attempt> {
    let end = |row: &mut Row, at| {
        Ok(End {
            at,
            outcome: row.word()?,
            exit_code: row.next()?,
            reason: row.next()?,
            usage: row
                .next::<Option<u64>>()?
                .zip(row.next()?)
                .map(|(cpu, peak_memory)| Usage { cpu: Duration::from_micros(cpu), peak_memory }),
        })
    };
    Ok(Attempt {
        id: row.next()?,
        job: key(row.next()?, row.next()?, row.next()?),
        number: row.next()?,
        boot: row.next()?,
        child: row.next()?,
        started: row.next()?,
        warned: row.next()?,
        end: row.next::<Option<_>>()?.map(|at| end(row, at)).transpose()?,
    })
}

fn item(key: &JobKey) -> &str {
    key.item.as_deref().unwrap_or("")
}

fn key(run: RunId, task: Arc<str>, item: Arc<str>) -> JobKey {
    JobKey { run, task, item: (!item.is_empty()).then_some(item) }
}
