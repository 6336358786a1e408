use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use sousa_model::{
    Attempt, AttemptId, Change, Cursor, DefinitionId, End, Job, JobKey, JobState, NextIds, Outcome, Past, ProjectId,
    Report, Run, RunId, RunState, Settings, Source, Stored, Time, Values, WorkflowId,
};
use sousa_scheduler::{Catalog, Effect, History, Ledger, Listed, Planned, Planner, Tree};
use sousa_workflow::Definition;

pub const PROJECT: ProjectId = ProjectId(1);

pub fn time(text: &str) -> Time {
    text.parse::<jiff::Timestamp>().unwrap().into()
}

/// The workflows are called w0, w1 and so on. There is one pool, `p`, of two slots.
pub fn catalog(texts: &[String], is_on: bool) -> Arc<Catalog> {
    let mut catalog = Catalog { pools: [("p".into(), 2)].into(), ..Catalog::default() };
    for (at, text) in texts.iter().enumerate() {
        let source = Source {
            path: format!("w{at}.yaml"),
            text: text.as_str().into(),
            links: BTreeMap::new(),
            files: BTreeMap::new(),
        };
        let definition = Definition::restore(vec![source]).unwrap();
        let zone = definition.workflows[0].zone.clone().unwrap_or("UTC".into());
        let listed = Listed {
            id: WorkflowId(at as i64),
            project: PROJECT,
            version: 1,
            definition_id: DefinitionId(at as i64),
            definition: definition.into(),
            zone,
            is_on,
        };
        catalog.projects.entry(PROJECT).or_default().workflows.insert(format!("w{at}"), listed.into());
    }
    catalog.into()
}

#[derive(Clone, Default)]
pub struct Disk {
    pub catalog: Arc<Catalog>,
    pub runs: BTreeMap<RunId, Run>,
    pub jobs: BTreeMap<JobKey, Job>,
    pub attempts: BTreeMap<AttemptId, Attempt>,
    cursors: BTreeMap<WorkflowId, Cursor>,
}

impl History for Disk {
    fn runs(&self, _: ProjectId, workflow: &str, from: Time, to: Time) -> Planned<Vec<Past>> {
        let counts = |run: &&Run| {
            run.workflow == workflow
                && (from..to).contains(&run.logical_time)
                && (run.begun || matches!(run.state, RunState::Queued | RunState::Paused))
        };
        let mut runs: Vec<Past> = self.runs.values().filter(counts).map(Past::of).collect();
        runs.sort_by_key(|run| run.logical_time);
        Ok(runs)
    }

    fn earliest(&self, project: ProjectId, workflow: &str) -> Planned<Option<Time>> {
        Ok(History::runs(self, project, workflow, Time::MIN, Time::MAX)?.first().map(|run| run.logical_time))
    }

    fn task_state(&self, run: RunId, task: &str) -> Planned<Option<JobState>> {
        Ok(self.jobs.get(&JobKey { run, task: task.into(), item: None }).map(|job| job.state))
    }
}

impl Ledger for Disk {
    fn apply(&mut self, changes: &[Change]) -> Planned<()> {
        for change in changes.iter().cloned() {
            match change {
                Change::Run(run) => _ = self.runs.insert(run.id, *run),
                Change::Job(job) => _ = self.jobs.insert(job.key.clone(), job),
                Change::Attempt(attempt) => _ = self.attempts.insert(attempt.id, attempt),
                Change::DropJob(key) => _ = self.jobs.remove(&key),
            }
        }
        Ok(())
    }

    fn put_cursor(&mut self, workflow: WorkflowId, cursor: &Cursor) -> Planned<()> {
        self.cursors.insert(workflow, cursor.clone());
        Ok(())
    }

    fn tree(&mut self, root: RunId) -> Planned<Tree> {
        let run = self.runs[&root].clone();
        let mut tree =
            Tree::new(run.clone(), self.catalog.workflow(PROJECT, &run.workflow).unwrap().definition.clone());
        let jobs = self.jobs.values().filter(|job| job.key.run == root).cloned().collect();
        let attempts = self
            .attempts
            .values()
            .filter(|attempt| attempt.job.run == root && attempt.end.is_none())
            .cloned()
            .collect();
        tree.runs.insert(root, Stored { run, jobs, attempts });
        Ok(tree)
    }
}

pub struct World {
    pub now: Time,
    pub disk: Disk,
    planner: Option<Planner>,
    /// What the worker has: when each ends, and how.
    pub processes: BTreeMap<AttemptId, (Time, Outcome)>,
    /// Gives each new process its duration and outcome.
    pub fate: Box<dyn FnMut() -> (Duration, Outcome)>,
    pub effects: Vec<Effect>,
}

impl World {
    pub fn new(texts: &[String], now: Time) -> World {
        let disk = Disk { catalog: catalog(texts, true), ..Disk::default() };
        let mut world = World {
            now,
            disk,
            planner: None,
            processes: BTreeMap::new(),
            fate: Box::new(|| (Duration::from_secs(1), Outcome::Succeeded)),
            effects: Vec::new(),
        };
        world.turn(true, |_, _| {});
        world
    }

    /// One transaction, after a takeover if the planner is gone. Without `commits`, it dies just before that.
    pub fn turn(&mut self, commits: bool, work: impl FnOnce(&mut Planner, &mut Disk)) -> Vec<Change> {
        let (before, disk) = ((!commits).then(|| self.disk.clone()), &mut self.disk);
        let ids =
            NextIds { run: RunId(disk.runs.len() as i64 + 1), attempt: AttemptId(disk.attempts.len() as i64 + 1) };
        let is_new = self.planner.is_none();
        let planner = self.planner.get_or_insert_with(|| {
            Planner::new(&Settings { worker_slots: 4, ..Settings::default() }, "boot", disk.cursors.clone())
        });
        planner.begin(self.now, ids);
        if is_new {
            planner.set_catalog(disk.catalog.clone(), disk).unwrap();
            for run in disk.runs.values().filter(|run| !run.state.is_ended()).cloned().collect::<Vec<_>>() {
                planner.adopt(&run, disk).unwrap();
            }
        }
        for (&attempt, &(at, outcome)) in self.processes.iter().filter(|(_, (at, _))| *at <= self.now) {
            planner.report(Report { attempt, started: None, end: End::new(at, outcome, None), outputs: Values::new() });
        }
        planner.settle(disk).unwrap();
        work(planner, disk);
        planner.settle(disk).unwrap();
        let step = planner.end();
        if let Some(before) = before {
            (self.disk, self.planner) = (before, None);
            return Vec::new();
        }
        for effect in step.effects {
            match effect {
                Effect::Start(id) if planner.scheduler().attempt(id).is_some() && !self.processes.contains_key(&id) => {
                    let (takes, outcome) = (self.fate)();
                    self.processes.insert(id, (self.now + takes, outcome));
                }
                Effect::Stop(id) => {
                    _ = self
                        .processes
                        .entry(id)
                        .and_modify(|end| *end = (end.0.min(self.now + Duration::from_secs(5)), Outcome::Stopped))
                        .or_insert((self.now, Outcome::Stopped))
                }
                Effect::Forget(id) => _ = self.processes.remove(&id),
                Effect::Start(_) => {}
                other => self.effects.push(other),
            }
        }
        step.changes
    }

    /// When a process or a timer next needs a turn. Nothing else ever wakes it.
    pub fn next(&self) -> Option<Time> {
        let due = self.planner.as_ref().map_or(Some(self.now), Planner::next_due);
        due.into_iter().chain(self.processes.values().map(|end| end.0)).min().map(|due| due.max(self.now))
    }

    pub fn run_until(&mut self, end: Time) {
        while let Some(due) = self.next().filter(|&due| due <= end) {
            self.now = due;
            self.turn(true, |_, _| {});
        }
        self.now = end;
    }

    pub fn down_until(&mut self, end: Time) {
        (self.planner, self.now) = (None, end);
    }

    pub fn set_catalog(&mut self, catalog: Arc<Catalog>) {
        self.turn(true, |planner, disk| {
            disk.catalog = catalog.clone();
            planner.set_catalog(catalog, disk).unwrap();
        });
    }
}
