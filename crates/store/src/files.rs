//! A project's files. The database has their paths and versions, and each content lies on disk once, under its digest.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use sha2::{Digest, Sha256};
use sousa_model::{ProjectId, Time};
use tempfile::NamedTempFile;

use crate::error::At;
use crate::sql::Row;
use crate::{Home, Result, Store, Transaction};

#[derive(Clone, Debug)]
pub struct FileVersion {
    pub path: String,
    pub version: u32,
    pub digest: String,
    pub size: u64,
    pub executable: bool,
    pub author: String,
    pub created: Time,
    /// False for every version of a file that was removed.
    pub is_current: bool,
}

const COLUMNS: &str = "path, version, digest, size, executable, author, created, is_current";

fn file(row: &mut Row) -> Result<FileVersion> {
    Ok(FileVersion {
        path: row.next()?,
        version: row.next()?,
        digest: row.next()?,
        size: row.next()?,
        executable: row.next()?,
        author: row.next()?,
        created: row.next()?,
        is_current: row.next()?,
    })
}

impl Store {
    /// In the order of their paths.
    pub fn files(&self, project: ProjectId) -> Result<Vec<FileVersion>> {
        self.db.all(
            &format!("SELECT {COLUMNS} FROM files WHERE project = ? AND is_current = 1 ORDER BY path"),
            values![project],
            file,
        )
    }

    /// Newest first.
    pub fn file_versions(&self, project: ProjectId, path: &str) -> Result<Vec<FileVersion>> {
        self.db.all(
            &format!("SELECT {COLUMNS} FROM files WHERE project = ? AND path = ? ORDER BY version DESC"),
            values![project, path],
            file,
        )
    }
}

impl Transaction<'_> {
    /// Makes `file` the next version of its path.
    pub fn put_file(&self, project: ProjectId, file: &FileVersion) -> Result<()> {
        self.remove_file(project, &file.path)?;
        let sql = "INSERT INTO files VALUES \
            (?, ?, (SELECT coalesce(max(version), 0) + 1 FROM files WHERE project = ? AND path = ?), ?, ?, ?, ?, ?, 1)";
        self.db.execute(
            sql,
            values![
                project,
                file.path,
                project,
                file.path,
                file.digest,
                file.size,
                file.executable,
                file.author,
                file.created
            ],
        )
    }

    pub fn remove_file(&self, project: ProjectId, path: &str) -> Result<()> {
        self.db.execute(
            "UPDATE files SET is_current = 0 WHERE project = ? AND path = ? AND is_current = 1",
            values![project, path],
        )
    }
}

impl Home {
    /// Nothing for what is not a digest.
    pub fn content(&self, project: ProjectId, digest: &str) -> Option<PathBuf> {
        (digest.len() == 64 && digest.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')))
            .then(|| self.files(project).join(digest))
    }
}

/// A content on its way into a project's store.
pub struct Upload {
    file: NamedTempFile,
    hasher: Sha256,
}

impl Upload {
    pub fn new(home: &Home) -> Result<Upload> {
        Home::create(&home.scratch())?;
        Ok(Upload { file: NamedTempFile::new_in(home.scratch()).at(&home.scratch())?, hasher: Sha256::new() })
    }

    /// Gives its digest, once it is on disk.
    pub fn finish(self, home: &Home, project: ProjectId) -> Result<String> {
        let (digest, folder) = (hex::encode(self.hasher.finalize()), home.files(project));
        if !folder.exists() {
            Home::create(&folder)?;
            folder.ancestors().skip(1).take(2).try_for_each(Home::sync)?;
        }
        // The project's tenant reads it through a handle on the folder. No one else can get that far.
        self.file.as_file().set_permissions(Permissions::from_mode(0o444)).at(&folder)?;
        Home::keep(self.file, &folder.join(&digest)).map(|()| digest)
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|&count| self.hasher.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
