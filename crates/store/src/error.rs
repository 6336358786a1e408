use std::io;
use std::path::Path;

pub type Result<T> = std::result::Result<T, Error>;

pub(crate) const FREE_SPACE: &str = "nothing that was stored is lost, so free some space and try again";
pub(crate) const MAKE_WRITABLE: &str = "make it writable, or set SOUSA_HOME to a folder that is";
pub(crate) const RESTORE: &str = "restore it from a backup, or set SOUSA_HOME to another folder";

#[derive(Debug, thiserror::Error)]
#[error("cannot use {what}: {cause}; {fix}")]
pub struct Error {
    what: String,
    cause: String,
    fix: &'static str,
}

impl Error {
    pub fn new(path: &Path, cause: impl Into<String>, fix: &'static str) -> Error {
        Error::of(&path.to_string_lossy(), cause.into(), fix)
    }

    pub(crate) fn of(what: &str, cause: String, fix: &'static str) -> Error {
        Error { what: what.to_owned(), cause, fix }
    }

    pub fn io(path: &Path, error: &io::Error) -> Error {
        let fix = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => FREE_SPACE,
            _ => MAKE_WRITABLE,
        };
        Error::new(path, error.to_string(), fix)
    }
}

/// Names the file in a failure of I/O.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::io(path, &error))
    }
}
