use std::io::{self, Write};

use anyhow::Result;
use sousa_api::{Code, JobDetail, RunDetail, RunQuery, WorkflowSummary};
use sousa_model::{JobState, RunId, RunState};

use super::outcome::summary;
use crate::client::has_code;
use crate::place::Place;
use crate::setup::Setup;

/// How many jobs in one state are told of, before the rest are only counted.
const MOST_ALIKE: usize = 10;

pub fn why(setup: &Setup, name: &str, task: Option<&str>) -> Result<()> {
    let (place, mut out) = (Place::find(setup)?, io::stdout().lock());
    let workflow = match &place {
        Place::Server(client) if task.is_none() && name != "last" && name.parse::<i64>().is_err() => {
            match client.get::<WorkflowSummary>(&client.of_workflow(name, ""), &()) {
                // It may have been removed, or be one of `sousa run`.
                Err(error) if has_code(&error, Code::NotFound) && place.run(name).is_ok() => None,
                workflow => Some(workflow?),
            }
        }
        _ => None,
    };
    let Some(workflow) = workflow else { return explain_run(&mut out, setup, &place, place.run(name)?.id, task) };
    writeln!(out, "{} {}", console::style(name).bold(), workflow.why)?;
    // The newest may only be in line behind these.
    let mut runs = place.runs(RunQuery { state: Some(RunState::Running), ..place.runs_of(name) }, 3)?;
    runs.reverse();
    runs.extend(place.runs(place.runs_of(name), 1)?);
    runs.dedup_by_key(|run| run.id);
    runs.iter().try_for_each(|run| explain_run(&mut out, setup, &place, run.id, None))
}

fn explain_run(out: &mut impl Write, setup: &Setup, place: &Place, id: RunId, task: Option<&str>) -> Result<()> {
    let detail = place.detail(id, task, true)?;
    match detail.focused() {
        Some(job) => explain(
            out,
            place,
            [job].into_iter().chain(job.items.iter().filter(|item| item.state != JobState::Succeeded)).collect(),
            "",
        )?,
        None => {
            writeln!(out, "{}", summary(&detail))?;
            if !matches!(detail.run.state, RunState::Queued | RunState::Skipped) {
                explain(out, place, unsuccessful(&detail), "  ")?;
            }
        }
    }
    match (detail.run.state, &detail.run.project, place) {
        (RunState::Interrupted, ..) => writeln!(
            out,
            "The process that ran it is gone. Tasks that were running go on, and `sousa resume {}{}` takes over.",
            detail.run.root,
            setup.flags(false)
        )?,
        (state, Some(_), Place::Here(_)) if !state.is_ended() => {
            writeln!(out, "The server is not running. Tasks that were running go on, and `sousa serve` takes over.")?
        }
        (RunState::Queued, ..) if task.is_some() => writeln!(out, "{}", summary(&detail))?,
        _ => {}
    }
    Ok(())
}

/// Causes first, then what they hold up.
fn unsuccessful(detail: &RunDetail) -> Vec<&JobDetail> {
    let mut jobs: Vec<&JobDetail> = detail.jobs().collect();
    jobs.sort_by_key(|job| (job.state, job.attempts.is_empty() && job.state == JobState::Waiting));
    jobs
}

fn explain(out: &mut impl Write, place: &Place, jobs: Vec<&JobDetail>, indent: &str) -> Result<()> {
    for alike in jobs.chunk_by(|one, other| one.state == other.state) {
        for job in alike.iter().take(MOST_ALIKE) {
            writeln!(out, "{indent}{} {}", console::style(&job.label).bold(), job.why())?;
            if let Some(child) = job.run.filter(|_| job.state != JobState::Succeeded) {
                explain(out, place, unsuccessful(&place.detail(child, None, true)?), &format!("{indent}  "))?;
            }
        }
        if alike.len() > MOST_ALIKE {
            writeln!(out, "{indent}and {} more are {}", alike.len() - MOST_ALIKE, alike[0].state)?;
        }
    }
    Ok(())
}
