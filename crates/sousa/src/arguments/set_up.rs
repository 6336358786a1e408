//! The commands that list, set and remove what a server keeps by name.

use std::path::PathBuf;

use clap::{Subcommand, ValueHint};
use sousa_model::catalog::{Medium, Role};

use super::Format;

#[derive(Subcommand)]
pub enum SetUpCommand {
    /// Projects, which own workflows, files, secrets and members
    #[command(subcommand)]
    Project(ProjectCommand),
    /// The project's members and their roles
    #[command(subcommand)]
    Member(MemberCommand),
    /// The project's parameters, which all its workflows can read
    #[command(subcommand)]
    Param(ParamCommand),
    /// The project's secrets, for ${secret.name}
    #[command(subcommand)]
    Secret(SecretCommand),
    /// The project's named variables and set-up scripts
    #[command(subcommand)]
    Environment(EnvironmentCommand),
    /// The project's files
    #[command(subcommand)]
    File(FileCommand),
    /// Business calendars
    #[command(subcommand)]
    Calendar(CalendarCommand),
    /// Pools, which limit how many jobs run at once across workflows
    #[command(subcommand)]
    Pool(PoolCommand),
    /// Where alerts go: mail, a webhook, Slack, DingTalk, Feishu or WeCom
    #[command(subcommand)]
    Channel(ChannelCommand),
    /// Users
    #[command(subcommand)]
    User(UserCommand),
    /// Tokens, for scripts
    #[command(subcommand)]
    Token(TokenCommand),
    /// Tenants: the Linux accounts that jobs run as
    #[command(subcommand)]
    Tenant(TenantCommand),
}

#[derive(Subcommand)]
pub enum ProjectCommand {
    /// List them
    List(Format),
    /// Add or change one
    Set {
        name: String,
        /// What it is for
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        /// Who its jobs run as, or `none` for the server's own account
        #[arg(long)]
        tenant: Option<String>,
        /// Its quota of jobs at once, or `none`
        #[arg(long, value_name = "N")]
        slots: Option<String>,
        /// Channels and mail addresses for workflows that have no `alerts`, or `none`
        #[arg(long, value_name = "RECIPIENTS", value_delimiter = ',')]
        alerts: Option<Vec<String>>,
    },
    /// Remove one that has no workflows, for good, with its versions, files, secrets and members
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum MemberCommand {
    /// List them
    List(Format),
    /// Give a user a role
    Set {
        user: String,
        /// viewer, operator, editor or owner
        role: Role,
    },
    /// Remove one
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum ParamCommand {
    /// List them
    List(Format),
    /// Add or change one
    Set {
        name: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove one
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum SecretCommand {
    /// List them
    List(Format),
    /// Add or change one; its value is asked for, or read from standard input
    Set { name: String },
    /// Remove one
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum EnvironmentCommand {
    /// List them
    List(Format),
    /// Add or replace one
    Set {
        name: String,
        #[arg(value_name = "VARIABLE=VALUE")]
        variables: Vec<String>,
        /// Bash to run first, such as 'source /opt/venv/bin/activate'
        #[arg(long, value_name = "SCRIPT")]
        setup: Option<String>,
    },
    /// Remove one
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum FileCommand {
    /// List them, each with the workflows that use it
    List {
        folder: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Upload a file or a folder; each workflow that uses it gets a new version
    Put {
        #[arg(value_hint = ValueHint::AnyPath)]
        local: PathBuf,
        /// Its path in the project [default: its name]
        path: Option<String>,
    },
    /// Print one
    Get {
        path: String,
        /// This version [default: the current one]
        #[arg(long, value_name = "N")]
        version: Option<u32>,
    },
    /// Change one in $EDITOR
    Edit { path: String },
    /// List the versions of one
    Versions {
        path: String,
        #[command(flatten)]
        format: Format,
    },
    /// Remove a file or a folder
    Remove { path: String },
}

#[derive(Subcommand)]
pub enum CalendarCommand {
    /// List them
    List(Format),
    /// Add or replace one. Monday to Friday are working days, but for these
    Set {
        name: String,
        /// Dates and ranges such as 2024-10-01..2024-10-07, with commas between them, or a file of them
        #[arg(long, value_name = "DATES")]
        holidays: Vec<String>,
        /// The Saturdays and Sundays that are worked, in the same way
        #[arg(long, value_name = "DATES")]
        working_days: Vec<String>,
    },
    /// Remove one
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum PoolCommand {
    /// List them
    List(Format),
    /// Add one, or change its size
    Set { name: String, slots: u32 },
    /// Remove one
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum ChannelCommand {
    /// List them
    List(Format),
    /// Add or replace one
    Set {
        name: String,
        /// mail, webhook, slack, dingtalk, feishu or wecom
        medium: Medium,
        /// The addresses of a mail channel
        #[arg(long, value_name = "ADDRESSES", value_delimiter = ',')]
        to: Vec<String>,
        /// The address of any other [default: asked for, or read from standard input]
        #[arg(long)]
        url: Option<String>,
        /// What DingTalk or Feishu gave to sign messages with
        #[arg(long)]
        secret: Option<String>,
    },
    /// Remove one
    Remove { name: String },
    /// Send it a message now
    Test { name: String },
}

#[derive(Subcommand)]
pub enum DatasourceCommand {
    /// List them
    List(Format),
    /// Add or replace one, once it has answered
    #[command(alias = "set")]
    Add {
        name: String,
        /// postgres://…, mysql://… or sqlite:FILE [default: asked for, or read from standard input]
        url: Option<String>,
        /// All that may use it [default: as before or, for a new one, the present project]
        #[arg(long, value_name = "NAMES", value_delimiter = ',')]
        projects: Option<Vec<String>>,
        /// Do not connect to it first
        #[arg(long)]
        no_test: bool,
    },
    /// Say which projects may use one, in place of those that could
    Grant {
        name: String,
        /// Their names, or `none`
        #[arg(required = true, value_delimiter = ',')]
        projects: Vec<String>,
    },
    /// Connect to one now
    Test { name: String },
    /// Remove one
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum UserCommand {
    /// List them
    List(Format),
    /// Add or change one
    Set {
        name: String,
        /// Set a password, which is asked for or read from standard input
        #[arg(long)]
        password: bool,
        /// Make it an administrator, or with =false not
        #[arg(long, num_args = 0..=1, default_missing_value = "true", require_equals = true)]
        admin: Option<bool>,
        /// Shut it out, or with =false let it in again
        #[arg(long, num_args = 0..=1, default_missing_value = "true", require_equals = true)]
        disabled: Option<bool>,
    },
    /// Remove one
    Remove { name: String },
    /// Change your own password; the current one and the new one are asked for, or read a line each
    Password,
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// List them
    List(Format),
    /// Make one, and print it
    Create {
        /// What it is for
        label: Option<String>,
        /// How long it lasts, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "DURATION")]
        expires: Option<String>,
        /// As an administrator, make it for this user
        #[arg(long)]
        user: Option<String>,
    },
    /// Revoke one by its number
    Revoke { number: i64 },
}

#[derive(Subcommand)]
pub enum TenantCommand {
    /// List them
    List(Format),
    /// Add or change one
    Set {
        name: String,
        /// Its Linux account [default: its name]
        #[arg(long)]
        account: Option<String>,
    },
    /// Remove one
    Remove { name: String },
}
