//! The words that every part of sousa shares: runs, jobs, attempts, launches and settings.

mod attempt;
mod calendar;
pub mod catalog;
mod change;
mod ids;
mod job;
mod labels;
mod launch;
mod names;
mod notice;
mod problem;
mod run;
pub mod settings;
pub mod sql;
mod time;
pub mod units;

pub use attempt::{Attempt, End, Found, Outcome, Recovery, Report, Usage};
pub use calendar::Calendar;
pub use change::{Change, Command, NextIds, Remedy};
pub use ids::{AttemptId, BackfillId, DefinitionId, ProjectId, RunId, WorkflowId};
pub use job::{Job, JobKey, JobState};
pub use labels::{Labels, is_within};
pub use launch::{Check, EnvPart, Language, Launch, Request, Script, Stage, StagedFile, Variable, Work};
pub use names::{
    SECRET_PREFIX, SECRET_VARIABLES, check_name, check_param_name, counted, listed, nearest, secret_variable, shorten,
};
pub use notice::Notice;
pub use problem::{Problem, Severity};
pub use run::{Batch, Cursor, Past, Run, RunState, Selection, Source, Stored, Trigger};
pub use settings::Settings;
pub use time::Time;

/// Parameters or outputs by name. A value is always text.
pub type Values = std::collections::BTreeMap<String, String>;
