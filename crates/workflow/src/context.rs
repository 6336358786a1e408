//! All that one task can see, and the launch that follows from it.

use std::borrow::Cow;

use jiff::ZonedDateTime;
use sha2::{Digest, Sha256};
use sousa_model::{Launch, Time, Values};
use sousa_params::{ErrorKind, Layer, Origin, Result, Scope, Secrets, TimeParams};

use crate::secrets::{spellings, without_secrets};
use crate::{Item, Task, Workflow};

/// Under `sousa run` there is one project.
const PROJECT: &str = "default";

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub workflow: &'a Workflow,
    pub task: &'a Task,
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
            .with(Origin::BuiltIn, &time)
            .with(Origin::BuiltIn, self);
        work(scope)
    }

    /// What a worker is to start; nothing for a task that the scheduler sees to itself.
    pub fn launch(&self, scope: &Scope) -> Result<Option<Launch>> {
        let work = self.task.kind.work(self, scope).map_err(|error| without_secrets(error, scope))?;
        let secrets = scope.used_secrets().values().flat_map(|secret| spellings(secret)).collect();
        Ok(work.map(|work| Launch { work, timeout: self.task.timeout.fail(), secrets }))
    }

    /// What a sub-workflow inherits: the values that its task can see, as far as it wants them.
    pub fn bequest(&self, scope: &Scope, is_wanted: impl Fn(&str) -> bool) -> Result<Values> {
        let mut values = Values::new();
        for name in scope.names().into_iter().filter(|name| is_wanted(name)) {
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
    ("system.project.name", |_| PROJECT.into()),
    ("system.project.code", |_| code(&[PROJECT])),
    ("system.workflow.definition.name", |context| context.workflow.name.clone()),
    ("system.workflow.definition.code", |context| code(&[PROJECT, &context.workflow.name])),
    ("system.workflow.instance.id", |context| context.run.to_string()),
    ("system.task.definition.name", |context| context.task.name.to_string()),
    ("system.task.definition.code", |context| code(&[PROJECT, &context.workflow.name, &context.task.name])),
    ("system.task.instance.id", |context| context.attempt.to_string()),
    ("system.task.execute.path", |context| context.workflow.folder.clone()),
];

impl Layer for Context<'_> {
    fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        IDENTITY.iter().find(|(own, _)| *own == name).map(|(_, get)| get(self).into())
    }

    fn names(&self) -> Vec<String> {
        IDENTITY.iter().map(|(name, _)| name.to_string()).collect()
    }
}

/// A number that stands for a name on every machine. It has 53 bits, so that JSON readers keep it exact.
fn code(path: &[&str]) -> String {
    let digest = Sha256::digest(path.join("\0"));
    (digest.iter().take(8).fold(0, |code, &byte| code << 8 | u64::from(byte)) >> 11).to_string()
}
