//! A stored run as people ask about it: each job's state, and the reason for it.

use std::collections::HashMap;
use std::sync::Arc;

use sousa_model::{Job, JobState, Run, RunState, Stored, Time, counted, units};
use sousa_workflow::{Definition, Workflow};

use crate::live::{JobRef, LiveRun};

/// What only a live server knows of a run: what it, and each of its tasks, waits for.
#[derive(Debug, Default)]
pub struct Holds {
    pub run: Option<String>,
    /// By the tasks' names.
    pub tasks: HashMap<Arc<str>, String>,
}

/// A run with the states that are not stored (queued, passed over) worked out.
pub struct View {
    run: LiveRun,
    /// For each task, whether it and everything before it has ended.
    settled: Vec<bool>,
}

impl View {
    pub fn new(stored: Stored, definition: Arc<Definition>) -> View {
        let mut run = LiveRun::new(stored, definition.clone());
        let workflow = &definition.workflows[run.record.file];
        let mut settled = vec![false; run.nodes.len()];
        for &task in &workflow.order {
            let is_ready = workflow.tasks[task].parents.iter().all(|&parent| settled[parent]);
            let queued = (is_ready && run.record.state == RunState::Running).then_some(JobState::Queued);
            let derived = run.passed_over(task).or(queued);
            let node = &mut run.nodes[task];
            if node.cell.job.state == JobState::Waiting {
                node.cell.job.state = derived.unwrap_or(JobState::Waiting);
            }
            if let (JobState::Running, Some(fan), Some(queued)) = (node.cell.job.state, &mut node.fan, queued) {
                fan.cells
                    .iter_mut()
                    .filter(|cell| cell.job.state == JobState::Waiting)
                    .for_each(|cell| cell.job.state = queued);
            }
            settled[task] = is_ready && node.cell.job.state.is_ended();
        }
        View { run, settled }
    }

    pub fn run(&self) -> &Run {
        &self.run.record
    }

    pub fn workflow(&self) -> &Workflow {
        self.run.workflow()
    }

    pub fn job(&self, task: usize) -> &Job {
        &self.run.nodes[task].cell.job
    }

    /// The jobs of a task's `for_each`, in the order of its list.
    pub fn items(&self, task: usize) -> impl Iterator<Item = &Job> {
        self.run.nodes[task].fan.iter().flat_map(|fan| &fan.cells).map(|cell| &cell.job)
    }

    /// To people, a `wait_for` that is under way is not running.
    pub fn shown_state(&self, task: usize, job: &Job) -> JobState {
        if job.state == JobState::Running && self.run.task(task).kind.wait().is_some() {
            JobState::Waiting
        } else {
            job.state
        }
    }

    /// Whether this task failed and another has dealt with that, so that it does not fail the run.
    pub fn is_handled(&self, task: usize) -> bool {
        self.run.is_handled(task)
    }

    /// The chain of tasks that decided when the run ended: from the last to end, back through the parent that each
    /// waited for longest. `ends` has the end of each task that ran.
    pub fn critical_path(&self, ends: &HashMap<usize, Time>) -> Vec<usize> {
        let workflow = self.workflow();
        let mut reached: Vec<Option<Time>> = vec![None; workflow.tasks.len()];
        let latest = |tasks: &[usize], reached: &[Option<Time>]| {
            tasks.iter().copied().filter(|&task| reached[task].is_some()).max_by_key(|&task| reached[task])
        };
        for &task in &workflow.order {
            reached[task] =
                ends.get(&task).copied().or_else(|| reached[latest(&workflow.tasks[task].parents, &reached)?]);
        }
        let last = ends.iter().max_by_key(|&(task, end)| (end, task)).map(|(&task, _)| task);
        let path = std::iter::successors(last, |&task| latest(&workflow.tasks[task].parents, &reached));
        let mut path: Vec<usize> = path.filter(|task| ends.contains_key(task)).collect();
        path.reverse();
        path
    }

    /// Why a task, or one of its items, is as it is: the rest of a sentence that starts with its name.
    pub fn why(&self, task: usize, item: Option<usize>, slots: usize, holds: &Holds, now: Time) -> String {
        let at = JobRef { run: self.run.record.id, task, item };
        let (cell, definition) = (self.run.cell(at), self.run.task(task));
        let (job, state) = (&cell.job, self.run.record.state);
        let reason = job.reason.as_deref().unwrap_or_default();
        let paused = matches!(state, RunState::Pausing | RunState::Paused);
        let hold = holds.tasks.get(&definition.name).cloned();
        match job.state {
            JobState::Running if self.run.is_wait(at) => hold.unwrap_or("waits for other workflows".into()),
            JobState::Succeeded => job.reason.clone().unwrap_or("succeeded".into()),
            JobState::Failed if self.is_handled(task) => format!("{reason}, and a task after it dealt with that"),
            JobState::Failed if job.retries > 0 => format!("{reason}, and has used its {}", retries(job.retries)),
            JobState::Failed => reason.into(),
            JobState::Stopped if reason.is_empty() => "was stopped".into(),
            JobState::Stopped => format!("was stopped because {reason}"),
            JobState::Blocked => format!("did not run because {reason}"),
            JobState::Skipped => format!("was skipped because {reason}"),
            JobState::Disabled if definition.enabled => {
                "is passed over because `sousa run` does not wait for other workflows".into()
            }
            JobState::Disabled => "is passed over because it has `enabled: false`".into(),
            JobState::Excluded => "is passed over because the run covers another part of the graph".into(),
            JobState::Running => match &cell.attempt {
                Some(attempt) => {
                    let place = attempt.child.map_or(String::new(), |child| format!(" as run {child}"));
                    let stopping = if state.is_stopping() { ", and is being stopped" } else { "" };
                    format!("has been running{place} for {}{stopping}", units::duration(now.since(attempt.started)))
                }
                None => {
                    let ended = self.items(task).filter(|item| item.state.is_ended()).count();
                    format!("has ended {ended} of its {}", counted(self.items(task).count(), "item"))
                }
            },
            JobState::Retrying => {
                let when = match job.at.filter(|&due| due > now) {
                    _ if paused => "once the run is resumed".into(),
                    Some(due) => format!("in {}", units::duration(due.since(now))),
                    None => hold.map_or("as soon as a slot is free".into(), |hold| format!("when it can: it {hold}")),
                };
                format!("{reason}; retry {} of {} starts {when}", job.retries, definition.retries)
            }
            JobState::Queued => {
                let under_way = || {
                    self.items(task).filter(|item| matches!(item.state, JobState::Running | JobState::Retrying)).count()
                };
                match definition.for_each.as_ref().and_then(|for_each| for_each.parallel()).filter(|_| item.is_some()) {
                    Some(parallel) if under_way() >= parallel => {
                        format!("waits for another item to end, under `parallel: {parallel}`")
                    }
                    _ if self.run.record.project.is_some() => hold.unwrap_or("is ready and waits for a slot".into()),
                    _ => format!("is ready and waits for a slot, of which the run has {slots}"),
                }
            }
            JobState::Waiting if state == RunState::Queued => "waits for the run to start".into(),
            JobState::Waiting if !self.run.record.begun && !paused => {
                "did not run because the run never started".into()
            }
            JobState::Waiting if state.is_stopping() || (state.is_ended() && !paused) => {
                "did not run because the run was cut short".into()
            }
            JobState::Waiting => match self.awaited(task) {
                awaited if awaited.is_empty() => "waits for the run to be resumed".into(),
                awaited => format!("waits for {awaited}"),
            },
        }
    }

    /// The unended tasks that this one waits for, looking through those that are passed over.
    fn awaited(&self, task: usize) -> String {
        let ended = |task: usize| self.job(task).state.is_ended();
        let mut open: Vec<usize> = self.run.task(task).parents.iter().rev().copied().collect();
        let (mut seen, mut names) = (std::collections::HashSet::new(), Vec::new());
        while let Some(parent) = open.pop() {
            match self.settled[parent] || !seen.insert(parent) {
                true => {}
                false if ended(parent) => open.extend(&self.run.task(parent).parents),
                false => {
                    names.push(format!("`{}` ({})", self.job(parent).key, self.shown_state(parent, self.job(parent))))
                }
            }
        }
        if names.len() > 4 {
            let more = format!("{} more", names.len() - 3);
            names.splice(3.., [more]);
        }
        names.join(", ")
    }
}

fn retries(count: u32) -> String {
    if count == 1 { "retry".into() } else { format!("{count} retries") }
}
