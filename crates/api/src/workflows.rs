use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sousa_model::{Problem, WorkflowId};
use utoipa::{IntoParams, ToSchema};

use crate::Stamp;

/// Workflows and files, which are stored all together or not at all.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Apply {
    pub workflows: Vec<WorkflowText>,
    pub files: Vec<FileContent>,
    /// Folders of the project that are to hold only what `files` lists.
    pub folders: Vec<String>,
    /// Removes the project's other workflows.
    pub prune: bool,
    /// Only tells what would change.
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkflowText {
    /// Its file, from the folder that is applied. That names a workflow which has no `name`.
    #[schema(example = "hello.yaml")]
    pub path: String,
    #[schema(example = "tasks: {hello: {shell: echo hello}}")]
    pub text: String,
    /// The workflow that each `workflow:` in the text means, where that is not its very name.
    #[serde(default)]
    pub links: BTreeMap<String, String>,
    /// Refuses the change unless the workflow is at this version, or with 0 does not exist.
    pub base_version: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FileContent {
    pub path: String,
    /// The SHA-256 of its content, in hexadecimal.
    pub digest: String,
    #[serde(default)]
    pub executable: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    /// False for a dry run, and while contents are missing.
    pub applied: bool,
    /// The digests of the contents to upload before asking again.
    pub missing_contents: Vec<String>,
    pub workflows: Vec<Changed>,
    pub files: Vec<Changed>,
    pub warnings: Vec<Problem>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Changed {
    pub name: String,
    pub change: Change,
    /// The version that it has afterwards.
    pub version: Option<u32>,
    /// Of a workflow's text. Absent if only what it brings along has changed.
    pub diff: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    Created,
    Updated,
    Unchanged,
    Removed,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WorkflowSummary {
    pub id: WorkflowId,
    pub name: String,
    pub version: u32,
    pub description: Option<String>,
    /// Its file, from the folder that was applied.
    pub path: String,
    pub zone: String,
    pub cron: Option<String>,
    /// Whether its own schedule is on, whatever its project holds.
    pub on: bool,
    pub next_fire: Option<Stamp>,
    /// When it next starts or why it will not: the rest of a sentence that starts with its name.
    pub why: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Version {
    pub version: u32,
    pub author: String,
    pub created: Stamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct VersionText {
    pub version: u32,
    /// Exactly as it was written.
    pub text: String,
    pub files: Vec<UsedFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UsedFile {
    /// From the workflow's own file.
    pub name: String,
    /// Among the project's files.
    pub path: String,
    pub digest: String,
    pub executable: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Switch {
    pub on: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FileInfo {
    pub path: String,
    pub version: u32,
    pub digest: String,
    pub size: u64,
    pub executable: bool,
    pub author: String,
    pub created: Stamp,
    /// The workflows whose current versions have it.
    pub used_by: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FolderQuery {
    /// Only what is in this folder, at any depth.
    pub folder: Option<String>,
    /// The `next` of the page before.
    pub after: Option<String>,
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct VersionQuery {
    /// By default, the current one.
    pub version: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UploadQuery {
    /// By default, as the file was before.
    pub executable: Option<bool>,
    /// Refuses the change unless the file is at this version, or with 0 does not exist.
    pub base_version: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Content {
    pub digest: String,
}

/// What a rehearsal takes from a project.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Experience {
    /// For each workflow, the mean seconds of each task in its last ten successful runs.
    pub seconds: BTreeMap<String, BTreeMap<String, f64>>,
    pub worker_slots: usize,
    pub worker_groups: Vec<String>,
    /// The server's.
    pub zone: String,
}
