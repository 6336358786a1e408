//! `resume` and `rerun`: changes to a stored run, after which it is opened like any other.

use std::sync::Arc;

use sousa_model::{Change, DefinitionId, Job, JobState, RunState, Selection, Stored, Time, Values};
use sousa_workflow::{Definition, Workflow};

use crate::Tree;
use crate::decide::is_handled;

#[derive(Clone, Debug)]
pub struct Restart {
    pub scope: Scope,
    /// A corrected version of the workflow.
    pub definition: Option<(DefinitionId, Arc<Definition>)>,
    /// Corrected or added parameters.
    pub params: Values,
    pub slots: Option<u32>,
}

#[derive(Clone, Debug)]
pub enum Scope {
    /// Carry on. What failed is tried again if the run has ended or something was corrected, and otherwise stands.
    Resume,
    /// Run these tasks again, whatever became of them. The others keep their states and outputs.
    Rerun(Selection),
}

/// Readies a tree for [`crate::Event::Open`], and gives the changes to commit first. An error changes nothing stored.
pub fn restart(tree: &mut Tree, request: Restart, now: Time) -> Result<Vec<Change>, String> {
    let mut changes = Vec::new();
    let is_corrected = request.definition.is_some() || !request.params.is_empty();
    let stored = tree.runs.get_mut(&tree.root).expect("a tree holds its root");
    let (state, before) = (stored.run.state, tree.definitions[&stored.run.definition].clone());
    let (id, definition) = request.definition.unwrap_or((stored.run.definition, before.clone()));
    let workflow = &definition.workflows[0];
    let covered = workflow
        .select(&stored.run.selection)
        .map_err(|error| format!("the run covers a part of the graph, and now {error}"))?;
    match &request.scope {
        Scope::Resume if is_corrected || matches!(state, RunState::Failed | RunState::Stopped) => {
            check_correctable(&stored.jobs, &before.workflows[0], workflow)?;
            reset_unsuccessful(stored, workflow, &mut changes);
        }
        Scope::Resume => {}
        Scope::Rerun(_) if !state.is_ended() => return Err("it has not ended; resume or stop it first".into()),
        Scope::Rerun(selection) => {
            reset_selected(
                &mut stored.jobs,
                workflow,
                selection,
                (&covered, stored.run.project.is_some()),
                &mut changes,
            )?;
            stored.run.halted = None;
        }
    }

    let run = &mut stored.run;
    (run.definition, run.workflow, run.slots) = (id, workflow.name.clone(), request.slots.or(run.slots));
    run.zone = workflow.zone.clone().unwrap_or(run.zone.clone());
    run.params.extend(request.params);
    tree.definitions.insert(id, definition);
    // The root, and the sub-workflows that it had under way when it was interrupted.
    for run in
        tree.runs.values_mut().map(|stored| &mut stored.run).filter(|run| run.id == run.root || !run.state.is_ended())
    {
        if !run.state.is_stopping() {
            (run.state, run.started, run.ended, run.reason, run.warned) = (RunState::Running, now, None, None, false);
            run.alerted = false;
        }
        changes.push(Change::Run(run.clone().into()));
    }
    Ok(changes)
}

/// A correction cannot reach what a loop or a sub-workflow has already read, nor change what a running task is.
fn check_correctable(jobs: &[Job], before: &Workflow, after: &Workflow) -> Result<(), String> {
    let plain_kind = |workflow: &Workflow, job: &Job| {
        let task = &workflow.tasks[workflow.position(&job.key.task)?];
        task.for_each.is_none().then(|| task.kind.key()).filter(|_| job.child.is_none())
    };
    let is_out_of_reach = |job: &&Job| plain_kind(before, job).is_none_or(|kind| plain_kind(after, job) != Some(kind));
    match jobs.iter().filter(|job| job.state == JobState::Running).find(is_out_of_reach) {
        Some(job) => Err(format!(
            "`{}` is still under way, and cannot take the correction; resume without it, or stop the run first",
            job.key
        )),
        None => Ok(()),
    }
}

/// Has every job decided or tried anew unless it succeeded, is running, or failed and was dealt with.
pub(crate) fn reset_unsuccessful(stored: &mut Stored, workflow: &Workflow, changes: &mut Vec<Change>) {
    stored.run.halted = None;
    let mut states = vec![JobState::Waiting; workflow.tasks.len()];
    for job in stored.jobs.iter().filter(|job| job.key.item.is_none()) {
        workflow.position(&job.key.task).into_iter().for_each(|task| states[task] = job.state);
    }
    for job in &mut stored.jobs {
        let is_dealt_with =
            || workflow.position(&job.key.task).is_some_and(|task| is_handled(workflow, task, |task| states[task]));
        if !matches!(job.state, JobState::Succeeded | JobState::Running | JobState::Waiting) && !is_dealt_with() {
            *job = job.afresh();
            changes.push(Change::Job(job.clone()));
        }
    }
}

fn reset_selected(
    jobs: &mut [Job],
    workflow: &Workflow,
    selection: &Selection,
    (covered, on_server): (&[bool], bool),
    changes: &mut Vec<Change>,
) -> Result<(), String> {
    let selected = workflow.select(selection)?;
    let mut is_open: Vec<bool> =
        workflow.tasks.iter().zip(covered).map(|(task, &covered)| covered && !task.is_passed_over(on_server)).collect();
    if !is_open.iter().zip(&selected).any(|(&open, &selected)| open && selected) && !selection.is_all() {
        return Err("those tasks are disabled or outside the part that it covers; start a new run for them".into());
    }
    for job in jobs {
        let Some(task) = workflow.position(&job.key.task) else { continue };
        if selected[task] {
            *job = Job { child: None, ..job.afresh() };
            changes.push(Change::Job(job.clone()));
        } else if job.key.item.is_none() && job.state.is_ended() {
            is_open[task] = false;
        }
    }
    match (0..is_open.len()).find(|&task| is_open[task] && !selected[task]) {
        Some(task) => Err(format!(
            "`{}` has not run yet and would start too; resume the run, or select that task",
            workflow.tasks[task].name
        )),
        None => Ok(()),
    }
}
