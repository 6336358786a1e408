use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sousa_model::{AttemptId, ProjectId, Run, RunId};

use crate::Result;
use crate::error::At;

/// The layout of `SOUSA_HOME`.
#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
    /// Holds all that is named by the database's ids. Each PostgreSQL database has a folder of its own.
    data: PathBuf,
}

impl Home {
    /// `path` must be absolute, since tasks run in other folders.
    pub fn new(path: PathBuf) -> Home {
        Home { data: path.clone(), path }
    }

    pub(crate) fn of_instance(self, instance: i64) -> Home {
        Home { data: self.path.join(format!("postgres/{instance:x}")), ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn data(&self) -> &Path {
        &self.data
    }

    pub fn database(&self) -> PathBuf {
        self.path.join("sousa.db")
    }

    /// The common settings, or those of one role.
    pub fn settings(&self, role: Option<&str>) -> PathBuf {
        self.path.join(role.map_or("sousa.toml".into(), |role| format!("sousa-{role}.toml")))
    }

    /// Locked by the server that runs on this home, and says which database that has.
    pub fn server_lock(&self) -> PathBuf {
        self.path.join("server.lock")
    }

    /// The servers that this account has signed in to.
    pub fn contexts(&self) -> PathBuf {
        self.path.join("contexts.json")
    }

    pub fn keys(&self) -> PathBuf {
        self.path.join("secret.key")
    }

    /// Holds the lock of a run's owner, and the records of the attempts that it has under way.
    pub fn spool(&self, root: RunId) -> PathBuf {
        self.data.join(format!("spool/{root}"))
    }

    /// The same for all the runs of the server.
    pub fn server_spool(&self) -> PathBuf {
        self.data.join("spool/server")
    }

    pub fn record(&self, run: &Run, attempt: AttemptId) -> PathBuf {
        if run.project.is_some() { self.server_spool() } else { self.spool(run.root) }.join(attempt.to_string())
    }

    pub fn logs(&self, run: RunId) -> PathBuf {
        self.data.join(format!("logs/{run}"))
    }

    /// An attempt that printed nothing may have no such file.
    pub fn log(&self, run: RunId, attempt: AttemptId) -> PathBuf {
        self.data.join(format!("logs/{run}/{attempt}.log"))
    }

    /// A project's store: the contents of its files by their digests, and its artifacts below `runs`.
    pub fn files(&self, project: ProjectId) -> PathBuf {
        self.data.join(format!("files/{project}"))
    }

    pub fn artifacts(&self, project: ProjectId, root: RunId) -> PathBuf {
        self.files(project).join(format!("runs/{root}"))
    }

    /// Holds the folders of jobs that run as the server's own account.
    pub fn work(&self) -> PathBuf {
        self.data.join("work")
    }

    /// For what is not yet whole. The server empties it when it starts.
    pub fn scratch(&self) -> PathBuf {
        self.data.join("scratch")
    }

    /// Makes a folder that only this user can enter: parameters and logs are no one else's to read.
    pub fn create(folder: &Path) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder).at(folder)
    }

    /// Replaces a file that only this user can read, durably and all at once.
    pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        Home::create(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder).at(folder)?;
        file.write_all(bytes).at(path)?;
        Home::keep(file, path)
    }

    pub(crate) fn keep(file: tempfile::NamedTempFile, path: &Path) -> Result<()> {
        file.as_file().sync_all().at(path)?;
        file.persist(path).map_err(|error| error.error).at(path)?;
        Home::sync(path.parent().unwrap_or(path))
    }

    pub(crate) fn sync(path: &Path) -> Result<()> {
        File::open(path).and_then(|file| file.sync_all()).at(path)
    }
}
