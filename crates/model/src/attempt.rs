use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{AttemptId, JobKey, RunId, Time, Values};

/// One try of a job. It is stored before anything starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub id: AttemptId,
    pub job: JobKey,
    /// Counts from 1 within the job.
    pub number: u32,
    /// The boot of the machine that it was given to; see [`Recovery::decide`].
    pub boot: Arc<str>,
    /// The sub-workflow's run, if it is that rather than a process.
    pub child: Option<RunId>,
    pub started: Time,
    /// Whether the warning of the task's timeout was given.
    pub warned: bool,
    pub end: Option<End>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub at: Time,
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    /// Why it did not succeed, as the rest of a sentence that starts with the task's name.
    pub reason: Option<String>,
    pub usage: Option<Usage>,
}

impl End {
    pub fn new(at: Time, outcome: Outcome, reason: Option<String>) -> End {
        End { at, outcome, exit_code: None, reason, usage: None }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Failed,
    TimedOut,
    Stopped,
    /// It may have started, and how it ended cannot be known.
    Lost,
    /// It could not be launched as written, so trying again would not help.
    Refused,
    /// Its sub-workflow, or its wait, was paused.
    Paused,
}

/// What an attempt's whole process tree used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub cpu: Duration,
    pub peak_memory: u64,
}

/// A worker's word that an attempt has ended and that nothing of it is left running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub attempt: AttemptId,
    /// When it really started, if it did.
    pub started: Option<Time>,
    pub end: End,
    pub outputs: Values,
}

/// What a supervisor finds in an attempt's spool record, once no other supervisor holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Nothing,
    Started,
    Ended,
}

/// What a supervisor does with an order to start an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    Run,
    /// Report the recorded end again.
    Repeat,
    /// End whatever is left of it, and report it lost.
    Lose,
}

impl Recovery {
    /// The rule that makes starting an attempt twice start it once.
    ///
    /// Spool records are not synced, which is what keeps a step to one sync. So an empty record proves that
    /// the attempt never started only if the machine has not been restarted since it was handed out.
    pub fn decide(found: Found, same_boot: bool) -> Recovery {
        match (found, same_boot) {
            (Found::Ended, _) => Recovery::Repeat,
            (Found::Nothing, true) => Recovery::Run,
            (Found::Nothing, false) | (Found::Started, _) => Recovery::Lose,
        }
    }
}
