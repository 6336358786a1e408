//! The commands and their options. Doc comments are the help text.

mod server;
mod set_up;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueHint};
use sousa_model::Selection;

pub use server::*;
pub use set_up::*;

/// Runs a data team's jobs.
#[derive(Parser)]
#[command(
    name = "sousa",
    version,
    max_term_width = 110,
    after_help = "\
Exit codes: 0 success, 1 the run did not succeed, 2 bad input.
All state is kept in $SOUSA_HOME, by default ~/.local/share/sousa."
)]
pub struct Arguments {
    /// Change a setting; `sousa config` lists them
    #[arg(short = 'D', global = true, value_name = "KEY=VALUE", display_order = 900)]
    pub settings: Vec<String>,
    /// The server of this sign-in, or with `local` this SOUSA_HOME [default: $SOUSA_CONTEXT, or the current one]
    #[arg(long, global = true, value_name = "NAME", display_order = 901)]
    pub context: Option<String>,
    /// The project on a server [default: $SOUSA_PROJECT, the context's, or `default`]
    #[arg(long, global = true, value_name = "NAME", display_order = 902)]
    pub project: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a workflow file here
    Run {
        #[command(flatten)]
        start: Start,
        #[command(flatten)]
        watch: Watch,
    },
    /// Report every mistake in workflow files
    Check {
        #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        params: Params,
        /// Print the problems as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show what each task would launch, and run nothing
    Plan {
        #[command(flatten)]
        start: Start,
        /// Print the plan as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print text with its parameters and time expressions expanded
    Eval {
        /// Such as '$[yyyy-MM-dd-1]' or '${system.biz.date}'
        #[arg(allow_hyphen_values = true)]
        text: String,
        #[command(flatten)]
        moment: Moment,
        #[command(flatten)]
        params: Params,
    },
    /// Print the next times at which a cron expression fires
    Cron {
        /// Quartz, such as '0 0 2 * * ?', or five-field Unix cron
        expression: String,
        /// Start after this time [default: now]
        #[arg(long, value_name = "TIME")]
        after: Option<String>,
        /// The time zone, such as Asia/Shanghai [default: this machine's]
        #[arg(long)]
        zone: Option<String>,
        /// How many to print
        #[arg(short = 'n', default_value_t = 5)]
        count: usize,
    },
    /// List runs, newest first
    Runs {
        /// Only runs of this workflow
        workflow: Option<String>,
        #[command(flatten)]
        filter: Filter,
        /// Only runs in this state, such as queued or running
        #[arg(long, conflicts_with = "failed")]
        state: Option<sousa_model::RunState>,
        /// Only the runs of this backfill
        #[arg(long, value_name = "NUMBER")]
        backfill: Option<i64>,
        /// Runs of sub-workflows too
        #[arg(long)]
        all: bool,
        /// How many to list
        #[arg(short = 'n', long, default_value_t = 20)]
        limit: usize,
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show a run's timeline and critical path, or one task's attempts
    Show {
        #[command(flatten)]
        run: Which,
        /// Show this task's attempts and outputs
        task: Option<String>,
        /// List every job, however many there are
        #[arg(long)]
        all: bool,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print what a run's tasks printed
    Logs {
        #[command(flatten)]
        run: Which,
        /// Only this task; `task[item]` names an item, and `task/inner` a task of a sub-workflow
        task: Option<String>,
        #[command(flatten)]
        options: LogOptions,
    },
    /// Say why a run or a task is waiting, was skipped or failed, and when a workflow next fires
    Why {
        #[command(flatten)]
        run: Which,
        /// Only this task
        task: Option<String>,
    },
    /// Stop a run, and wait until all that it started is gone
    Stop {
        /// A run's number, `last`, or a workflow's name for its newest run
        run: String,
    },
    /// Let a run's running tasks finish, and start no more until it is resumed
    Pause {
        /// A run's number, `last`, or a workflow's name for its newest run
        run: String,
    },
    /// Carry on a run that failed or was stopped, paused or killed, keeping its logical time and finished tasks
    Resume {
        /// A run's number, `last`, or a workflow's name for its newest run; with --failed, only a workflow's name
        #[arg(required_unless_present = "failed")]
        run: Option<String>,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        again: Again,
    },
    /// Run the tasks of an ended run again, for the same logical time
    Rerun {
        /// A run's number, `last`, or a workflow's name for its newest run
        run: String,
        #[command(flatten)]
        again: Again,
        #[command(flatten)]
        part: Part,
        /// On a server, also run again whatever has waited for this run
        #[arg(long)]
        downstream: bool,
    },
    /// Try one failed task again, while the rest of its run goes on
    Retry {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        watch: Watch,
    },
    /// Count a failed task, or a wait_for that is under way, as succeeded, so that the tasks after it can run
    MarkSuccess {
        #[command(flatten)]
        target: Target,
    },
    #[command(flatten)]
    Server(ServerCommand),
    #[command(flatten)]
    SetUp(SetUpCommand),
    /// Show each setting, its value and where that comes from: a server's, or else those that hold here
    Config,
    /// Print the JSON Schema of workflow files, for editors
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Which {
    /// A run's number, `last`, or a workflow's name for its newest run
    #[arg(default_value = "last")]
    pub run: String,
}

#[derive(Args)]
pub struct Start {
    /// A workflow in YAML or JSON
    #[arg(value_hint = ValueHint::FilePath)]
    pub file: PathBuf,
    #[command(flatten)]
    pub params: Params,
    #[command(flatten)]
    pub moment: Moment,
    #[command(flatten)]
    pub part: Part,
}

#[derive(Args)]
pub struct Filter {
    /// Only runs that failed
    #[arg(long)]
    pub failed: bool,
    /// Only runs that were created within this duration, such as 12h, or since this time
    #[arg(long, value_name = "WHEN")]
    pub since: Option<String>,
}

#[derive(Args)]
pub struct Target {
    /// A run's number, `last`, or a workflow's name for its newest run
    pub run: String,
    /// A task, `task[item]`, or `task/inner` for a task of a sub-workflow
    pub task: String,
}

#[derive(Args)]
pub struct Again {
    /// Use the workflow as it is now, not as the run began with it
    #[arg(long)]
    pub latest: bool,
    #[command(flatten)]
    pub params: Params,
    #[command(flatten)]
    pub watch: Watch,
}

#[derive(Args)]
pub struct Params {
    /// Set a parameter, above any in the file; its value stays text
    #[arg(short = 'p', long = "param", value_name = "NAME=VALUE")]
    pub pairs: Vec<String>,
    /// Read parameters from a YAML or JSON map; -p wins over it
    #[arg(long = "params", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub params_files: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Moment {
    /// The logical time: RFC 3339, or a local date with an optional time [default: now]
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
    /// The time zone, such as Asia/Shanghai [default: the workflow's, or this machine's]
    #[arg(long)]
    pub zone: Option<String>,
}

#[derive(Args)]
pub struct Part {
    /// Only these tasks
    #[arg(long, value_name = "TASKS")]
    pub only: Vec<String>,
    /// These tasks and all after them
    #[arg(long, value_name = "TASKS")]
    pub from: Vec<String>,
    /// These tasks and all before them
    #[arg(long, value_name = "TASKS")]
    pub to: Vec<String>,
}

impl Part {
    pub fn selection(&self) -> Selection {
        Selection { only: self.only.clone(), from: self.from.clone(), to: self.to.clone() }
    }
}

#[derive(Args, Default)]
pub struct Watch {
    /// How many tasks may run at once [default: the setting `slots`]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub slots: Option<u32>,
    /// Print what the tasks print, as they print it
    #[arg(long, conflicts_with = "json")]
    pub logs: bool,
    /// Print no progress
    #[arg(short, long)]
    pub quiet: bool,
    /// Print the ended run as JSON
    #[arg(long)]
    pub json: bool,
    /// On a server, return at once and let the run go on
    #[arg(long, conflicts_with = "logs")]
    pub detach: bool,
}

#[derive(Args, Default)]
pub struct LogOptions {
    /// Go on printing until it has ended
    #[arg(short, long)]
    pub follow: bool,
    /// This attempt, counting from 1 [default: the latest]
    #[arg(long, value_name = "N")]
    pub attempt: Option<u32>,
    /// Only the last N lines of each log
    #[arg(short = 'n', long, value_name = "N")]
    pub tail: Option<usize>,
}
