use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Attempt, BackfillId, DefinitionId, Job, JobKey, JobState, ProjectId, RunId, Settings, StagedFile, Time, Values,
};

/// One file of a definition, as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub path: String,
    pub text: Arc<str>,
    /// What each `workflow:` in the text refers to, as a position among the definition's files.
    pub links: BTreeMap<String, usize>,
    /// On a server, what each name under `files` stands for.
    pub files: BTreeMap<String, Vec<StagedFile>>,
}

/// One execution of a workflow for one logical time.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: RunId,
    /// The outermost run, whose owner also drives this one. Its own id, unless this is a sub-workflow's run.
    pub root: RunId,
    pub parent: Option<JobKey>,
    /// Absent for a run of `sousa run`, which no server adopts.
    pub project: Option<ProjectId>,
    pub workflow: String,
    pub version: Option<u32>,
    pub trigger: Trigger,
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
    /// Whether its failure has been announced since it last started.
    pub alerted: bool,
    /// Whether it has ever left the queue. One that never did says nothing about its logical time.
    pub begun: bool,
}

/// What brought a run about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Trigger {
    Manual,
    Schedule,
    Backfill(Batch),
}

/// A backfill, as each of its runs knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Batch {
    pub id: BackfillId,
    /// How many of its runs of one workflow go at once.
    pub parallel: u32,
    pub newest_first: bool,
}

/// A run, as far as another workflow's `wait_for` cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Past {
    pub id: RunId,
    pub root: RunId,
    pub logical_time: Time,
    pub state: RunState,
    pub started: Time,
    pub ended: Option<Time>,
    /// Whether it covers all the graph.
    pub is_whole: bool,
}

impl Past {
    pub fn of(run: &Run) -> Past {
        let Run { id, root, logical_time, state, started, ended, .. } = *run;
        Past { id, root, logical_time, state, started, ended, is_whole: run.selection.is_all() }
    }

    /// Whether its outcome is yet to come.
    pub fn is_open(&self) -> bool {
        !self.state.is_ended() || self.state == RunState::Paused
    }

    /// Of runs for one stretch of time, the one that speaks for it: one that is open, or else the last to end.
    pub fn decisive(runs: &[Past]) -> Option<&Past> {
        runs.iter().filter(|run| run.is_whole).max_by_key(|run| (run.is_open(), run.ended, run.id))
    }
}

/// How far a workflow's schedule has been served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// Stands for the schedule that it belongs to, and is empty while that is off.
    pub signature: String,
    /// No time up to this one fires again.
    pub fired: Time,
    /// The deadlines of logical times up to this one have been looked at.
    pub checked: Time,
}

impl Run {
    /// A run of a definition's first file, starting at `now`, with nothing else set.
    pub fn new(id: RunId, workflow: &str, definition: DefinitionId, zone: &str, now: Time) -> Run {
        Run {
            id,
            root: id,
            parent: None,
            project: None,
            workflow: workflow.to_owned(),
            version: None,
            trigger: Trigger::Manual,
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
            alerted: false,
            begun: true,
        }
    }

    pub fn batch(&self) -> Option<Batch> {
        if let Trigger::Backfill(batch) = self.trigger { Some(batch) } else { None }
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
pub enum RunState {
    /// It waits for its turn among the runs of its workflow.
    Queued,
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
    /// It was not started, under `overlap: skip`.
    Skipped,
    /// Never stored: how a run of `sousa run` is shown that has not ended and has lost its owner.
    Interrupted,
}

impl RunState {
    pub const UNENDED: [RunState; 5] =
        [RunState::Queued, RunState::Running, RunState::Pausing, RunState::Stopping, RunState::TimingOut];

    /// Whether nothing of it runs or will run unless someone asks.
    pub fn is_ended(self) -> bool {
        !RunState::UNENDED.contains(&self) && self != RunState::Interrupted
    }

    pub fn is_stopping(self) -> bool {
        matches!(self, RunState::Stopping | RunState::TimingOut)
    }
}

/// A part of a graph, by task names. Empty means all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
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
