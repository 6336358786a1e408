use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sousa_model::{AttemptId, RunId};

use crate::{Error, Result};

/// The layout of `SOUSA_HOME`.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// `path` must be absolute, since tasks run in other folders.
    pub fn new(path: PathBuf) -> Home {
        Home(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("sousa.db")
    }

    pub fn settings(&self) -> PathBuf {
        self.0.join("sousa.toml")
    }

    /// Holds the lock of a run's owner, and the records of the attempts that it has under way.
    pub fn spool(&self, root: RunId) -> PathBuf {
        self.0.join(format!("spool/{root}"))
    }

    pub fn record(&self, root: RunId, attempt: AttemptId) -> PathBuf {
        self.0.join(format!("spool/{root}/{attempt}"))
    }

    pub fn logs(&self, run: RunId) -> PathBuf {
        self.0.join(format!("logs/{run}"))
    }

    /// An attempt that printed nothing has no such file.
    pub fn log(&self, run: RunId, attempt: AttemptId) -> PathBuf {
        self.0.join(format!("logs/{run}/{attempt}.log"))
    }

    /// Makes a folder that only this user can enter: parameters and logs are no one else's to read.
    pub fn create(folder: &Path) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(|error| Error::io(folder, &error))
    }
}
