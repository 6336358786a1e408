//! A ledger that keeps only what the planner reads back.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sousa_model::{
    AttemptId, Change, Cursor, JobState, NextIds, Past, ProjectId, Run, RunId, RunState, Time, WorkflowId,
};

use crate::{Catalog, History, Ledger, Planned, Tree};

/// A run that is only taken to have succeeded, outside the rehearsal, has the negative of its workflow's id.
pub struct Memory {
    catalog: Arc<Catalog>,
    from: Time,
    /// Whether any workflow is off, and so is not played but taken to succeed on time.
    has_others: bool,
    watched_tasks: HashSet<String>,
    /// Each workflow's in the order of their logical times.
    runs: FxHashMap<ProjectId, FxHashMap<String, Vec<Past>>>,
    tasks: HashMap<(RunId, Arc<str>), JobState>,
    pub queued: BTreeMap<RunId, Run>,
    pub ids: NextIds,
}

impl Memory {
    pub fn new(catalog: Arc<Catalog>, from: Time) -> Memory {
        let watched_tasks = catalog
            .workflows()
            .flat_map(|listed| listed.upstreams())
            .filter_map(|(wanted, _)| wanted.task.clone())
            .collect();
        let has_others = catalog.workflows().any(|listed| !listed.is_on);
        let ids = NextIds { run: RunId(1), attempt: AttemptId(1) };
        Memory {
            has_others,
            catalog,
            from,
            watched_tasks,
            runs: FxHashMap::default(),
            tasks: HashMap::new(),
            queued: BTreeMap::new(),
            ids,
        }
    }

    fn of(&self, project: ProjectId, workflow: &str) -> &[Past] {
        self.runs.get(&project).and_then(|runs| runs.get(workflow)).map_or(&[], Vec::as_slice)
    }
}

impl History for Memory {
    fn runs(&self, project: ProjectId, workflow: &str, from: Time, to: Time) -> Planned<Vec<Past>> {
        let mut found = Vec::new();
        if let Some(listed) = self.catalog.workflow(project, workflow).filter(|_| from < self.from || self.has_others) {
            let until = if listed.is_on { to.min(self.from) } else { to };
            let id = RunId(-listed.id.0);
            let past = |time| Past {
                id,
                root: id,
                logical_time: time,
                state: RunState::Succeeded,
                started: time,
                ended: Some(time),
                is_whole: true,
            };
            if let Some(timetable) = self.catalog.timetable(listed).filter(|_| from < until) {
                found.extend(timetable.between(from, until).map(past));
            }
        }
        let played = self.of(project, workflow);
        let before = |time| played.partition_point(|run| run.logical_time < time);
        found.extend(&played[before(from)..before(to.max(from))]);
        Ok(found)
    }

    fn earliest(&self, project: ProjectId, workflow: &str) -> Planned<Option<Time>> {
        Ok(self.of(project, workflow).first().map(|run| run.logical_time))
    }

    fn task_state(&self, run: RunId, task: &str) -> Planned<Option<JobState>> {
        if run.0 > 0 {
            return Ok(self.tasks.get(&(run, task.into())).copied());
        }
        let listed = self.catalog.workflows().find(|listed| listed.id.0 == -run.0);
        Ok(listed.and_then(|listed| listed.workflow().position(task)).map(|_| JobState::Succeeded))
    }
}

impl Ledger for Memory {
    fn apply(&mut self, changes: &[Change]) -> Planned<()> {
        for change in changes {
            match change {
                Change::Run(run) => {
                    self.ids.run = self.ids.run.max(RunId(run.id.0 + 1));
                    let Some(project) = run.project else { continue };
                    let runs = self.runs.entry(project).or_default().entry(run.workflow.clone()).or_default();
                    let past = Past::of(run);
                    let at = runs.partition_point(|other| (other.logical_time, other.id) < (run.logical_time, run.id));
                    let known = usize::from(runs.get(at).is_some_and(|other| other.id == run.id));
                    runs.splice(at..at + known, (run.begun || !run.state.is_ended()).then_some(past));
                    if run.state == RunState::Queued {
                        self.queued.insert(run.id, (**run).clone());
                    } else {
                        self.queued.remove(&run.id);
                    }
                }
                Change::Job(job) if job.key.item.is_none() && self.watched_tasks.contains(&*job.key.task) => {
                    self.tasks.insert((job.key.run, job.key.task.clone()), job.state);
                }
                Change::Attempt(attempt) => self.ids.attempt = self.ids.attempt.max(AttemptId(attempt.id.0 + 1)),
                Change::Job(_) | Change::DropJob(_) => {}
            }
        }
        Ok(())
    }

    fn put_cursor(&mut self, _: WorkflowId, _: &Cursor) -> Planned<()> {
        Ok(())
    }

    fn tree(&mut self, root: RunId) -> Planned<Tree> {
        let run = self.queued.get(&root).ok_or("only a run in line is read back")?;
        let listed = run
            .project
            .and_then(|project| self.catalog.workflow(project, &run.workflow))
            .ok_or("a rehearsal removes no workflow")?;
        Ok(Tree::new(run.clone(), listed.definition.clone()))
    }
}
