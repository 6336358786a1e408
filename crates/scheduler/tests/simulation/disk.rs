//! What has been committed.

use std::collections::BTreeMap;
use std::sync::Arc;

use sousa_model::{Attempt, AttemptId, Change, Job, JobKey, JobState, NextIds, Run, RunId, Stored};
use sousa_scheduler::Tree;
use sousa_workflow::Definition;

pub const ROOT: RunId = RunId(1);

#[derive(Default)]
pub struct Disk {
    pub runs: BTreeMap<RunId, Run>,
    pub jobs: BTreeMap<JobKey, Job>,
    pub attempts: BTreeMap<AttemptId, Attempt>,
}

pub fn key(run: RunId, task: usize) -> JobKey {
    JobKey { run, task: format!("t{task}").into(), item: None }
}

impl Disk {
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Run(run) => _ = self.runs.insert(run.id, *run),
            Change::Job(job) => _ = self.jobs.insert(job.key.clone(), job),
            Change::Attempt(attempt) => _ = self.attempts.insert(attempt.id, attempt),
            Change::DropJob(key) => _ = self.jobs.remove(&key),
        }
    }

    pub fn next_ids(&self) -> NextIds {
        let attempt = self.attempts.last_key_value().map_or(0, |(id, _)| id.0);
        NextIds { run: RunId(self.runs.len() as i64 + 1), attempt: AttemptId(attempt + 1) }
    }

    pub fn state(&self, job: &JobKey) -> JobState {
        self.jobs.get(job).map_or(JobState::Waiting, |job| job.state)
    }

    pub fn open_attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.values().filter(|attempt| attempt.end.is_none())
    }

    pub fn tree(&self, definition: &Arc<Definition>) -> Tree {
        let stored = |run: &Run| Stored {
            run: run.clone(),
            jobs: self.jobs.values().filter(|job| job.key.run == run.id).cloned().collect(),
            attempts: self.open_attempts().filter(|attempt| attempt.job.run == run.id).cloned().collect(),
        };
        let (mut runs, mut wanted) = (BTreeMap::new(), vec![ROOT]);
        while let Some(id) = wanted.pop() {
            wanted.extend(runs.entry(id).or_insert(stored(&self.runs[&id])).unfinished_children());
        }
        let definitions = self.runs.values().map(|run| (run.definition, definition.clone())).collect();
        Tree { root: ROOT, runs, definitions }
    }
}
