//! Which job gets the next free slot.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sousa_model::{AttemptId, JobState, ProjectId, RunId, RunState, Time, counted};
use sousa_workflow::Priority;

use crate::live::JobRef;
use crate::{Scheduler, Todo};

/// A place in the queue. The order of its fields is the order of dispatch.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    is_backfill: bool,
    /// That of the outermost task, so that a sub-workflow's tasks rank as their caller does.
    outer_priority: Priority,
    priority: Priority,
    ready: Time,
    job: JobRef,
}

/// What a server's job needs room in, besides the worker.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Limit {
    Group(Arc<str>),
    Pool(Arc<str>),
    Project(ProjectId),
    Run(RunId),
}

/// A ticket whose job has moved on is dropped when it comes up.
#[derive(Default)]
pub struct Queue {
    tickets: BTreeSet<Ticket>,
    /// Set aside until that limit has room, so that they neither hold others up nor are looked at again and again.
    parked: BTreeMap<Limit, BTreeSet<Ticket>>,
    /// The open attempts that hold a slot. Usage is the size of these sets, so it cannot leak.
    on_worker: FxHashMap<AttemptId, Vec<Limit>>,
    holders: BTreeMap<Limit, BTreeSet<AttemptId>>,
}

/// How busy a scheduler is.
#[derive(Debug, Default)]
pub struct Load {
    pub running_runs: usize,
    pub queued_runs: usize,
    pub running_jobs: usize,
    pub queued_jobs: usize,
    pub waits: usize,
    pub pools: BTreeMap<String, usize>,
}

impl Queue {
    /// Tells whether the attempt held a slot.
    pub fn release(&mut self, attempt: AttemptId) -> bool {
        let Some(limits) = self.on_worker.remove(&attempt) else { return false };
        for limit in limits {
            if self.holders.get_mut(&limit).is_some_and(|holders| holders.remove(&attempt) && holders.is_empty()) {
                self.holders.remove(&limit);
            }
        }
        true
    }

    fn used(&self, limit: &Limit) -> usize {
        self.holders.get(limit).map_or(0, BTreeSet::len)
    }
}

impl Scheduler {
    pub(crate) fn enqueue(&mut self, job: JobRef) {
        let run = self.runs.get_mut(&job.run).expect("the run is live");
        run.cell_mut(job).job.state = JobState::Queued;
        let (task, ready) = (run.task(job.task), run.cell(job).ready);
        if !task.kind.takes_slot() {
            return self.todo.push_back(Todo::Call(job));
        }
        let (is_backfill, outer_priority) = (run.record.batch().is_some(), run.outer_priority(job));
        self.queue.tickets.insert(Ticket { is_backfill, outer_priority, priority: task.priority, ready, job });
    }

    /// Whether a job that was put in line may start now.
    pub(crate) fn may_start(&self, job: JobRef) -> bool {
        let run = self.runs.get(&job.run).filter(|run| run.record.state == RunState::Running);
        run.and_then(|run| run.find(job)).is_some_and(|cell| cell.job.state == JobState::Queued)
    }

    fn is_valid(&self, ticket: &Ticket) -> bool {
        self.may_start(ticket.job) && self.runs[&ticket.job.run].cell(ticket.job).ready == ticket.ready
    }

    pub(crate) fn dispatch(&mut self) {
        let mut parked = std::mem::take(&mut self.queue.parked);
        while self.queue.on_worker.len() < self.settings.slots {
            let is_due = |(limit, tickets): &(&Limit, &mut BTreeSet<Ticket>)| {
                tickets.first().is_some_and(|first| self.has_room(limit) || !self.is_valid(first))
            };
            let freed = parked.iter_mut().filter(is_due).map(|(_, tickets)| tickets);
            let lines = freed
                .collect::<Vec<_>>()
                .into_iter()
                .chain([&mut self.queue.tickets])
                .filter(|tickets| !tickets.is_empty());
            let Some(ticket) = lines.min_by(|one, other| one.first().cmp(&other.first())).and_then(BTreeSet::pop_first)
            else {
                break;
            };
            if self.is_valid(&ticket) {
                match self.limits(ticket.job).into_iter().find(|limit| !self.has_room(limit)) {
                    Some(full) => _ = parked.entry(full).or_default().insert(ticket),
                    None => _ = self.begin_attempt(ticket.job, None),
                }
            }
        }
        parked.retain(|_, tickets| !tickets.is_empty());
        self.queue.parked = parked;
    }

    pub(crate) fn reserve(&mut self, attempt: AttemptId, job: JobRef) {
        let limits = self.limits(job);
        for limit in &limits {
            self.queue.holders.entry(limit.clone()).or_default().insert(attempt);
        }
        self.queue.on_worker.insert(attempt, limits);
    }

    fn limits(&self, job: JobRef) -> Vec<Limit> {
        let run = &self.runs[&job.run];
        let (Some(project), needs) = (run.record.project, &run.task(job.task).needs) else { return Vec::new() };
        let named = [needs.worker_group.clone().map(Limit::Group), needs.pool.clone().map(Limit::Pool)];
        let own = self.runs[&run.record.root].record.slots.map(|_| Limit::Run(run.record.root));
        named.into_iter().chain([Some(Limit::Project(project)), own]).flatten().collect()
    }

    fn capacity(&self, limit: &Limit) -> usize {
        let slots = match limit {
            Limit::Group(name) => (!self.settings.worker_groups.iter().any(|group| **group == **name)).then_some(0),
            Limit::Pool(name) => Some(self.catalog.pools.get(&**name).copied().unwrap_or(0)),
            Limit::Project(id) => self.catalog.projects.get(id).and_then(|project| project.settings.slots),
            Limit::Run(root) => self.runs.get(root).and_then(|run| run.record.slots),
        };
        slots.map_or(usize::MAX, |slots| slots as usize)
    }

    fn has_room(&self, limit: &Limit) -> bool {
        self.queue.used(limit) < self.capacity(limit)
    }

    /// Why a job that is ready has no slot: the rest of a sentence that starts with its name.
    pub(crate) fn why_queued(&self, job: JobRef) -> String {
        let Some(limit) = self.limits(job).into_iter().find(|limit| !self.has_room(limit)) else {
            return format!(
                "waits for a worker, whose {} are taken (the setting worker.slots)",
                counted(self.settings.slots, "slot")
            );
        };
        let slots = counted(self.capacity(&limit), "slot");
        let runs = self
            .queue
            .holders
            .get(&limit)
            .into_iter()
            .flatten()
            .map(|attempt| &self.runs[&self.open_attempts[attempt].run].record);
        // Another project's names are not for this one's members.
        let own = |run: &sousa_model::Run| run.project == self.runs[&job.run].record.project;
        let runs: BTreeSet<String> = runs
            .map(|run| if own(run) { format!("run {} of {}", run.id, run.workflow) } else { format!("run {}", run.id) })
            .collect();
        let held = if runs.is_empty() { String::new() } else { format!(", held by {}", sousa_model::listed(runs)) };
        match limit {
            Limit::Group(name) => format!("waits for a worker in the group `{name}`, which has none"),
            Limit::Pool(name) if !self.catalog.pools.contains_key(&*name) => {
                format!("waits for the pool `{name}`, which does not exist")
            }
            Limit::Pool(name) => format!("waits for the pool `{name}`, which has {slots}{held}"),
            Limit::Project(_) => format!("waits under its project's quota of {slots}{held}"),
            Limit::Run(_) => format!("is ready and waits for a slot, of which the run has {}", self.capacity(&limit)),
        }
    }

    pub(crate) fn load(&self) -> Load {
        let tickets = self.queue.parked.values().chain([&self.queue.tickets]).flatten();
        let pools =
            self.catalog.pools.keys().map(|name| (name.clone(), self.queue.used(&Limit::Pool(name.as_str().into()))));
        Load {
            running_jobs: self.queue.on_worker.len(),
            queued_jobs: tickets.filter(|ticket| self.is_valid(ticket)).count(),
            pools: pools.collect(),
            ..Load::default()
        }
    }
}
