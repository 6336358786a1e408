use serde::{Deserialize, Serialize};

use crate::{Attempt, AttemptId, Job, JobKey, Run, RunId};

/// A record that the scheduler wants stored.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Run(Box<Run>),
    Job(Job),
    Attempt(Attempt),
    /// An item that its `for_each` no longer lists. Its attempts stay.
    DropJob(JobKey),
}

/// What one process asks of the process that owns a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Stop,
    Pause,
    /// Takes back a pause that has not yet taken hold.
    Continue,
    Remedy(JobKey, Remedy),
}

/// What an operator can do about one job that went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    Retry,
    MarkSuccess,
}

/// The first ids that the store has not given out. They hold for the transaction in which they were read.
#[derive(Clone, Copy, Debug)]
pub struct NextIds {
    pub run: RunId,
    pub attempt: AttemptId,
}
