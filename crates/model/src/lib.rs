//! The words that every part of sousa shares: runs, jobs, attempts, launches and settings.

mod attempt;
mod change;
mod job;
mod launch;
mod names;
mod run;
pub mod settings;
mod time;
pub mod units;

pub use attempt::{Attempt, AttemptId, End, Found, Outcome, Recovery, Report, Usage};
pub use change::{Change, Command, NextIds, Remedy};
pub use job::{Job, JobKey, JobState};
pub use launch::{Check, EnvPart, Language, Launch, Request, Script, Variable, Work};
pub use names::{SECRET_PREFIX, SECRET_VARIABLES, check_param_name, counted, nearest, secret_variable, shorten};
pub use run::{DefinitionId, Run, RunId, RunState, Selection, Source, Stored};
pub use settings::Settings;
pub use time::Time;

/// Parameters or outputs by name. A value is always text.
pub type Values = std::collections::BTreeMap<String, String>;
