//! A ledger that keeps only what the planner reads back.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use sousa_model::{
    AttemptId, Change, Cursor, JobState, NextIds, Past, ProjectId, Run, RunId, RunState, Time, WorkflowId,
};

use crate::{Catalog, History, Ledger, Planned, Tree};

/// Stands for a run that is taken to have succeeded outside the rehearsal.
const ASSUMED: RunId = RunId(0);

pub struct Memory {
    catalog: Arc<Catalog>,
    from: Time,
    /// The workflows that are played. Any other that exists is taken to succeed on time.
    played: HashSet<WorkflowId>,
    watched_tasks: HashSet<String>,
    runs: HashMap<ProjectId, HashMap<String, BTreeMap<(Time, RunId), Past>>>,
    tasks: HashMap<(RunId, Arc<str>), JobState>,
    pub queued: BTreeMap<RunId, Run>,
    pub ids: NextIds,
}

impl Memory {
    pub fn new(catalog: Arc<Catalog>, from: Time) -> Memory {
        let played = catalog.workflows().filter(|listed| listed.is_on).map(|listed| listed.id).collect();
        let watched_tasks = catalog
            .workflows()
            .flat_map(|listed| listed.upstreams())
            .filter_map(|(wanted, _)| wanted.task.clone())
            .collect();
        let ids = NextIds { run: RunId(1), attempt: AttemptId(1) };
        Memory {
            catalog,
            from,
            played,
            watched_tasks,
            runs: HashMap::new(),
            tasks: HashMap::new(),
            queued: BTreeMap::new(),
            ids,
        }
    }

    fn of(&self, project: ProjectId, workflow: &str) -> Option<&BTreeMap<(Time, RunId), Past>> {
        self.runs.get(&project)?.get(workflow)
    }
}

impl History for Memory {
    fn runs(&self, project: ProjectId, workflow: &str, from: Time, to: Time) -> Planned<Vec<Past>> {
        let mut found = Vec::new();
        if let Some(listed) = self.catalog.workflow(project, workflow) {
            let until = if self.played.contains(&listed.id) { to.min(self.from) } else { to };
            let past = |time| Past {
                id: ASSUMED,
                root: ASSUMED,
                logical_time: time,
                state: RunState::Succeeded,
                ended: Some(time),
                is_whole: true,
            };
            if from < until {
                found.extend(self.catalog.expected(listed).between(from, until).map(past));
            }
        }
        let played = self
            .of(project, workflow)
            .into_iter()
            .flat_map(|runs| runs.range((from, ASSUMED)..(to.max(from), ASSUMED)));
        found.extend(played.map(|(_, run)| *run));
        Ok(found)
    }

    fn earliest(&self, project: ProjectId, workflow: &str) -> Planned<Option<Time>> {
        Ok(self.of(project, workflow).and_then(|runs| runs.keys().next()).map(|&(time, _)| time))
    }

    fn task_state(&self, run: RunId, task: &str) -> Planned<Option<JobState>> {
        Ok(if run == ASSUMED { Some(JobState::Succeeded) } else { self.tasks.get(&(run, task.into())).copied() })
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
                    let past = Past {
                        id: run.id,
                        root: run.root,
                        logical_time: run.logical_time,
                        state: run.state,
                        ended: run.ended,
                        is_whole: true,
                    };
                    if run.begun || !run.state.is_ended() {
                        runs.insert((run.logical_time, run.id), past);
                    } else {
                        runs.remove(&(run.logical_time, run.id));
                    }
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
