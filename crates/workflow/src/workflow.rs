//! A workflow that has passed its checks, with its defaults applied.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use sousa_model::{Values, nearest, shorten};

use crate::{
    Alerts, Condition, Deadline, ForEach, Kind, Named, OnFailure, Overlap, Priority, Schedule, Timeout, Wanted,
};

#[derive(Debug, Default)]
pub struct Workflow {
    pub name: String,
    pub description: Option<String>,
    pub zone: Option<String>,
    pub schedule: Option<Box<Schedule>>,
    pub calendar: Option<String>,
    pub overlap: Overlap,
    pub deadline: Option<Deadline>,
    pub alerts: Option<Vec<Alerts>>,
    /// Whether any task has `artifacts`.
    pub has_artifacts: bool,
    pub params: Values,
    /// The `env` of its `defaults`.
    pub env: Vec<(String, String)>,
    pub timeout: Timeout,
    pub on_failure: OnFailure,
    /// Where its file is, and so where its tasks start.
    pub folder: String,
    /// The environment variables of the secrets that it uses; known only when it has just been checked.
    pub secrets: BTreeSet<String>,
    /// In the file's order. A task is known by its position here.
    pub tasks: Vec<Task>,
    /// Every task, each after its parents.
    pub order: Vec<usize>,
    /// For a sub-workflow that builds no names, all its values joined: it can read no name that is not in there.
    pub(crate) words: Option<String>,
    pub(crate) positions: HashMap<Arc<str>, usize>,
}

#[derive(Debug)]
pub struct Task {
    pub name: Arc<str>,
    pub description: Option<String>,
    pub kind: Kind,
    pub parents: Vec<usize>,
    pub children: Vec<usize>,
    /// The children whose `when` has `failed('<this task>')`.
    pub catchers: Vec<usize>,
    pub when: Option<Arc<Condition>>,
    pub for_each: Option<Box<ForEach>>,
    pub enabled: bool,
    pub priority: Priority,
    pub retries: u32,
    pub retry_interval: Duration,
    pub timeout: Timeout,
    pub params: Values,
    pub env: Vec<(String, String)>,
    /// Shared among the tasks that have only the defaults.
    pub needs: Arc<Needs>,
}

/// What a task asks of a server.
#[derive(Debug, Default, PartialEq)]
pub struct Needs {
    pub pool: Option<Arc<str>>,
    pub worker_group: Option<Arc<str>>,
    pub environment: Option<Arc<str>>,
    pub files: Vec<String>,
    pub artifacts: Vec<String>,
}

impl Task {
    /// Whether a run leaves it out. Without a server there are no other workflows' runs to wait for.
    pub fn is_passed_over(&self, on_server: bool) -> bool {
        !self.enabled || !on_server && self.kind.wait().is_some()
    }

    /// Whether its `when` looks at how the tasks before it ended, so that it may run after a failure.
    pub fn watches_states(&self) -> bool {
        self.when.as_ref().is_some_and(|when| when.watches_states())
    }
}

impl Workflow {
    /// All that its `wait_for` tasks ask for.
    pub fn upstreams(&self) -> impl Iterator<Item = &Wanted> {
        self.tasks
            .iter()
            .filter(|task| task.enabled)
            .filter_map(|task| task.kind.wait())
            .flat_map(|wait| wait.what.leaves())
    }

    /// All that it names on a server, each with the task and the key that names it.
    pub fn names(&self) -> impl Iterator<Item = (Option<usize>, &'static str, Named<'_>)> {
        let calendars = self
            .calendar
            .iter()
            .map(String::as_str)
            .chain(self.schedule.as_ref().and_then(|schedule| schedule.calendar()));
        let recipients = self.alerts.iter().flatten().flat_map(Alerts::recipients);
        let own = calendars
            .map(|name| (None, "calendar", Named::Calendar(name)))
            .chain(recipients.map(|name| (None, "alerts", Named::Recipient(name))));
        own.chain(self.tasks.iter().enumerate().filter(|(_, task)| task.enabled).flat_map(|(at, task)| {
            let needs = [
                ("pool", task.needs.pool.as_deref().map(Named::Pool)),
                ("worker_group", task.needs.worker_group.as_deref().map(Named::WorkerGroup)),
                ("environment", task.needs.environment.as_deref().map(Named::Environment)),
                ("sql", task.kind.datasource().map(Named::Datasource)),
            ];
            let upstreams = task
                .kind
                .wait()
                .into_iter()
                .flat_map(|wait| wait.what.leaves())
                .map(|wanted| ("wait_for", Some(Named::Upstream(wanted))));
            needs.into_iter().chain(upstreams).filter_map(move |(key, name)| Some((Some(at), key, name?)))
        }))
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// Finds a task that someone named. The error offers the nearest name.
    pub fn find(&self, name: &str) -> Result<usize, String> {
        self.position(name).ok_or_else(|| no_such_task(name, self.tasks.iter().map(|task| &*task.name)))
    }
}

pub(crate) fn no_such_task<'a>(name: &str, names: impl Iterator<Item = &'a str> + Clone) -> String {
    let fix = match nearest(name, names.clone()) {
        _ if name.contains([',', '，']) => "name several tasks one by one, in a file as `[a, b]`".into(),
        Some(near) => format!("did you mean `{near}`?"),
        None => {
            let some: Vec<&str> = names.take(11).collect();
            format!(
                "the tasks are {}{}",
                some[..some.len().min(10)].join(", "),
                if some.len() > 10 { ", …" } else { "" }
            )
        }
    };
    format!("there is no task `{}`; {fix}", shorten(name))
}
