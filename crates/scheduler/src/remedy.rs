//! `retry` and `mark-success`: changes to one job of a stored run, which is then opened again.

use sousa_model::{Change, Job, JobKey, JobState, Remedy, RunState, Stored, Time};
use sousa_workflow::Workflow;

use crate::Tree;
use crate::live::is_caught;

pub(crate) const MARKED: &str = "was marked successful";

/// Gives the changes to commit. An error, which ends a sentence that starts with the job's name, changes nothing.
pub fn remedy(tree: &mut Tree, key: &JobKey, remedy: Remedy, now: Time) -> Result<Vec<Change>, String> {
    let (mut runs, root) = (tree.runs.clone(), tree.runs[&tree.root].run.state);
    let jobs = runs.get_mut(&key.run).map_or(&mut [][..], |stored| &mut stored.jobs);
    let is_done = |job: &Job| job.key.task == key.task && job.key.item.is_none() && job.state == JobState::Succeeded;
    if root == RunState::Succeeded || key.item.is_some() && jobs.iter().any(is_done) {
        return Err("is part of what has succeeded; `sousa rerun --only` runs a task again".into());
    }
    let job = jobs.iter_mut().find(|job| job.key == *key).ok_or("has not failed")?;
    let fixed = match (job.state, remedy) {
        _ if root.is_stopping() => {
            return Err("is in a run that is being stopped; try again when that has ended".into());
        }
        (JobState::Failed | JobState::Stopped | JobState::Retrying, Remedy::Retry) => job.afresh(),
        (JobState::Failed | JobState::Stopped | JobState::Retrying | JobState::Blocked, Remedy::MarkSuccess) => {
            let reason = Some(MARKED.into());
            Job { state: JobState::Succeeded, at: Some(now), reason, child: None, ..job.clone() }
        }
        (JobState::Running, _) => return Err("is running; wait for its end, or stop the run".into()),
        (JobState::Blocked, _) => return Err("did not run because of another task; name that one".into()),
        (JobState::Succeeded, _) => return Err("has succeeded; `sousa rerun --only` runs a task again".into()),
        _ => return Err("has not failed".into()),
    };
    *job = fixed.clone();
    let mut changes = vec![Change::Job(fixed)];

    // The job's own run, and each that has ended because of it.
    let (mut next, mut with_items) = (Some(key.clone()), remedy == Remedy::Retry && key.item.is_none());
    while let Some(key) = next {
        let stored = runs.get_mut(&key.run).expect("a tree holds the callers of its runs");
        let workflow = &tree.definitions[&stored.run.definition].workflows[stored.run.file];
        let is_own = |job: &JobKey| job.task == key.task && (*job == key || job.item.is_none() || with_items);
        match (standing_failure(stored, workflow, is_own), remedy) {
            (None, _) => reopen(stored, workflow, &key, is_own, &mut changes),
            (Some(_), Remedy::MarkSuccess) => break,
            (Some(other), Remedy::Retry) => {
                return Err(format!(
                    "cannot run while the failure of `{other}` stops the run; deal with that, or resume the run"
                ));
            }
        }
        (next, with_items) = (stored.run.parent.clone().filter(|_| stored.run.state.is_ended()), false);
        // A paused run is carried on as it stands, so its other failures are not tried again unasked.
        if stored.run.state.is_ended() && (next.is_some() || remedy == Remedy::Retry) {
            stored.run.state = RunState::Paused;
        }
        changes.push(Change::Run(stored.run.clone().into()));
    }
    tree.runs = runs;
    Ok(changes)
}

/// Under `on_failure: stop`, another failure that keeps the run's branches called off.
fn standing_failure(stored: &Stored, workflow: &Workflow, is_own: impl Fn(&JobKey) -> bool) -> Option<JobKey> {
    let covered = workflow.select(&stored.run.selection).unwrap_or_default();
    let is_uncaught = |job: &JobKey| {
        workflow.position(&job.task).is_some_and(|task| !is_caught(workflow, &stored.run, task, |task| covered[task]))
    };
    let mut failed = stored.jobs.iter().filter(|job| job.state == JobState::Failed).map(|job| &job.key);
    stored.run.halted.as_ref().and(failed.find(|job| !is_own(job) && is_uncaught(job))).cloned()
}

/// Has all that was decided on the strength of a job's failure decided anew.
fn reopen(
    stored: &mut Stored,
    workflow: &Workflow,
    key: &JobKey,
    is_own: impl Fn(&JobKey) -> bool,
    changes: &mut Vec<Change>,
) {
    let after = workflow.reach(workflow.position(&key.task).into_iter().collect(), |task| &task.children);
    let was_halted = stored.run.halted.take().is_some();
    stored.run.alerted = false;
    for job in &mut stored.jobs {
        let is_reopened = match job.state {
            JobState::Failed | JobState::Retrying => is_own(&job.key),
            JobState::Stopped => is_own(&job.key) || was_halted,
            JobState::Blocked | JobState::Skipped => {
                was_halted || workflow.position(&job.key.task).is_some_and(|task| after[task])
            }
            _ => false,
        };
        if is_reopened {
            // A caller gets no fresh retries, which would go to all that has failed in its sub-workflow.
            *job = Job { retries: if job.key == *key { job.retries } else { 0 }, ..job.afresh() };
            changes.push(Change::Job(job.clone()));
        }
    }
}
