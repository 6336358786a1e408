//! All that one task can see, and the launch that follows from it.

use std::borrow::Cow;

use jiff::ZonedDateTime;
use sha2::{Digest, Sha256};
use sousa_model::catalog::DEFAULT_PROJECT;
use sousa_model::{Calendar, Launch, Time, Values};
use sousa_params::{ErrorKind, Layer, Origin, Result, Scope, Secrets, TimeParams};

use crate::secrets::{spellings, without_secrets};
use crate::{Item, Site, Task, Workflow};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub workflow: &'a Workflow,
    pub task: &'a Task,
    /// Absent under `sousa run`.
    pub site: Option<&'a Site>,
    /// The business calendar that the workflow, or else the outermost one, names.
    pub calendar: Option<&'a str>,
    /// The run's logical time, in its zone.
    pub time: &'a ZonedDateTime,
    pub params: &'a Values,
    pub inherited: &'a Values,
    pub upstream: &'a dyn Layer,
    pub item: Option<&'a Item<'a>>,
    /// The ids of the run and the attempt, or 0 before there is one.
    pub run: i64,
    pub attempt: i64,
    pub clock: Time,
}

/// No values.
static NONE: Values = Values::new();

impl<'a> Context<'a> {
    /// What a task would see ahead of any run.
    pub fn ahead(workflow: &'a Workflow, task: &'a Task, time: &'a ZonedDateTime, params: &'a Values) -> Context<'a> {
        let clock = time.timestamp().into();
        Context {
            workflow,
            task,
            site: None,
            calendar: workflow.calendar.as_deref(),
            time,
            params,
            inherited: &NONE,
            upstream: &NONE,
            item: None,
            run: 0,
            attempt: 0,
            clock,
        }
    }

    /// Does `work` in this task's scope, where parameters may expand to `limit` bytes.
    pub fn scope<T>(&self, limit: usize, secrets: Secrets, work: impl FnOnce(Scope) -> T) -> T {
        let time = TimeParams { logical: self.time, clock: self.clock };
        let scope = Scope::new(self.time, limit)
            .with_secrets(secrets)
            .with(Origin::Item, self.item.map_or(&NONE as &dyn Layer, |item| item))
            .with(Origin::Run, self.params)
            .with(Origin::Task, &self.task.params)
            .with(Origin::Upstream, self.upstream)
            .with(Origin::Parent, self.inherited)
            .with(Origin::Workflow, &self.workflow.params)
            .with(Origin::Project, self.site.map_or(&NONE, |site| &site.params))
            .with(Origin::BuiltIn, &time)
            .with(Origin::BuiltIn, self);
        work(scope)
    }

    /// What a worker is to start; nothing for a task that the scheduler sees to itself.
    pub fn launch(&self, scope: &Scope) -> Result<Option<Launch>> {
        let work = self.task.kind.work(self, scope).map_err(|error| without_secrets(error, scope))?;
        let secrets = scope.used_secrets().values().flat_map(|secret| spellings(secret)).collect();
        Ok(work.map(|work| Launch { work, timeout: self.task.timeout.fail(), secrets, stage: None }))
    }

    /// Where the task starts. On a server that is deep enough in the attempt's own folder for its `../` files.
    pub(crate) fn folder(&self) -> String {
        let Some(site) = self.site else { return self.workflow.folder.clone() };
        let depth =
            self.task.needs.files.iter().map(|name| name.split('/').take_while(|part| *part == "..").count()).max();
        site.folder(self.attempt) + &"/_".repeat(depth.unwrap_or(0))
    }

    fn project(&self) -> &str {
        self.site.map_or(DEFAULT_PROJECT, |site| &site.project)
    }

    /// Nothing where the calendar cannot be had, as Monday to Friday would be wrong around every holiday.
    fn working_day(&self, step: i32, format: &str) -> Option<String> {
        let plain = Calendar::default();
        let calendar = match self.calendar {
            Some(name) => self.site?.calendars.get(name)?,
            None => &plain,
        };
        Some(calendar.neighbour(self.time.date(), step)?.strftime(format).to_string())
    }

    /// What a sub-workflow inherits: the values that its task can see, as far as it wants them.
    pub fn bequest(&self, scope: &Scope, is_wanted: impl Fn(&str) -> bool) -> Result<Values> {
        let mut values = Values::new();
        for name in
            scope.names().into_iter().filter(|name| is_wanted(name) && scope.origin(name) != Some(Origin::Project))
        {
            match scope.get(&name) {
                Ok(value) => values.extend(value.map(|value| (name, value.to_string()))),
                // It may be built on an output of another branch, and be meant for that branch alone.
                Err(error) if error.kind == ErrorKind::Unknown && scope.origin(&name) == Some(Origin::Workflow) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(values)
    }
}

type Getter = fn(&Context) -> String;

/// The built-in parameters that say what is running.
const IDENTITY: [(&str, Getter); 9] = [
    ("system.project.name", |context| context.project().into()),
    ("system.project.code", |context| code(&[context.project()])),
    ("system.workflow.definition.name", |context| context.workflow.name.clone()),
    ("system.workflow.definition.code", |context| code(&[context.project(), &context.workflow.name])),
    ("system.workflow.instance.id", |context| context.run.to_string()),
    ("system.task.definition.name", |context| context.task.name.to_string()),
    ("system.task.definition.code", |context| code(&[context.project(), &context.workflow.name, &context.task.name])),
    ("system.task.instance.id", |context| context.attempt.to_string()),
    ("system.task.execute.path", |context| context.folder()),
];

/// The working days around the logical date, each with its step and format.
pub const WORKING_DAYS: [(&str, i32, &str); 4] = [
    ("system.previous_working_day", -1, "%Y%m%d"),
    ("system.previous_working_day.iso", -1, "%F"),
    ("system.next_working_day", 1, "%Y%m%d"),
    ("system.next_working_day.iso", 1, "%F"),
];

impl Layer for Context<'_> {
    fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        if let Some(&(_, step, format)) = WORKING_DAYS.iter().find(|(own, ..)| *own == name) {
            return self.working_day(step, format).map(Cow::from);
        }
        IDENTITY.iter().find(|(own, _)| *own == name).map(|(_, get)| get(self).into())
    }

    fn names(&self) -> Vec<String> {
        let days = WORKING_DAYS.iter().map(|(name, ..)| name).filter(|name| self.get(name).is_some());
        IDENTITY.iter().map(|(name, _)| name).chain(days).map(|name| name.to_string()).collect()
    }
}

/// A number that stands for a name on every machine. It has 53 bits, so that JSON readers keep it exact.
fn code(path: &[&str]) -> String {
    let digest = Sha256::digest(path.join("\0"));
    (digest.iter().take(8).fold(0, |code, &byte| code << 8 | u64::from(byte)) >> 11).to_string()
}
