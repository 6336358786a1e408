use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A job with everything resolved: what a worker is to start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub work: Work,
    pub timeout: Option<Duration>,
    /// Every spelling of the secrets in it, to be kept out of its log, its outputs and its reasons.
    pub secrets: Vec<String>,
    /// For a script on a server.
    pub stage: Option<Box<Stage>>,
}

/// A fresh folder for one attempt: what goes into it, and what is kept of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    /// Made before the script starts and removed after it has ended. The script starts in it, or below it.
    pub folder: String,
    pub files: Vec<StagedFile>,
    /// The archives of its ancestors' artifacts, or folders of such, by their paths in the project's store.
    pub archives: Vec<String>,
    /// Paths and patterns from the script's folder.
    pub artifacts: Vec<String>,
    /// Where those go, in the project's store.
    pub archive: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagedFile {
    /// Where it lands, from the script's folder.
    pub name: String,
    /// Where it is among the project's files.
    pub path: String,
    pub digest: String,
    pub executable: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Script(Script),
    Http(Request),
    Sql(crate::sql::Session),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Script {
    pub language: Language,
    /// The interpreter and its options. The script's file is added as the last argument.
    pub command: Vec<String>,
    pub text: String,
    /// Shell variables to set first. They carry parameters, so that no value is ever read as code.
    pub variables: Vec<Variable>,
    pub env: Vec<(String, Vec<EnvPart>)>,
    pub folder: String,
    /// The bash script of its environment, which is run first and in the same process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    /// Those of its values that hold a `setValue` marker, which must stay text when they are printed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quoted_markers: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Language {
    Shell,
    Python,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

/// A piece of an environment variable's value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EnvPart {
    Text(String),
    /// The value of this variable where the job runs, as in `PATH: /opt/bin:${PATH}`.
    Inherited(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<String>,
    pub check: Check,
    /// The reply becomes the outputs `<name>.status` and `<name>.response`.
    pub name: String,
}

/// How an HTTP reply is judged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The statuses that pass.
    pub status: Vec<RangeInclusive<u16>>,
    pub contains: Option<String>,
    pub lacks: Option<String>,
}
