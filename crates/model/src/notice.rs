use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::RunId;

/// What an alert says. A plain webhook gets just this.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Notice {
    /// `failure`, `timeout`, `deadline`, `success` or `test`.
    pub event: String,
    pub project: String,
    pub workflow: String,
    pub run: Option<RunId>,
    pub logical_time: String,
    pub task: Option<String>,
    /// One line that says what happened to which workflow.
    pub title: String,
    /// A sentence that names the task and what went wrong.
    pub cause: String,
    pub link: String,
}
