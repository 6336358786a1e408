//! The commands for a server and its workflows.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum, ValueHint};

use super::{Moment, Params, Part, Watch};

#[derive(Subcommand)]
pub enum ServerCommand {
    /// Run the scheduler, its API and a worker
    Serve {
        /// The address to listen on [default: the setting `listen`]
        #[arg(long, value_name = "ADDR")]
        listen: Option<String>,
        /// Keep the state in this PostgreSQL database [default: the setting `database`, or SQLite]
        #[arg(long, value_name = "URL")]
        database: Option<String>,
    },
    /// Put a workflow file, or a folder of them, on the server, with the files that they name
    Apply {
        #[arg(required = true, value_name = "PATH", value_hint = ValueHint::AnyPath)]
        paths: Vec<PathBuf>,
        /// Show what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Remove the project's workflows that are not in the folder
        #[arg(long)]
        prune: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Give back a workflow as it was written, or with --out the whole project
    Export {
        #[arg(required_unless_present = "out")]
        workflow: Option<String>,
        /// This version [default: the current one]
        #[arg(long, value_name = "N", requires = "workflow")]
        version: Option<u32>,
        /// Write into this folder, with the files that are named
        #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
        out: Option<PathBuf>,
    },
    /// List the project's workflows, or one workflow's versions
    Workflows {
        workflow: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Remove a workflow from the server; its runs and versions stay
    Remove { workflow: String },
    /// Turn schedules on or off; turning one on fires nothing for the past
    Schedule {
        switch: Switch,
        #[arg(required_unless_present = "all")]
        workflows: Vec<String>,
        /// Hold all the project's schedules off, or release them; each keeps its own switch
        #[arg(long, conflicts_with = "workflows")]
        all: bool,
    },
    /// Start a run of a workflow on the server, and print its number
    Trigger(Trigger),
    /// Run a workflow for each of its times in a range
    Backfill(Backfill),
    /// List the project's backfills and how far each has come
    Backfills {
        /// Stop the runs of this one
        #[arg(long, value_name = "NUMBER")]
        stop: Option<i64>,
        #[command(flatten)]
        format: Format,
    },
    /// Play a folder of workflows on a virtual clock, and report what would never run or be late
    Rehearse(Rehearse),
    /// List the project's alerts and what became of each
    Alerts(Newest),
    /// List who changed what
    Audit(Newest),
    /// Sign in to a server, which the other commands then use
    Login {
        /// Such as https://sousa.example.com
        url: String,
        /// Its password is asked for, or read from standard input. Without a user, SOUSA_TOKEN is kept
        #[arg(long)]
        user: Option<String>,
    },
    /// End a sign-in, and forget it
    Logout,
    /// List the sign-ins, or make one the current one; `local` is this SOUSA_HOME
    Context { name: Option<String> },
    /// Databases by name, for `sql` tasks
    #[command(subcommand)]
    Datasource(super::DatasourceCommand),
    /// Write all that is stored, with the key to its secrets, into one file; a server may be running
    Backup {
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
    },
    /// Put a backup in the place of all that is stored; a server may be running
    Restore {
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
        /// Go ahead although something is stored, all of which is then lost
        #[arg(long)]
        replace: bool,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Switch {
    On,
    Off,
}

#[derive(Args, Clone, Copy, Default)]
pub struct Format {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Newest {
    /// How many to list
    #[arg(short = 'n', long, default_value_t = 20)]
    pub limit: usize,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Once {
    /// The same command under the same key, within a day, starts nothing more
    #[arg(long, value_name = "KEY")]
    pub idempotency_key: Option<String>,
}

#[derive(Args)]
pub struct Trigger {
    pub workflow: String,
    #[command(flatten)]
    pub params: Params,
    #[command(flatten)]
    pub moment: Moment,
    #[command(flatten)]
    pub part: Part,
    /// Show its progress, and exit as `sousa run` does
    #[arg(long, conflicts_with = "detach")]
    pub wait: bool,
    #[command(flatten)]
    pub watch: Watch,
    #[command(flatten)]
    pub once: Once,
}

#[derive(Args)]
pub struct Range {
    /// The first date or time
    #[arg(long, value_name = "DATE")]
    pub from: String,
    /// The last date or time; a date is a whole day
    #[arg(long, value_name = "DATE")]
    pub to: String,
}

#[derive(Args)]
pub struct Backfill {
    pub workflow: String,
    #[command(flatten)]
    pub range: Range,
    /// The dates are those of system.biz.date, so each run is that of the next day
    #[arg(long)]
    pub business_dates: bool,
    /// Leave out the times that have succeeded or are under way
    #[arg(long)]
    pub gaps: bool,
    /// How many runs of a workflow go at once [default: 1]
    #[arg(long, value_name = "N")]
    pub parallel: Option<NonZeroU32>,
    /// Start with the last time
    #[arg(long)]
    pub newest_first: bool,
    /// Also run every workflow that waits for these runs
    #[arg(long)]
    pub downstream: bool,
    #[command(flatten)]
    pub params: Params,
    /// Show each run's dates, and start nothing
    #[arg(long, conflicts_with = "wait")]
    pub dry_run: bool,
    /// Return when all its runs have ended, with 1 unless all succeeded
    #[arg(long)]
    pub wait: bool,
    #[command(flatten)]
    pub once: Once,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Rehearse {
    #[arg(required = true, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub range: Range,
    /// How long a task takes that has no past runs
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = sousa_model::units::parse_duration)]
    pub assume: std::time::Duration,
    /// How many tasks run at once [default: the server's, or the setting worker.slots]
    #[arg(long, value_name = "N")]
    pub slots: Option<NonZeroU32>,
    #[command(flatten)]
    pub format: Format,
}
