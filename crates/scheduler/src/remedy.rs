//! `retry` and `mark-success`: changes to one job of a stored run, which is then opened again.

use sousa_model::{Change, Job, JobKey, JobState, Remedy, RunState, Stored, Time};
use sousa_workflow::Workflow;

use crate::Tree;

/// Gives the changes to commit. An error, which ends a sentence that starts with the job's name, changes nothing.
///
/// In a run that has ended, a marked job stays as the only change, and what follows it is for a resume.
pub fn remedy(tree: &mut Tree, key: &JobKey, remedy: Remedy, now: Time) -> Result<Vec<Change>, String> {
    let root = tree.runs[&tree.root].run.state;
    let job = tree.runs.get_mut(&key.run).and_then(|stored| stored.jobs.iter_mut().find(|job| job.key == *key));
    let job = job.ok_or("has not failed")?;
    let fixed = match (job.state, remedy) {
        _ if root.is_stopping() => {
            return Err("is in a run that is being stopped; try again when that has ended".into());
        }
        (JobState::Failed | JobState::Stopped | JobState::Retrying, Remedy::Retry) => job.afresh(),
        (JobState::Failed | JobState::Stopped | JobState::Retrying | JobState::Blocked, Remedy::MarkSuccess) => {
            let reason = Some("was marked successful".into());
            Job { state: JobState::Succeeded, at: Some(now), reason, child: None, ..job.clone() }
        }
        (JobState::Running, _) => return Err("is running; wait for its end, or stop the run".into()),
        (JobState::Blocked, _) => return Err("did not run because of another task; name that one".into()),
        (JobState::Succeeded, _) => return Err("has succeeded; `sousa rerun --only` runs a task again".into()),
        _ => return Err("has not failed".into()),
    };
    *job = fixed.clone();
    let mut changes = vec![Change::Job(fixed)];
    if root.is_ended() && remedy == Remedy::MarkSuccess {
        return Ok(changes);
    }

    // The job's own run, and each that has ended because of it.
    let (mut next, mut with_items) = (Some(key.clone()), remedy == Remedy::Retry && key.item.is_none());
    while let Some(key) = next {
        let stored = tree.runs.get_mut(&key.run).expect("a tree holds the callers of its runs");
        let workflow = &tree.definitions[&stored.run.definition].workflows[stored.run.file];
        reopen(stored, workflow, &key, std::mem::take(&mut with_items), &mut changes);
        next = stored.run.parent.clone().filter(|_| stored.run.state.is_ended());
        if stored.run.state.is_ended() {
            // A paused run is carried on as it stands, so its other failures are not tried again unasked.
            stored.run.state = RunState::Paused;
        }
        changes.push(Change::Run(stored.run.clone().into()));
    }
    Ok(changes)
}

/// Has all that was decided on the strength of a job's failure decided anew.
fn reopen(stored: &mut Stored, workflow: &Workflow, key: &JobKey, with_items: bool, changes: &mut Vec<Change>) {
    let after = workflow.reach(workflow.position(&key.task).into_iter().collect(), |task| &task.children);
    let was_halted = stored.run.halted.take().is_some();
    for job in &mut stored.jobs {
        let is_own = job.key.task == key.task && (job.key == *key || job.key.item.is_none() || with_items);
        let is_reopened = match job.state {
            JobState::Failed | JobState::Retrying => is_own,
            JobState::Stopped => is_own || was_halted,
            JobState::Blocked | JobState::Skipped => {
                was_halted || workflow.position(&job.key.task).is_some_and(|task| after[task])
            }
            _ => false,
        };
        if is_reopened {
            *job = job.afresh();
            changes.push(Change::Job(job.clone()));
        }
    }
}
