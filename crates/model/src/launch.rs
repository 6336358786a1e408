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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Script(Script),
    Http(Request),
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
