//! A stored run with its attempts: what `show`, `why` and the end of a run are all made from.

use std::collections::{BTreeMap, HashMap};

use sousa_api::{Code, DetailQuery, JobDetail, RunDetail};
use sousa_model::{
    Attempt, AttemptId, Job, JobKey, JobState, Run, RunId, RunState, Settings, Time, is_within, nearest,
};
use sousa_params::moment;
use sousa_scheduler::{Holds, View};
use sousa_store::Store;

use crate::{Definitions, Result, documents, find};

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub store: &'a Store,
    pub settings: &'a Settings,
    pub definitions: &'a Definitions,
}

pub struct Report {
    view: View,
    file: String,
    attempts: HashMap<JobKey, Vec<Attempt>>,
}

/// A task, or one of its items.
type Place = (usize, Option<usize>);

impl Reader<'_> {
    fn read(&self, id: RunId) -> Result<Report> {
        let store = self.store;
        let (stored, all) = store
            .snapshot(|| Ok::<_, crate::Error>((store.stored(find(store, id)?)?, store.attempts(id, AttemptId(0))?)))?;
        let mut attempts: HashMap<JobKey, Vec<Attempt>> = HashMap::new();
        for attempt in all {
            attempts.entry(attempt.job.clone()).or_insert_with(|| Vec::with_capacity(1)).push(attempt);
        }
        let definition = self.definitions.of(store, &stored.run)?;
        Ok(Report {
            file: definition.sources[stored.run.file].path.clone(),
            view: View::new(stored, definition),
            attempts,
        })
    }

    /// Finds a job by its label, going down into sub-workflows. Gives the run that it is in, and its place there.
    fn locate(&self, id: RunId, label: &str) -> Result<(Report, Place)> {
        let report = self.read(id)?;
        let jobs = || {
            (0..report.view.workflow().tasks.len())
                .flat_map(|task| report.jobs_of(task))
                .map(|(place, job)| (place, job, job.key.to_string()))
        };
        let place = jobs().find(|(.., name)| name == label).map(|(place, ..)| place);
        if let Some(place) = place {
            return Ok((report, place));
        }
        let within = || jobs().filter(|(.., name)| is_within(label, name));
        if let Some((child, rest)) =
            within().find_map(|(_, job, name)| job.child.zip(label[name.len()..].strip_prefix('/')))
        {
            return self.locate(child, rest);
        }
        let shown = sousa_model::shorten(label);
        let message = match within().next().map(|(.., task)| (task, nearest(label, jobs().map(|(.., name)| name)))) {
            Some((_, Some(near))) => format!("run {id} has no `{shown}`; did you mean `{near}`?"),
            Some((task, None)) => {
                format!("run {id} has no `{shown}` so far; `sousa show {id}` lists what `{task}` has")
            }
            None => report.view.workflow().find(label).err().unwrap_or_default(),
        };
        Err(Code::NotFound.because(message).at("task").into())
    }

    pub fn job(&self, id: RunId, label: &str) -> Result<Job> {
        self.locate(id, label).map(|(report, place)| report.job(place).clone())
    }

    /// `holds` is asked what a run that has not ended waits for.
    pub fn detail(&self, id: RunId, query: &DetailQuery, holds: impl FnOnce(&Run) -> Holds) -> Result<RunDetail> {
        let (report, focus) = match &query.task {
            Some(label) => self.locate(id, label).map(|(report, place)| (report, Some(place)))?,
            None => (self.read(id)?, None),
        };
        let (view, is_brief, now) = (&report.view, query.brief.unwrap_or(false), Time::now());
        let (stored, workflow) = (view.run(), view.workflow());
        let (mut run, zone) = (documents::summary(self.store, stored)?, moment::stored_zone(&stored.zone));
        let holds = if stored.state.is_ended() { Holds::default() } else { holds(stored) };
        run.reason = run.reason.or(holds.run.clone());
        let slots = self.store.run(stored.root)?.map_or(self.settings.slots, |root| root.slots_under(self.settings));
        let why = |(task, item): Place, job: &Job| match (job.state, run.state) {
            (JobState::Queued | JobState::Retrying, RunState::Interrupted) => "waits for the run to be resumed".into(),
            (JobState::Running, RunState::Interrupted) => "was running when the run was interrupted".into(),
            _ => view.why(task, item, slots, &holds, now),
        };
        let attempt = |attempt: &Attempt| {
            let log = stored
                .project
                .is_none()
                .then(|| self.store.home().log(stored.id, attempt.id))
                .filter(|log| log.exists());
            sousa_api::AttemptDetail {
                log: log.map(|log| log.display().to_string()),
                ..documents::attempt(attempt, &zone)
            }
        };
        let mut ranks = vec![0; workflow.tasks.len()];
        workflow.order.iter().enumerate().for_each(|(rank, &task)| ranks[task] = rank);
        let job = |((task, item), job): (Place, &Job)| JobDetail {
            name: job.key.task.to_string(),
            item: item.zip(view.job(task).items.as_ref()).map(|(at, items)| items[at].clone()),
            label: job.key.to_string(),
            kind: workflow.tasks[task].kind.key().into(),
            description: workflow.tasks[task].description.clone().filter(|_| item.is_none() || focus.is_some()),
            rank: ranks[task],
            state: view.shown_state(task, job),
            reason: (job.state != JobState::Succeeded || job.reason.is_some()).then(|| why((task, item), job)),
            handled: view.is_handled(task),
            run: job.child,
            outputs: job.outputs.clone(),
            attempts: report.attempts(job).iter().map(attempt).collect(),
            items: Vec::new(),
        };
        let task = |task: usize| {
            let mut jobs = report
                .jobs_of(task)
                .filter(|(_, job)| !is_brief || focus.is_some() || job.state != JobState::Succeeded)
                .map(job);
            jobs.next().map(|own| JobDetail { items: jobs.collect(), ..own })
        };
        let mut counts = BTreeMap::new();
        (0..ranks.len()).for_each(|task| *counts.entry(view.shown_state(task, view.job(task))).or_default() += 1);
        let path = if is_brief { Vec::new() } else { report.critical_path(now) };
        Ok(RunDetail {
            tasks: (0..ranks.len())
                .filter(|&task| focus.is_none_or(|(only, _)| only == task))
                .filter_map(task)
                .collect(),
            file: report.file.clone(),
            description: workflow.description.clone(),
            counts,
            critical_path: path.into_iter().map(|task| workflow.tasks[task].name.to_string()).collect(),
            focus: focus.map(|place| report.job(place).key.to_string()),
            run,
        })
    }
}

impl Report {
    /// A task's own job, and then those of its items.
    fn jobs_of(&self, task: usize) -> impl Iterator<Item = (Place, &Job)> {
        let items = self.view.items(task).enumerate().map(move |(item, job)| ((task, Some(item)), job));
        [((task, None), self.view.job(task))].into_iter().chain(items)
    }

    fn job(&self, (task, item): Place) -> &Job {
        item.and_then(|item| self.view.items(task).nth(item)).unwrap_or(self.view.job(task))
    }

    fn attempts(&self, job: &Job) -> &[Attempt] {
        self.attempts.get(&job.key).map_or(&[], Vec::as_slice)
    }

    fn critical_path(&self, now: Time) -> Vec<usize> {
        let end = |task| {
            self.jobs_of(task)
                .flat_map(|(_, job)| self.attempts(job))
                .map(|attempt| attempt.end.as_ref().map_or(now, |end| end.at))
                .max()
        };
        self.view
            .critical_path(&(0..self.view.workflow().tasks.len()).filter_map(|task| Some((task, end(task)?))).collect())
    }
}
