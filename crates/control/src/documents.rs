//! Stored records as the API and the command line show them.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use sousa_api::{AttemptDetail, Event, LARGEST_PAGE, Page, Refusal, RunQuery, RunSummary, Stamp};
use sousa_model::catalog::Project;
use sousa_model::{Attempt, BackfillId, Change, ProjectId, Run, RunId, RunState, Time, units};
use sousa_params::moment;
use sousa_scheduler::{Effect, Step};
use sousa_store::{GLOBAL, RunFilter, Store};

use crate::{Result, invalid};

pub fn run(run: &Run, project: Option<String>) -> RunSummary {
    let zone = moment::stored_zone(&run.zone);
    let stamp = |time| Stamp::new(time, &zone);
    let took = if run.begun && run.state != RunState::Queued {
        run.ended.unwrap_or_else(Time::now).since(run.started)
    } else {
        Default::default()
    };
    RunSummary {
        id: run.id,
        project,
        workflow: run.workflow.clone(),
        version: run.version,
        state: run.state,
        reason: run.reason.clone(),
        trigger: <&str>::from(run.trigger).into(),
        backfill: run.batch().map(|batch| batch.id),
        logical_time: stamp(run.logical_time),
        zone: run.zone.clone(),
        params: run.params.clone(),
        part: run.selection.clone(),
        root: run.root,
        parent: run.parent.as_ref().map(|job| job.run),
        caller: run.parent.as_ref().map(ToString::to_string),
        created: stamp(run.created),
        started: stamp(run.started),
        ended: run.ended.map(stamp),
        seconds: took.as_secs_f64(),
        slow: run.warned,
    }
}

/// With their projects' names, and with those that have lost their owner as `interrupted`.
pub fn runs(store: &Store, runs: &[Run]) -> Result<Vec<RunSummary>> {
    let projects =
        if runs.iter().any(|run| run.project.is_some()) { store.entries::<Project>(GLOBAL)? } else { Vec::new() };
    let name = |id: ProjectId| {
        projects.iter().find(|project| project.id == id.0).map_or("(removed)".into(), |project| project.name.clone())
    };
    let summary = |stored: &Run| {
        let mut summary = run(stored, stored.project.map(name));
        // An owner lets go only after it has stored the end, so the second look settles a run that ended just now.
        if stored.project.is_none()
            && !stored.state.is_ended()
            && !crate::is_owned(store.home(), stored.root)
            && store.run(stored.id)?.is_some_and(|now| !now.state.is_ended())
        {
            summary.state = RunState::Interrupted;
        }
        Ok(summary)
    };
    runs.iter().map(summary).collect()
}

pub fn summary(store: &Store, run: &Run) -> Result<RunSummary> {
    Ok(runs(store, std::slice::from_ref(run))?.remove(0))
}

/// Newest first, of these projects or else of all.
pub fn list(store: &Store, query: &RunQuery, projects: Option<Vec<ProjectId>>) -> Result<Page<RunSummary>> {
    let limit = page_size(query.limit)?;
    let filter = RunFilter {
        projects,
        workflow: query.workflow.clone(),
        states: query.state.into_iter().collect(),
        since: query.since.as_deref().map(since).transpose().map_err(invalid("since"))?,
        backfill: query.backfill.map(BackfillId),
        before: Some(RunId(below(query.after.as_deref())?)),
        with_sub_workflows: query.all.unwrap_or(false),
        limit: Some(limit + 1),
    };
    Ok(page(runs(store, &store.runs(&filter)?)?, limit, |run| run.id.to_string()))
}

/// Reads a duration before now, or a time.
pub fn since(text: &str) -> std::result::Result<Time, String> {
    match (units::parse_duration(text), moment::parse(text, &moment::stored_zone(&moment::local_zone()))) {
        (Ok(ago), _) => Ok(Time::now() - ago),
        (_, Ok(time)) => Ok(time),
        (Err(error), _) => Err(format!("{error}; or give a time such as 2024-03-01")),
    }
}

pub fn page_size(limit: Option<usize>) -> Result<usize> {
    Ok(Some(limit.unwrap_or(100)).filter(|limit| (1..=LARGEST_PAGE).contains(limit)).ok_or_else(|| {
        Refusal::invalid("limit", format!("a page has 1 to {LARGEST_PAGE} items; ask for the rest with `after`"))
    })?)
}

/// The number that a page of a list which goes downwards stays below.
pub fn below(after: Option<&str>) -> Result<i64> {
    Ok(after
        .map_or(Ok(i64::MAX), str::parse)
        .map_err(|_| Refusal::invalid("after", "this is no page's `next`; leave it out for the first page"))?)
}

/// Of at least one more item than `limit`, if there are more.
pub fn page<T>(mut items: Vec<T>, limit: usize, cursor: impl Fn(&T) -> String) -> Page<T> {
    let next = (items.len() > limit).then(|| cursor(&items[limit - 1]));
    items.truncate(limit);
    Page { items, next }
}

pub fn attempt(attempt: &Attempt, zone: &TimeZone) -> AttemptDetail {
    let end = attempt.end.as_ref();
    let usage = end.and_then(|end| end.usage);
    AttemptDetail {
        id: attempt.id,
        number: attempt.number,
        state: end.map_or("running", |end| end.outcome.into()).into(),
        exit_code: end.and_then(|end| end.exit_code),
        reason: end.and_then(|end| end.reason.clone()),
        started: Stamp::new(attempt.started, zone),
        ended: end.map(|end| Stamp::new(end.at, zone)),
        seconds: end.map(|end| end.at.since(attempt.started).as_secs_f64()),
        slow: attempt.warned,
        cpu_seconds: usage.map(|usage| usage.cpu.as_secs_f64()),
        peak_memory_bytes: usage.map(|usage| usage.peak_memory),
        log: None,
        run: attempt.child,
    }
}

/// The seconds that each task of these workflows has taken.
pub fn durations(
    store: &Store,
    project: ProjectId,
    workflows: impl Iterator<Item = String>,
) -> Result<BTreeMap<String, BTreeMap<String, f64>>> {
    let of = |name: String| {
        Ok((
            name.clone(),
            store.durations(project, &name)?.into_iter().map(|(task, took)| (task, took.as_secs_f64())).collect(),
        ))
    };
    workflows.map(of).collect()
}

/// What a step has done to the runs that are wanted.
pub fn events(
    step: &Step,
    is_wanted: impl Fn(RunId) -> bool + Copy,
    project: impl Fn(ProjectId) -> Option<String>,
) -> impl Iterator<Item = Event> {
    let changed = step.changes.iter().filter_map(move |change| {
        Some(match change {
            Change::Run(stored) if is_wanted(stored.id) => {
                Event::Run { run: run(stored, stored.project.and_then(&project)).into() }
            }
            Change::Job(job) if is_wanted(job.key.run) => Event::Job {
                run: job.key.run,
                job: job.key.to_string(),
                is_item: job.key.item.is_some(),
                state: job.state,
                reason: job.reason.clone(),
                retries: job.retries,
                at: job.at.map(Stamp::utc),
            },
            Change::Attempt(stored) if is_wanted(stored.job.run) => Event::Attempt {
                run: stored.job.run,
                job: stored.job.to_string(),
                attempt: attempt(stored, &TimeZone::UTC),
            },
            _ => return None,
        })
    });
    changed.chain(step.effects.iter().filter_map(move |effect| match effect {
        Effect::Warn { run, job, after } if is_wanted(*run) => {
            Some(Event::Slow { run: *run, job: job.as_ref().map(ToString::to_string), seconds: after.as_secs_f64() })
        }
        _ => None,
    }))
}
