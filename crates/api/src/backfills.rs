use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use sousa_model::{BackfillId, RunId};
use utoipa::ToSchema;

use crate::Stamp;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BackfillRequest {
    /// A date or a time, in the workflow's zone. Both ends are included, and a date is a whole day.
    #[schema(example = "2024-03-01")]
    pub from: String,
    #[schema(example = "2024-03-03")]
    pub to: String,
    /// The dates are those of `system.biz.date`, so each run is that of the next day.
    #[serde(default)]
    pub business_dates: bool,
    /// Leaves out the times that have succeeded or are under way.
    #[serde(default)]
    pub gaps: bool,
    /// How many runs of each workflow go at once; 1 by default.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub parallel: Option<NonZeroU32>,
    #[serde(default)]
    pub newest_first: bool,
    /// Also runs whatever waits for these runs, directly or not.
    #[serde(default)]
    pub downstream: bool,
    /// For this workflow's runs, and not those downstream.
    #[serde(default)]
    pub params: BTreeMap<String, String>,
    /// Only tells what would run.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Backfill {
    /// Absent if no run was made.
    pub id: Option<BackfillId>,
    pub runs: Vec<PlannedRun>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PlannedRun {
    pub id: Option<RunId>,
    pub project: String,
    pub workflow: String,
    pub logical_time: Stamp,
    pub zone: String,
    /// Its `system.biz.date`.
    pub business_date: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BackfillProgress {
    pub id: BackfillId,
    pub workflow: String,
    pub first: Stamp,
    pub last: Stamp,
    pub author: String,
    pub created: Stamp,
    /// How many of its runs are in each state.
    pub counts: BTreeMap<String, usize>,
    pub ended: bool,
}
