use serde::{Deserialize, Serialize};
use sousa_model::{JobState, RunId};
use utoipa::ToSchema;

use crate::{AttemptDetail, RunSummary, Stamp};

/// Something that has just been stored. `job` is a label within `run`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Run {
        run: Box<RunSummary>,
    },
    Job {
        run: RunId,
        job: String,
        is_item: bool,
        state: JobState,
        reason: Option<String>,
        retries: u32,
        /// When it ended, or when its retry is due.
        at: Option<Stamp>,
    },
    Attempt {
        run: RunId,
        job: String,
        attempt: AttemptDetail,
    },
    /// A job, or with none the run, has passed the `warn` of its timeout.
    Slow {
        run: RunId,
        job: Option<String>,
        seconds: f64,
    },
    /// The reader has fallen behind and missed some. The stream ends with this.
    Lagged,
}
