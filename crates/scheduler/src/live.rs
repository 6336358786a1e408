//! A run as the scheduler holds it: the stored records, and what is derived from them.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::ZonedDateTime;
use sousa_model::{Attempt, Job, JobKey, JobState, Run, RunId, Stored, Time};
use sousa_params::{Scope, Secrets, moment};
use sousa_workflow::{Context, Definition, Item, Priority, Task, Workflow};

use crate::Scheduler;
use crate::fan::Fan;
use crate::outputs::{Index, Upstream};

/// A job, by positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobRef {
    pub run: RunId,
    pub task: usize,
    pub item: Option<usize>,
}

impl JobRef {
    pub fn task(run: RunId, task: usize) -> JobRef {
        JobRef { run, task, item: None }
    }
}

/// What a settled task passes to its children. Of several parents, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flow {
    /// Passed over, with nothing before it.
    Nothing,
    Skipped,
    Ran,
    /// Failed, with a child whose `when` is there to catch that.
    Caught,
    Failed,
}

pub struct Cell {
    pub job: Job,
    pub attempt: Option<Box<Attempt>>,
    /// When it became ready: its place in the queue.
    pub ready: Time,
}

impl Cell {
    pub fn new(job: Job) -> Cell {
        Cell { job, attempt: None, ready: Time::default() }
    }

    /// Whether it is between two attempts, with the retry due or not.
    pub fn awaits_retry(&self) -> bool {
        matches!(self.job.state, JobState::Retrying | JobState::Queued) && self.job.at.is_some()
    }

    pub fn stored_job(&self) -> Job {
        let is_derived = self.job.state == JobState::Queued || self.job.state.is_passed_over();
        Job { state: if is_derived { JobState::Waiting } else { self.job.state }, ..self.job.clone() }
    }
}

pub struct Node {
    pub cell: Cell,
    pub fan: Option<Box<Fan>>,
    /// Parents that are not settled.
    pub pending: usize,
    /// Set once it is settled: it has ended, and so has everything before it.
    pub flow: Option<Flow>,
    /// When it was settled. Always later than for its parents, also after a rerun of one of them.
    pub settled: Time,
    pub is_selected: bool,
}

pub struct LiveRun {
    pub record: Run,
    pub definition: Arc<Definition>,
    pub time: ZonedDateTime,
    pub nodes: Vec<Node>,
    /// Stored items of tasks whose list is not known yet.
    pub loose_items: HashMap<usize, Vec<Job>>,
    pub outputs: Index,
    pub unsettled: usize,
    pub open_attempts: usize,
    /// The job that runs this as its sub-workflow, and the priority of the outermost such job.
    pub caller: Option<(JobRef, Priority)>,
}

impl LiveRun {
    pub fn new(stored: Stored, definition: Arc<Definition>) -> LiveRun {
        let Stored { run: record, jobs, attempts } = stored;
        let workflow = &definition.workflows[record.file];
        let selected = workflow.select(&record.selection).expect("a selection is checked before it is stored");
        let node = |(task, is_selected): (&Task, bool)| Node {
            cell: Cell::new(Job::new(JobKey { run: record.id, task: task.name.clone(), item: None })),
            fan: None,
            pending: task.parents.len(),
            flow: None,
            settled: Time::default(),
            is_selected,
        };
        let mut nodes: Vec<Node> = workflow.tasks.iter().zip(selected).map(node).collect();

        // Jobs of tasks that a newer version of the file has dropped stay in the store, and out of the run.
        let mut loose_items: HashMap<usize, Vec<Job>> = HashMap::new();
        for (task, job) in jobs.into_iter().filter_map(|job| Some((workflow.position(&job.key.task)?, job))) {
            match job.key.item {
                Some(_) => loose_items.entry(task).or_default().push(job),
                None => nodes[task].cell.job = job,
            }
        }
        for (task, node) in nodes.iter_mut().enumerate() {
            // A newer version of the file may have dropped the loop.
            node.cell.job.items.take_if(|_| workflow.tasks[task].for_each.is_none());
            if let Some(items) = &node.cell.job.items {
                node.fan =
                    Some(Fan::new(&node.cell.job.key, items, loose_items.remove(&task).unwrap_or_default()).0.into());
            }
        }
        for attempt in attempts {
            let Some(Node { cell, fan, .. }) = workflow.position(&attempt.job.task).map(|task| &mut nodes[task]) else {
                continue;
            };
            let mut cells = std::iter::once(cell).chain(fan.iter_mut().flat_map(|fan| &mut fan.cells));
            if let Some(cell) = cells.find(|cell| cell.job.key == attempt.job) {
                cell.attempt = Some(attempt.into());
            }
        }

        let time = moment::in_zone(record.logical_time, &moment::stored_zone(&record.zone));
        let (unsettled, outputs) = (nodes.len(), Index::default());
        LiveRun { record, definition, time, nodes, loose_items, outputs, unsettled, open_attempts: 0, caller: None }
    }

    pub fn into_stored(self) -> Stored {
        let cells = self.jobs().map(|job| self.cell(job));
        let jobs = cells.map(Cell::stored_job).chain(self.loose_items.values().flatten().cloned()).collect();
        Stored { run: self.record, jobs, attempts: Vec::new() }
    }

    pub fn workflow(&self) -> &Workflow {
        &self.definition.workflows[self.record.file]
    }

    pub fn task(&self, task: usize) -> &Task {
        &self.workflow().tasks[task]
    }

    pub fn find(&self, job: JobRef) -> Option<&Cell> {
        let node = self.nodes.get(job.task)?;
        job.item.map_or(Some(&node.cell), |item| node.fan.as_ref()?.cells.get(item))
    }

    pub fn cell(&self, job: JobRef) -> &Cell {
        self.find(job).expect("the job is of this run")
    }

    pub fn cell_mut(&mut self, job: JobRef) -> &mut Cell {
        let node = &mut self.nodes[job.task];
        match (job.item, &mut node.fan) {
            (Some(item), Some(fan)) => &mut fan.cells[item],
            _ => &mut node.cell,
        }
    }

    /// Every job, each task before its items.
    pub fn jobs(&self) -> impl Iterator<Item = JobRef> + use<'_> {
        self.nodes.iter().enumerate().flat_map(move |(task, node)| {
            let items = (0..node.fan.as_ref().map_or(0, |fan| fan.cells.len())).map(Some);
            [None].into_iter().chain(items).map(move |item| JobRef { run: self.record.id, task, item })
        })
    }

    /// Whether this is the job that stands for a whole `for_each`, and so has no attempts.
    pub fn is_fan(&self, job: JobRef) -> bool {
        job.item.is_none() && self.nodes[job.task].fan.is_some()
    }

    /// The state of a task that this run passes over.
    pub fn passed_over(&self, task: usize) -> Option<JobState> {
        match (self.nodes[task].is_selected, !self.task(task).is_passed_over(self.record.project.is_some())) {
            (false, _) => Some(JobState::Excluded),
            (true, false) => Some(JobState::Disabled),
            (true, true) => None,
        }
    }

    pub fn is_caught(&self, task: usize) -> bool {
        is_caught(self.workflow(), &self.record, task, |task| self.nodes[task].is_selected)
    }
}

/// Whether a failure of a task is a branch, because a task of this run is there to catch it.
pub fn is_caught(workflow: &Workflow, run: &Run, task: usize, is_selected: impl Fn(usize) -> bool) -> bool {
    workflow.tasks[task]
        .catchers
        .iter()
        .any(|&catcher| is_selected(catcher) && !workflow.tasks[catcher].is_passed_over(run.project.is_some()))
}

impl Scheduler {
    /// Does `work` with all that a job can see.
    pub(crate) fn with_scope<T>(&self, job: JobRef, secrets: Secrets, work: impl FnOnce(&Context, &Scope) -> T) -> T {
        let run = &self.runs[&job.run];
        let (task, attempt) = (run.task(job.task), run.cell(job).attempt.as_ref());
        let item = job.item.zip(task.for_each.as_ref()).zip(run.nodes[job.task].cell.job.items.as_ref());
        let item = item.map(|((index, for_each), items)| Item { name: for_each.name(), value: &items[index], index });
        let context = Context {
            workflow: run.workflow(),
            task,
            site: run
                .record
                .project
                .and_then(|project| self.catalog.projects.get(&project))
                .map(|project| &project.site),
            calendar: run.workflow().calendar.as_deref().or(run.definition.workflows[0].calendar.as_deref()),
            time: &run.time,
            params: &run.record.params,
            inherited: &run.record.inherited,
            upstream: &Upstream::new(run, job.task),
            item: item.as_ref(),
            run: run.record.id.0,
            attempt: attempt.map_or(0, |attempt| attempt.id.0),
            clock: attempt.map_or(self.now, |attempt| attempt.started),
        };
        context.scope(self.settings.max_workflow_size, secrets, |scope| {
            work(&context, &if self.is_rehearsal { scope.preview() } else { scope })
        })
    }
}
