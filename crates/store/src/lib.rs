//! Durable state: a database, which is SQLite or PostgreSQL, and the logs, files and spools that lie beside it.

#[macro_use]
mod sql;

mod alerts;
mod audit;
mod backup;
mod definitions;
mod entries;
mod error;
mod files;
mod home;
mod open;
mod read;
mod retention;
mod rows;
mod vault;
mod workflows;
mod write;

pub use alerts::Alert;
pub use audit::Audited;
pub use backup::Backup;
pub use entries::{Entry, GLOBAL};
pub use error::{Error, Result};
pub use files::{FileVersion, Upload};
pub use home::Home;
pub use read::{LOCAL, RunFilter};
pub use vault::{Vault, digest, random_text};
pub use workflows::{Current, Version};
pub use write::Transaction;

/// One connection. Each call returns when it is done.
pub struct Store {
    db: sql::Db,
    home: Home,
}

impl Store {
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// False once the connection is known to be lost.
    pub fn is_connected(&self) -> bool {
        self.db.is_connected()
    }
}
