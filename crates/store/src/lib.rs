//! Durable state: definitions, runs, jobs and attempts in SQLite, and where logs and spools lie beside it.

mod error;
mod home;
mod open;
mod read;
mod rows;
mod write;

pub use error::{Error, Result};
pub use home::Home;
pub use read::RunFilter;
pub use write::Transaction;

pub struct Store {
    connection: rusqlite::Connection,
    home: Home,
}

impl Store {
    pub fn home(&self) -> &Home {
        &self.home
    }
}
