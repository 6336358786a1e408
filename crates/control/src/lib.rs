//! The loop that feeds the scheduler, commits what it decides, and then carries out the effects.

mod definitions;
mod drive;
mod ownership;
mod runs;

pub use definitions::Definitions;
pub use drive::{Driver, Ended, Observer};
pub use ownership::{Ownership, is_owned};
pub use runs::{Owned, Resumption, create, load_tree, send};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] sousa_store::Error),
    #[error("cannot start or reach a supervisor: {0}; check this account's limits on processes and open files")]
    Worker(#[from] std::io::Error),
    /// What was asked cannot be done; the text says why, and what can.
    #[error("{0}")]
    Refused(String),
}
