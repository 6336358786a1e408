//! The loops that feed the scheduler, commit what it decides, and then carry out the effects: one for `sousa run`, and
//! one for a server. Also all else that the command line and the API do with the store in the same way.

pub mod apply;
pub mod catalog;
pub mod datasources;
mod definitions;
pub mod documents;
mod drive;
mod effects;
mod logs;
mod ownership;
mod report;
mod restore;
mod retention;
mod runs;
mod service;
pub mod tail;

use sousa_api::{Code, Refusal};

pub use definitions::Definitions;
pub use drive::{Driver, Ended, Observer};
pub use logs::{LogReader, Piece};
pub use ownership::{Ownership, is_owned};
pub use report::Reader;
pub use restore::restore;
pub use retention::sweep;
pub use runs::{Owned, Resumption, create, find, find_root, load_tree, send, split_names};
pub use service::{Asker, News, Service, Turn};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] sousa_store::Error),
    #[error("cannot start or reach a supervisor: {0}; check this account's limits on processes and open files")]
    Worker(#[from] std::io::Error),
    /// The ledger has failed the planner in the middle of a turn.
    #[error(transparent)]
    Ledger(#[from] sousa_scheduler::LedgerError),
    /// What was asked cannot be done, and nothing was changed. It says why, and what can.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        match error {
            Error::Refused(refusal) => refusal,
            other => Code::Unavailable.because(other.to_string()),
        }
    }
}

pub fn conflict(message: impl Into<String>) -> Error {
    Code::Conflict.because(message).into()
}

/// Blames a field for an error that is written as `what is wrong; how to fix it`.
pub fn invalid(field: &str) -> impl Fn(String) -> Error {
    move |message| Refusal::invalid(field, message).into()
}
