use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Attempt, Job, JobKey, JobState, Settings, Time, Values};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId(pub i64);

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One stored version of a workflow together with its sub-workflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DefinitionId(pub i64);

/// One file of a definition, as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub path: String,
    pub text: Arc<str>,
    /// What each `workflow:` in the text refers to, as a position among the definition's files.
    pub links: std::collections::BTreeMap<String, usize>,
}

/// One execution of a workflow for one logical time.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: RunId,
    /// The outermost run, whose owner also drives this one. Its own id, unless this is a sub-workflow's run.
    pub root: RunId,
    pub parent: Option<JobKey>,
    pub workflow: String,
    pub definition: DefinitionId,
    /// Which of the definition's files it runs.
    pub file: usize,
    pub logical_time: Time,
    pub zone: String,
    /// Given when it was started, and stronger than anything in the file.
    pub params: Values,
    /// What the calling task of a sub-workflow could see.
    pub inherited: Values,
    pub selection: Selection,
    /// `--slots`, kept so that a resumed run is no more parallel than it began.
    pub slots: Option<u32>,
    pub state: RunState,
    pub reason: Option<String>,
    /// The failure that has called its other branches off, under `on_failure: stop`.
    pub halted: Option<String>,
    pub created: Time,
    /// The latest start, resume or rerun. The workflow's timeout counts from here.
    pub started: Time,
    pub ended: Option<Time>,
    /// Whether the warning of the workflow's timeout was given.
    pub warned: bool,
}

impl Run {
    /// A run of a definition's first file, starting at `now`, with nothing else set.
    pub fn new(id: RunId, workflow: &str, definition: DefinitionId, zone: &str, now: Time) -> Run {
        Run {
            id,
            root: id,
            parent: None,
            workflow: workflow.to_owned(),
            definition,
            file: 0,
            logical_time: now,
            zone: zone.to_owned(),
            params: Values::new(),
            inherited: Values::new(),
            selection: Selection::default(),
            slots: None,
            state: RunState::Running,
            reason: None,
            halted: None,
            created: now,
            started: now,
            ended: None,
            warned: false,
        }
    }

    /// How many tasks of this run and its sub-workflows may execute at once.
    pub fn slots_under(&self, settings: &Settings) -> usize {
        self.slots.map_or(settings.slots, |slots| slots as usize)
    }
}

/// What is stored of a run: enough to carry it on.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub run: Run,
    pub jobs: Vec<Job>,
    /// The attempts that have not ended.
    pub attempts: Vec<Attempt>,
}

impl Stored {
    /// The sub-workflows' runs that are under way, or that a retry would carry on.
    pub fn unfinished_children(&self) -> impl Iterator<Item = RunId> {
        self.jobs.iter().filter(|job| job.state != JobState::Succeeded).filter_map(|job| job.child)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum RunState {
    Running,
    /// Nothing new starts; it is paused once the running tasks have ended.
    Pausing,
    /// Its tasks are being stopped, because someone asked.
    Stopping,
    /// Its tasks are being stopped, because it ran out of time.
    TimingOut,
    Paused,
    Succeeded,
    Failed,
    Stopped,
}

impl RunState {
    /// Whether nothing of it runs or will run unless someone asks.
    pub fn is_ended(self) -> bool {
        matches!(self, RunState::Paused | RunState::Succeeded | RunState::Failed | RunState::Stopped)
    }

    pub fn is_stopping(self) -> bool {
        matches!(self, RunState::Stopping | RunState::TimingOut)
    }
}

/// A part of a graph, by task names. Empty means all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub from: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub to: Vec<String>,
}

impl Selection {
    pub fn is_all(&self) -> bool {
        self.only.is_empty() && self.from.is_empty() && self.to.is_empty()
    }
}
