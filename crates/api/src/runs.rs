use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sousa_model::{AttemptId, BackfillId, JobState, RunId, RunState, Selection, Time};
use utoipa::{IntoParams, ToSchema};

use crate::{Backfill, Refusal, Stamp};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunSummary {
    pub id: RunId,
    /// Absent for a run of `sousa run`.
    pub project: Option<String>,
    pub workflow: String,
    pub version: Option<u32>,
    pub state: RunState,
    pub reason: Option<String>,
    /// `manual`, `schedule` or `backfill`.
    pub trigger: Cow<'static, str>,
    pub backfill: Option<BackfillId>,
    pub logical_time: Stamp,
    pub zone: String,
    pub params: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Selection::is_all")]
    pub part: Selection,
    /// The outermost run, through which this one is steered.
    pub root: RunId,
    /// For a sub-workflow, the run and the job that call it.
    pub parent: Option<RunId>,
    pub caller: Option<String>,
    pub created: Stamp,
    /// The latest start, resume or rerun.
    pub started: Stamp,
    pub ended: Option<Stamp>,
    pub seconds: f64,
    /// Whether it has passed the `warn` of its timeout.
    pub slow: bool,
}

impl RunSummary {
    pub fn took(&self) -> Duration {
        Duration::try_from_secs_f64(self.seconds).unwrap_or_default()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunDetail {
    #[serde(flatten)]
    pub run: RunSummary,
    pub file: String,
    pub description: Option<String>,
    /// How many tasks are in each state.
    pub counts: BTreeMap<JobState, usize>,
    pub critical_path: Vec<String>,
    /// In the file's order.
    pub tasks: Vec<JobDetail>,
    /// The label, within this run, of the job that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub focus: Option<String>,
}

impl RunDetail {
    /// Every job, each task after its parents and before its items.
    pub fn jobs(&self) -> impl Iterator<Item = &JobDetail> {
        let mut tasks: Vec<&JobDetail> = self.tasks.iter().collect();
        tasks.sort_by_key(|task| task.rank);
        tasks.into_iter().flat_map(|task| std::iter::once(task).chain(&task.items))
    }

    pub fn focused(&self) -> Option<&JobDetail> {
        self.jobs().find(|job| Some(&job.label) == self.focus.as_ref())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobDetail {
    /// Its task's name.
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    /// `task`, or `task[item]`.
    pub label: String,
    #[serde(rename = "type")]
    pub kind: Cow<'static, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// A task's rank is higher than those of its parents.
    pub rank: usize,
    pub state: JobState,
    /// Why it is in that state: the rest of a sentence that starts with its label.
    pub reason: Option<String>,
    /// Whether it failed and a task after it has dealt with that.
    pub handled: bool,
    /// The run of its sub-workflow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
    pub outputs: BTreeMap<String, String>,
    pub attempts: Vec<AttemptDetail>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(no_recursion)]
    pub items: Vec<JobDetail>,
}

impl JobDetail {
    pub fn why(&self) -> &str {
        self.reason.as_deref().unwrap_or("succeeded")
    }

    /// The attempts that stand for it: its own, or for a `for_each` those of its items.
    pub fn attempts_under(&self) -> impl Iterator<Item = (&JobDetail, &AttemptDetail)> {
        std::iter::once(self).chain(&self.items).flat_map(|job| job.attempts.iter().map(move |attempt| (job, attempt)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AttemptDetail {
    pub id: AttemptId,
    pub number: u32,
    /// `running`, `succeeded`, `failed`, `timed_out`, `stopped`, `lost`, `refused` or `paused`.
    pub state: Cow<'static, str>,
    pub exit_code: Option<i32>,
    pub reason: Option<String>,
    pub started: Stamp,
    pub ended: Option<Stamp>,
    pub seconds: Option<f64>,
    pub slow: bool,
    pub cpu_seconds: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
    /// Its log's file, which only the command line shows, and only without a server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub log: Option<String>,
    /// The run of its sub-workflow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
}

impl AttemptDetail {
    pub fn end_or(&self, now: Time) -> Time {
        self.ended.map_or(now, |ended| ended.0)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RunQuery {
    /// By default, every one that the caller may see.
    pub project: Option<String>,
    pub workflow: Option<String>,
    pub state: Option<RunState>,
    /// Created within this duration, such as `12h`, or since this time.
    pub since: Option<String>,
    pub backfill: Option<i64>,
    /// The runs of sub-workflows too.
    pub all: Option<bool>,
    /// The `next` of the page before.
    pub after: Option<String>,
    /// 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DetailQuery {
    /// Only this job: `task`, `task[item]` or `task/inner`. The reply is of the run that it is in.
    pub task: Option<String>,
    /// Leaves out the jobs that have succeeded, and the critical path.
    pub brief: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    /// Only this job, and what is inside it. One job's log comes byte for byte; several come under headings.
    pub task: Option<String>,
    /// This attempt, counting from 1. With a task, by default the latest.
    pub attempt: Option<u32>,
    /// Only attempts with a higher id than this.
    pub after: Option<i64>,
    /// Only the last so many lines of each log.
    pub tail: Option<usize>,
    /// With `tail`, no more than the last so many bytes.
    pub reach: Option<u64>,
    /// Goes on until the run, or the task, has ended.
    pub follow: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// Answers when the run has ended, or after this long: a duration of up to `1m`.
    pub wait: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Trigger {
    /// The logical time: RFC 3339, or a date with an optional time in the workflow's zone. By default, now.
    pub at: Option<String>,
    /// For a workflow that names none. By default, the server's.
    pub zone: Option<String>,
    pub params: BTreeMap<String, String>,
    pub part: Selection,
    /// How many of its jobs execute at once.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub slots: Option<NonZeroU32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resume {
    /// Takes the workflow's current version.
    pub latest: bool,
    /// Corrected or added parameters.
    pub params: BTreeMap<String, String>,
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub slots: Option<NonZeroU32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rerun {
    /// Takes the workflow's current version.
    pub latest: bool,
    pub params: BTreeMap<String, String>,
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub slots: Option<NonZeroU32>,
    pub part: Selection,
    /// Also runs again whatever has waited for this run, directly or not.
    pub downstream: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobChoice {
    /// `task`, `task[item]` or `task/inner`.
    pub task: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ResumeMany {
    pub runs: Vec<RunId>,
    #[serde(default)]
    pub with: Resume,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ResumedMany {
    pub resumed: Vec<Steered>,
    /// Why each of the others was not, by its number.
    pub refused: BTreeMap<String, Refusal>,
}

/// A run after it was steered.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Steered {
    pub run: RunSummary,
    /// Its state before.
    pub was: RunState,
    /// The runs that were made downstream of it.
    pub downstream: Option<Backfill>,
    pub notes: Vec<String>,
}
