use std::collections::HashMap;
use std::fmt::Display;

use crate::RunId;

/// Names jobs by their path from one run: `load[orders]`, or `publish/notify` inside a sub-workflow.
pub struct Labels {
    prefixes: HashMap<RunId, String>,
}

impl Labels {
    pub fn new(top: RunId) -> Labels {
        Labels { prefixes: HashMap::from([(top, String::new())]) }
    }

    /// Runs must be added after their callers, as they are in the order of their ids.
    pub fn add(&mut self, run: RunId, parent: RunId, caller: impl Display) {
        if let Some(caller) = self.of(parent, caller) {
            self.prefixes.insert(run, format!("{caller}/"));
        }
    }

    /// Nothing for a job outside the top run and its sub-workflows.
    pub fn of(&self, run: RunId, job: impl Display) -> Option<String> {
        Some(format!("{}{job}", self.prefixes.get(&run)?))
    }

    pub fn of_run(&self, run: RunId) -> Option<&str> {
        self.prefixes.get(&run)?.strip_suffix('/')
    }
}

/// Whether `wanted` names this job, or a task that it is an item or a part of.
pub fn is_within(label: &str, wanted: &str) -> bool {
    label.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with(['[', '/']))
}
