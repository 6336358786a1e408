//! What people set up on a server, apart from workflows and files. Each is stored under a name.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Calendar, Time};

/// The project that a server starts with, and the one that `sousa run` takes itself to be in.
pub const DEFAULT_PROJECT: &str = "default";

pub trait Kept: Serialize + DeserializeOwned + Send + 'static {
    /// Its name in the store and in messages.
    const KIND: &str;
}

macro_rules! kept {
    ($($type:ident = $kind:literal),*) => {
        $(impl Kept for $type { const KIND: &str = $kind; })*
    };
}

kept!(
    Project = "project",
    Member = "member",
    Param = "param",
    Secret = "secret",
    Environment = "environment",
    Calendar = "calendar",
    Pool = "pool",
    Tenant = "tenant",
    Channel = "channel",
    Datasource = "datasource",
    User = "user",
    Token = "token",
    Backfill = "backfill"
);

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Project {
    pub description: Option<String>,
    /// Who its jobs run as. With none they run as the server's own account, and only administrators may start them.
    pub tenant: Option<String>,
    /// Its quota: how many of its jobs execute at once.
    pub slots: Option<u32>,
    /// Whether all its schedules are held off.
    pub held: bool,
    /// Who hears of workflows that have no `alerts` of their own: channels and mail addresses.
    pub alerts: Vec<String>,
}

/// Each may do all that those before it may.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Role {
    Viewer,
    Operator,
    Editor,
    Owner,
}

/// Stored under its user's name.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Member {
    pub role: Role,
}

/// A value that every workflow of its project can read.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Param {
    pub value: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Secret {
    pub sealed: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Environment {
    /// Read as a task's `env` is.
    pub variables: BTreeMap<String, String>,
    /// Bash that runs first, such as `source /opt/venv/bin/activate`.
    pub setup: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    /// How many of its jobs execute at once. With 0, none starts.
    pub slots: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Tenant {
    /// The Linux account that its jobs run as.
    pub account: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Medium {
    Mail,
    Webhook,
    Slack,
    DingTalk,
    Feishu,
    WeCom,
}

/// Where alerts go.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Channel {
    pub medium: Medium,
    /// Mail addresses.
    pub to: Vec<String>,
    /// A webhook's address is as good as a password.
    pub sealed_url: Option<String>,
    pub sealed_secret: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Datasource {
    /// What may be shown of the URL.
    pub address: String,
    pub sealed_url: String,
    /// Those that may use it.
    pub projects: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct User {
    pub password_hash: Option<String>,
    pub admin: bool,
    pub disabled: bool,
}

/// Stored under the digest of its text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    pub user: String,
    pub label: String,
    /// Whether it came from a sign-in, and so ends with the password.
    pub is_session: bool,
    pub created: Time,
    pub expires: Option<Time>,
}

/// Stored under its number. Its runs carry all that the scheduler needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Backfill {
    pub workflow: String,
    pub zone: String,
    pub first: Time,
    pub last: Time,
    pub author: String,
    pub created: Time,
}
