//! A stored run with its attempts: what `show`, `why` and the end of `run` are all made from.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use jiff::tz::TimeZone;
use serde::Serialize;
use sousa_control::Definitions;
use sousa_model::{Attempt, Job, JobKey, JobState, Run, RunId, Selection, Settings, Time, Values, nearest};
use sousa_scheduler::View;
use sousa_store::{Home, Store};

use crate::labels::is_within;
use crate::text;

pub struct Reader<'a> {
    pub store: &'a Store,
    pub settings: &'a Settings,
    pub definitions: Definitions,
}

pub struct Report {
    pub view: View,
    pub state: &'static str,
    pub file: String,
    attempts: HashMap<JobKey, Vec<Attempt>>,
    slots: usize,
}

/// A task, or one of its items.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub task: usize,
    pub item: Option<usize>,
    pub job: &'a Job,
}

/// A run's state for people: one that has not ended and has no owner is `interrupted`.
pub fn state_of(run: &Run, store: &Store) -> &'static str {
    // An owner lets go only after it has stored the end, so the second look settles a run that ended just now.
    let is_unended = || store.run(run.id).is_ok_and(|now| now.is_some_and(|now| !now.state.is_ended()));
    if !run.state.is_ended() && !sousa_control::is_owned(store.home(), run.root) && is_unended() {
        "interrupted"
    } else {
        run.state.into()
    }
}

impl<'a> Reader<'a> {
    pub fn new(store: &'a Store, settings: &'a Settings) -> Reader<'a> {
        Reader { store, settings, definitions: Definitions::default() }
    }

    pub fn read(&mut self, id: RunId) -> Result<Report> {
        let store = self.store;
        let (stored, all, root) = store.snapshot(|| {
            let run = store.run(id)?.ok_or_else(|| anyhow!("there is no run {id}"))?;
            let root = store.run(run.root)?;
            anyhow::Ok((store.stored(run)?, store.attempts(id)?, root))
        })?;
        let mut attempts: HashMap<JobKey, Vec<Attempt>> = HashMap::new();
        for attempt in all {
            attempts.entry(attempt.job.clone()).or_insert_with(|| Vec::with_capacity(1)).push(attempt);
        }
        let definition = self.definitions.of(store, &stored.run)?;
        let (state, file) = (state_of(&stored.run, store), definition.sources[stored.run.file].path.clone());
        let slots = root.map_or(self.settings.slots, |root| root.slots_under(self.settings));
        Ok(Report { view: View::new(stored, definition), state, file, attempts, slots })
    }

    /// Finds a job by its label, going down into sub-workflows. Gives the run that it is in, and its place there.
    pub fn find(&mut self, id: RunId, label: &str) -> Result<(Report, usize, Option<usize>)> {
        let report = self.read(id)?;
        let named = |entry: &Entry| entry.job.key.to_string();
        let place = report.entries().find(|entry| named(entry) == label).map(|entry| (entry.task, entry.item));
        if let Some((task, item)) = place {
            return Ok((report, task, item));
        }
        let within = || report.entries().filter(|entry| is_within(label, &named(entry)));
        if let Some((child, rest)) =
            within().find_map(|entry| entry.job.child.zip(label[named(&entry).len()..].strip_prefix('/')))
        {
            return self.find(child, rest);
        }
        match within().next().map(|entry| (named(&entry), nearest(label, report.entries().map(|entry| named(&entry)))))
        {
            Some((_, Some(near))) => bail!("run {id} has no `{label}`; did you mean `{near}`?"),
            Some((task, None)) => bail!("run {id} has no `{label}` so far; `sousa show {id}` lists what `{task}` has"),
            None => Err(anyhow!(report.view.workflow().find(label).err().unwrap_or_default())),
        }
    }
}

impl Report {
    pub fn run(&self) -> &Run {
        self.view.run()
    }

    /// Every task, each after its parents and before its items.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.view.workflow().order.iter().flat_map(|&task| self.entries_of(task))
    }

    /// The entry at a place that [`Reader::find`] gave.
    pub fn entry(&self, task: usize, item: Option<usize>) -> Entry<'_> {
        self.entries_of(task).find(|entry| entry.item == item).expect("the place is of this run")
    }

    pub fn entries_of(&self, task: usize) -> impl Iterator<Item = Entry<'_>> {
        let items = self.view.items(task).enumerate().map(move |(item, job)| Entry { task, item: Some(item), job });
        [Entry { task, item: None, job: self.view.job(task) }].into_iter().chain(items)
    }

    pub fn attempts(&self, job: &Job) -> &[Attempt] {
        self.attempts.get(&job.key).map_or(&[], Vec::as_slice)
    }

    /// The attempts that stand for an entry: its own, or for a `for_each` those of its items.
    pub fn attempts_under(&self, entry: Entry) -> Vec<&Attempt> {
        let items = self.view.items(entry.task).filter(|_| entry.item.is_none());
        self.attempts(entry.job).iter().chain(items.flat_map(|item| self.attempts(item))).collect()
    }

    pub fn why(&self, entry: Entry) -> String {
        match entry.job.state {
            JobState::Queued | JobState::Retrying if self.state == "interrupted" => {
                "waits for the run to be resumed".into()
            }
            JobState::Running if self.state == "interrupted" => "was running when the run was interrupted".into(),
            _ => self.view.why(entry.task, entry.item, self.slots, Time::now()),
        }
    }

    pub fn critical_path(&self) -> Vec<usize> {
        let now = Time::now();
        let end = |entry: Entry| {
            self.attempts_under(entry).iter().map(|attempt| attempt.end.as_ref().map_or(now, |end| end.at)).max()
        };
        let tasks = self.entries().filter(|entry| entry.item.is_none());
        self.view.critical_path(&tasks.filter_map(|entry| Some((entry.task, end(entry)?))).collect())
    }

    /// The JSON form, of all its tasks or of one.
    pub fn document<'a>(&'a self, home: &Home, only: Option<usize>) -> impl Serialize + use<'a> {
        let zone = text::zone_of(self.run());
        let job = |entry: Entry<'a>| JobDocument {
            name: &entry.job.key.task,
            item: entry.item.zip(self.view.job(entry.task).items.as_ref()).map(|(at, items)| &*items[at]),
            kind: self.view.workflow().tasks[entry.task].kind.key(),
            state: entry.job.state.into(),
            reason: (entry.job.state != JobState::Succeeded || entry.job.reason.is_some()).then(|| self.why(entry)),
            outputs: &entry.job.outputs,
            attempts: self
                .attempts(entry.job)
                .iter()
                .map(|attempt| AttemptDocument::new(attempt, &zone, home))
                .collect(),
            items: Vec::new(),
        };
        let task = |task: usize| {
            let mut jobs = self.entries_of(task).map(&job);
            jobs.next().map(|own| JobDocument { items: jobs.collect(), ..own })
        };
        let tasks = &self.view.workflow().tasks;
        FullDocument {
            run: RunDocument::new(self.run(), self.state),
            file: &self.file,
            critical_path: self.critical_path().into_iter().map(|task| &*tasks[task].name).collect(),
            tasks: (0..tasks.len()).filter(|&task| only.is_none_or(|only| only == task)).filter_map(task).collect(),
        }
    }
}

pub fn took(run: &Run) -> Duration {
    run.ended.unwrap_or_else(Time::now).since(run.started)
}

#[derive(Serialize)]
pub struct RunDocument<'a> {
    id: RunId,
    workflow: &'a str,
    state: &'static str,
    reason: Option<&'a str>,
    logical_time: String,
    zone: &'a str,
    params: &'a Values,
    #[serde(skip_serializing_if = "Selection::is_all")]
    part: &'a Selection,
    parent: Option<RunId>,
    created: String,
    started: String,
    ended: Option<String>,
    seconds: f64,
    slow: bool,
}

impl RunDocument<'_> {
    pub fn new<'a>(run: &'a Run, state: &'static str) -> RunDocument<'a> {
        let zone = text::zone_of(run);
        RunDocument {
            id: run.id,
            workflow: &run.workflow,
            state,
            reason: run.reason.as_deref(),
            logical_time: text::rfc3339(run.logical_time, &zone),
            zone: &run.zone,
            params: &run.params,
            part: &run.selection,
            parent: run.parent.as_ref().map(|job| job.run),
            created: text::rfc3339(run.created, &zone),
            started: text::rfc3339(run.started, &zone),
            ended: run.ended.map(|time| text::rfc3339(time, &zone)),
            seconds: took(run).as_secs_f64(),
            slow: run.warned,
        }
    }
}

#[derive(Serialize)]
struct FullDocument<'a> {
    #[serde(flatten)]
    run: RunDocument<'a>,
    file: &'a str,
    critical_path: Vec<&'a str>,
    tasks: Vec<JobDocument<'a>>,
}

#[derive(Serialize)]
struct JobDocument<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    item: Option<&'a str>,
    #[serde(rename = "type")]
    kind: &'static str,
    state: &'static str,
    reason: Option<String>,
    outputs: &'a Values,
    attempts: Vec<AttemptDocument<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    items: Vec<JobDocument<'a>>,
}

#[derive(Serialize)]
struct AttemptDocument<'a> {
    id: i64,
    number: u32,
    state: &'static str,
    exit_code: Option<i32>,
    reason: Option<&'a str>,
    started: String,
    ended: Option<String>,
    seconds: Option<f64>,
    slow: bool,
    cpu_seconds: Option<f64>,
    peak_memory_bytes: Option<u64>,
    log: Option<std::path::PathBuf>,
    /// The run of its sub-workflow.
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<RunId>,
}

impl AttemptDocument<'_> {
    fn new<'a>(attempt: &'a Attempt, zone: &TimeZone, home: &Home) -> AttemptDocument<'a> {
        let end = attempt.end.as_ref();
        let usage = end.and_then(|end| end.usage);
        AttemptDocument {
            id: attempt.id.0,
            number: attempt.number,
            state: attempt_state(attempt),
            exit_code: end.and_then(|end| end.exit_code),
            reason: end.and_then(|end| end.reason.as_deref()),
            started: text::rfc3339(attempt.started, zone),
            ended: end.map(|end| text::rfc3339(end.at, zone)),
            seconds: end.map(|end| end.at.since(attempt.started).as_secs_f64()),
            slow: attempt.warned,
            cpu_seconds: usage.map(|usage| usage.cpu.as_secs_f64()),
            peak_memory_bytes: usage.map(|usage| usage.peak_memory),
            log: Some(home.log(attempt.job.run, attempt.id)).filter(|log| log.exists()),
            run: attempt.child,
        }
    }
}

pub fn attempt_state(attempt: &Attempt) -> &'static str {
    attempt.end.as_ref().map_or("running", |end| end.outcome.into())
}
