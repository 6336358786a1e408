use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

pub type Result<T> = std::result::Result<T, Error>;

const FREE_SPACE: &str = "nothing that was stored is lost, so free some space and try again";
const MAKE_WRITABLE: &str = "make it writable, or set SOUSA_HOME to a folder that is";

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}; {fix}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: String,
    fix: &'static str,
}

impl Error {
    pub fn new(path: &Path, cause: impl Into<String>, fix: &'static str) -> Error {
        Error { path: path.to_owned(), cause: cause.into(), fix }
    }

    pub fn io(path: &Path, error: &io::Error) -> Error {
        let fix = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => FREE_SPACE,
            _ => MAKE_WRITABLE,
        };
        Error::new(path, error.to_string(), fix)
    }

    pub(crate) fn sqlite(path: &Path, error: &rusqlite::Error) -> Error {
        let (cause, fix) = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => ("the disk is full".into(), FREE_SPACE),
            // SQLite reports a quota, and a full disk under its index file, as plain I/O errors.
            Some(ErrorCode::SystemIoFailure) => (format!("the disk is full or failing ({error})"), FREE_SPACE),
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                ("it or its folder is read-only".into(), MAKE_WRITABLE)
            }
            Some(ErrorCode::DatabaseBusy) => {
                ("another process has held it for a minute".into(), "continue or end any sousa that is suspended")
            }
            _ => (error.to_string(), "restore it from a backup, or set SOUSA_HOME to another folder"),
        };
        Error::new(path, cause, fix)
    }
}

/// Names the database in a failure of SQLite.
pub(crate) trait InStore<T> {
    fn in_store(self, home: &crate::Home) -> Result<T>;
}

impl<T> InStore<T> for rusqlite::Result<T> {
    fn in_store(self, home: &crate::Home) -> Result<T> {
        self.map_err(|error| Error::sqlite(&home.database(), &error))
    }
}
