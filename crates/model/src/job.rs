use std::fmt;
use std::sync::Arc;

use crate::{RunId, Time, Values, shorten};

/// Names a job: a task of a run, or one item of that task's `for_each`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct JobKey {
    pub run: RunId,
    pub task: Arc<str>,
    /// The item's text, made unique, short and never empty. It outlasts changes to the list, as a position would not.
    pub item: Option<Arc<str>>,
}

impl fmt::Display for JobKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.item {
            Some(item) => write!(f, "{}[{}]", self.task, shorten(item)),
            None => f.write_str(&self.task),
        }
    }
}

/// The unit that is queued and executed.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub key: JobKey,
    pub state: JobState,
    /// Attempts so far, over every resume and rerun.
    pub attempts: u32,
    /// Retries used since it was last started afresh.
    pub retries: u32,
    /// When it ended or, while it is retrying, when the next attempt is due.
    pub at: Option<Time>,
    pub reason: Option<String>,
    pub outputs: Values,
    /// The run of its sub-workflow. A retry or resume carries that run on.
    pub child: Option<RunId>,
    /// The list of a `for_each`, once known.
    pub items: Option<Vec<String>>,
}

impl Job {
    pub fn new(key: JobKey) -> Job {
        Job {
            key,
            state: JobState::Waiting,
            attempts: 0,
            retries: 0,
            at: None,
            reason: None,
            outputs: Values::new(),
            child: None,
            items: None,
        }
    }

    /// The job to be decided and tried anew, with fresh retries. Its sub-workflow is carried on.
    pub fn afresh(&self) -> Job {
        Job { attempts: self.attempts, child: self.child, ..Job::new(self.key.clone()) }
    }
}

/// A job that is waiting, queued or passed over needs no stored record: those states follow from the rest.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    serde::Serialize,
    serde::Deserialize,
    utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobState {
    Succeeded,
    Failed,
    Stopped,
    /// Did not run because of a failure elsewhere.
    Blocked,
    Running,
    /// Failed, and will be tried again.
    Retrying,
    /// Ready, and waiting for a slot.
    Queued,
    /// Waiting for the tasks before it.
    Waiting,
    /// Its branch was not taken.
    Skipped,
    /// Passed over because of `enabled: false`, or as a `wait_for` under `sousa run`.
    Disabled,
    /// Passed over because the run covers another part of the graph.
    Excluded,
}

impl JobState {
    pub fn is_ended(self) -> bool {
        !matches!(self, JobState::Running | JobState::Retrying | JobState::Queued | JobState::Waiting)
    }

    pub fn is_passed_over(self) -> bool {
        matches!(self, JobState::Disabled | JobState::Excluded)
    }
}
