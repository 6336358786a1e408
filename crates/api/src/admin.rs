use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use serde::{Deserialize, Deserializer, Serialize};
use sousa_model::catalog::{Medium, Project, Role};
use sousa_model::{Notice, ProjectId};
use utoipa::{IntoParams, ToSchema};

use crate::Stamp;

/// Something that is set up under a name.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Named<T> {
    pub name: String,
    pub updated: Stamp,
    #[serde(flatten)]
    pub value: T,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    pub user: String,
    pub password: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    pub user: String,
    pub admin: bool,
    /// By project.
    pub roles: BTreeMap<String, Role>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PasswordChange {
    pub current: String,
    pub new: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TokenRequest {
    /// What it is for.
    pub label: String,
    /// A duration such as `90d`. By default it lasts until it is revoked.
    pub expires: Option<String>,
    /// An administrator may make one for another user.
    pub user: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TokenInfo {
    pub id: i64,
    pub user: String,
    pub label: String,
    pub created: Stamp,
    pub expires: Option<Stamp>,
    /// Given once, when it is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

/// What is left out stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UserChange {
    /// Ends the user's sign-ins. A user who has none can use only tokens.
    pub password: Option<String>,
    pub admin: Option<bool>,
    pub disabled: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UserInfo {
    pub admin: bool,
    pub disabled: bool,
    pub has_password: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ProjectInfo {
    pub id: ProjectId,
    pub name: String,
    /// The caller's. An administrator is an owner of every project.
    pub role: Role,
    #[serde(flatten)]
    pub settings: Project,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewProject {
    pub name: String,
}

/// What is left out stays as it is, and null takes a value away.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectChange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Channels and mail addresses, for workflows that have no `alerts` of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alerts: Option<Vec<String>>,
    /// For administrators only.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Option<String>>,
    /// For administrators only.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub slots: Option<Option<NonZeroU32>>,
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretValue {
    pub value: String,
}

/// No reply holds a secret's value.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SecretInfo {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ChannelRequest {
    pub medium: Medium,
    /// The addresses of a mail channel.
    #[serde(default)]
    pub to: Vec<String>,
    /// The address of any other. It is stored as a secret is.
    pub url: Option<String>,
    /// What DingTalk or Feishu gave to sign messages with.
    pub secret: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ChannelInfo {
    pub medium: Medium,
    pub to: Vec<String>,
}

/// What is left out stays as it is.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DatasourceRequest {
    /// It is stored as a secret is.
    pub url: Option<String>,
    /// All the projects that may use it.
    pub projects: Option<BTreeSet<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DatasourceInfo {
    /// The URL without its user, password and options.
    pub address: String,
    pub projects: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DatasourceTest {
    /// One to try in place of the stored URL.
    pub url: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AlertInfo {
    pub id: i64,
    pub recipient: String,
    pub notice: Notice,
    pub created: Stamp,
    pub sent: Option<Stamp>,
    /// When it is next tried, unless it is sent or given up.
    pub due: Option<Stamp>,
    pub tries: u32,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub id: i64,
    pub at: Stamp,
    pub user: String,
    pub address: String,
    pub project: Option<String>,
    pub action: String,
    pub target: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Setting {
    pub key: String,
    /// Without any password that is in it.
    pub value: String,
    /// The layer that it comes from.
    pub origin: String,
    pub description: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventQuery {
    /// By default, every one that the caller may see.
    pub project: Option<String>,
    /// Only this run and its sub-workflows.
    pub run: Option<i64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RestoreQuery {
    /// Goes ahead although the server is not new. All that it has is then lost.
    pub replace: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Restored {
    pub notes: Vec<String>,
}
