//! `resume` and `rerun`: changes to a stored run, after which it is opened like any other.

use std::collections::HashSet;
use std::sync::Arc;

use sousa_model::{Change, DefinitionId, Job, JobState, RunId, RunState, Selection, Time, Values};
use sousa_workflow::{Definition, Workflow};

use crate::Tree;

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
    let root = &tree.runs[&tree.root].run;
    let (state, id) = (root.state, request.definition.as_ref().map_or(root.definition, |(id, _)| *id));
    tree.definitions.extend(request.definition);
    let definition = tree.definitions[&id].clone();
    if is_corrected {
        correct(tree, tree.root, (id, &definition, 0), &request.params, &mut changes)?;
    }

    let stored = tree.runs.get_mut(&tree.root).expect("a tree holds its root");
    let workflow = &definition.workflows[0];
    let covered = workflow
        .select(&stored.run.selection)
        .map_err(|error| format!("the run covers a part of the graph, and now {error}"))?;
    match &request.scope {
        Scope::Resume if is_corrected || matches!(state, RunState::Failed | RunState::Stopped) => {
            reset_unsuccessful(&mut stored.jobs, workflow, &mut changes);
        }
        Scope::Resume => {}
        Scope::Rerun(_) if !state.is_ended() => return Err("it has not ended; resume or stop it first".into()),
        Scope::Rerun(selection) => reset_selected(&mut stored.jobs, workflow, selection, &covered, &mut changes)?,
    }

    let run = &mut stored.run;
    if state.is_ended() {
        // After every stored time, even if the clock has been set back.
        run.started = now.max(Time(run.ended.unwrap_or_default().0 + 1));
        (run.ended, run.reason, run.warned) = (None, None, false);
    }
    if !state.is_stopping() {
        run.state = RunState::Running;
    }
    run.slots = request.slots.or(run.slots);
    changes.push(Change::Run(run.clone().into()));
    if state == RunState::Pausing {
        for child in tree.runs.values_mut().filter(|child| child.run.state == RunState::Pausing) {
            child.run.state = RunState::Running;
            changes.push(Change::Run(child.run.clone().into()));
        }
    }
    Ok(changes)
}

/// Gives a run, and the sub-workflows that it has under way, a new definition and parameters.
fn correct(
    tree: &mut Tree,
    id: RunId,
    (definition_id, definition, file): (DefinitionId, &Definition, usize),
    params: &Values,
    changes: &mut Vec<Change>,
) -> Result<(), String> {
    let stored = tree.runs.get_mut(&id).expect("a tree holds every run that is under way");
    let (before, workflow) =
        (&tree.definitions[&stored.run.definition].workflows[stored.run.file], &definition.workflows[file]);
    let shape = |workflow: &Workflow, name: &str| {
        workflow.position(name).map(|task| (workflow.tasks[task].kind.key(), workflow.tasks[task].for_each.is_some()))
    };
    let mut under_way = stored.jobs.iter().filter(|job| matches!(job.state, JobState::Running | JobState::Retrying));
    if let Some(job) = under_way
        .find(|job| !stored.run.state.is_ended() && shape(before, &job.key.task) != shape(workflow, &job.key.task))
    {
        return Err(format!(
            "`{}` is still under way, and the file has dropped it or changed its type; stop the run first",
            job.key
        ));
    }
    let callee = |task: &str| definition.callee(file, &workflow.tasks[workflow.position(task)?].kind);
    let calls: Vec<(RunId, usize)> =
        stored.attempts.iter().filter_map(|attempt| attempt.child.zip(callee(&attempt.job.task))).collect();

    let run = &mut stored.run;
    (run.definition, run.file, run.workflow) = (definition_id, file, workflow.name.clone());
    run.zone = workflow.zone.clone().unwrap_or(run.zone.clone());
    run.params.extend(params.clone());
    if id != tree.root {
        changes.push(Change::Run(run.clone().into()));
        reset_unsuccessful(&mut stored.jobs, workflow, changes);
    }
    calls
        .into_iter()
        .try_for_each(|(child, file)| correct(tree, child, (definition_id, definition, file), params, changes))
}

/// Has every job decided or tried anew unless it succeeded, is running, or failed and was dealt with.
pub(crate) fn reset_unsuccessful(jobs: &mut [Job], workflow: &Workflow, changes: &mut Vec<Change>) {
    let in_state = |state| {
        let tasks = jobs.iter().filter(|job| job.state == state && job.key.item.is_none());
        tasks.filter_map(|job| workflow.position(&job.key.task)).collect::<HashSet<usize>>()
    };
    let (succeeded, mut kept) = (in_state(JobState::Succeeded), in_state(JobState::Failed));
    kept.retain(|&task| workflow.tasks[task].catchers.iter().any(|catcher| succeeded.contains(catcher)));
    for job in
        jobs.iter_mut().filter(|job| !matches!(job.state, JobState::Succeeded | JobState::Running | JobState::Waiting))
    {
        if !workflow.position(&job.key.task).is_some_and(|task| kept.contains(&task)) {
            *job = Job { attempts: job.attempts, child: job.child, ..Job::new(job.key.clone()) };
            changes.push(Change::Job(job.clone()));
        }
    }
}

fn reset_selected(
    jobs: &mut [Job],
    workflow: &Workflow,
    selection: &Selection,
    covered: &[bool],
    changes: &mut Vec<Change>,
) -> Result<(), String> {
    let selected = workflow.select(selection)?;
    let mut is_open: Vec<bool> =
        workflow.tasks.iter().zip(covered).map(|(task, &covered)| covered && task.enabled).collect();
    if !is_open.iter().zip(&selected).any(|(&open, &selected)| open && selected) && !selection.is_all() {
        return Err("those tasks are disabled or outside the part that it covers; start a new run for them".into());
    }
    for job in jobs {
        let Some(task) = workflow.position(&job.key.task) else { continue };
        if selected[task] {
            *job = Job { attempts: job.attempts, ..Job::new(job.key.clone()) };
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
