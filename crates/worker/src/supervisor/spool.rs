//! An attempt's record: a line of JSON before it starts and one after it has ended.
//!
//! The supervisor that has the attempt holds a lock on the file. The kernel drops that when the supervisor dies,
//! so whoever gets the lock knows that no one else is at work, without trusting a process id.

use std::fs::{File, TryLockError};
use std::io::{self, PipeReader, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sousa_model::{AttemptId, Found, Report};

use super::processes::Identity;
use crate::message::line;

/// How to know the attempt's processes, stored before there are any.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub supervisor: Identity,
    /// Their `SOUSA_ATTEMPT`.
    pub tag: String,
    /// The inode of the pipe that they print to.
    pub pipe: u64,
    /// The script's own process. The start is written again with this, once there is one.
    pub main: Option<Identity>,
}

impl Start {
    pub fn new(attempt: AttemptId, supervisor: Identity, pipe: &PipeReader) -> io::Result<Start> {
        let tag = format!("{attempt}-{}-{}", supervisor.pid, supervisor.born);
        Ok(Start { supervisor, tag, pipe: rustix::fs::fstat(pipe)?.st_ino, main: None })
    }
}

/// The names carry the format's version. A running attempt must be found again after an upgrade, so a new format
/// adds variants here and keeps these.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry<S, R> {
    StartV1(S),
    EndV1(R),
}

/// Whether a supervisor is at work on the attempt whose record this is.
pub fn is_supervised(record: &Path) -> bool {
    File::open(record).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub struct Record(File);

impl Record {
    /// Unless the worker has opened it.
    pub fn open(path: &Path, file: Option<File>) -> io::Result<Record> {
        file.map_or_else(|| crate::handles::open_record(path), Ok).map(Record)
    }

    /// Takes the lock. If another supervisor has it, gives a pipe that closes once it has become ours.
    pub fn lock(&self) -> io::Result<Option<PipeReader>> {
        match self.0.try_lock() {
            Ok(()) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
            Err(TryLockError::WouldBlock) => {
                let ((freed, closing), file) = (io::pipe()?, self.0.try_clone()?);
                std::thread::spawn(move || {
                    while let Err(error) = file.lock() {
                        // Going on without the lock could declare a running attempt lost.
                        if error.kind() != io::ErrorKind::Interrupted {
                            std::process::abort();
                        }
                    }
                    drop(closing);
                });
                Ok(Some(freed))
            }
        }
    }

    pub fn read(&self) -> io::Result<(Found, Option<Start>, Option<Report>)> {
        let mut bytes = vec![0; self.0.metadata()?.len() as usize];
        self.0.read_exact_at(&mut bytes, 0)?;
        let (mut start, mut end) = (None, None);
        for line in bytes.split(|&byte| byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Entry::StartV1(entry)) => start = Some(entry),
                Ok(Entry::EndV1(entry)) => end = Some(entry),
                // Torn by a crash or a full disk. It still shows that someone began.
                Err(_) => {}
            }
        }
        let found = match end {
            Some(_) => Found::Ended,
            None if bytes.is_empty() => Found::Nothing,
            None => Found::Started,
        };
        Ok((found, start, end))
    }

    /// The line leaves most of its disk block free, so a short end can be added even when the disk has filled up.
    pub fn start(&mut self, start: &Start) -> io::Result<()> {
        self.0.write_all(&line(&Entry::<_, ()>::StartV1(start))?)
    }

    pub fn end(&mut self, report: &Report) -> io::Result<()> {
        self.0.write_all(&line(&Entry::<(), _>::EndV1(report))?)
    }

    pub fn sync(&self, path: &Path) -> io::Result<()> {
        self.0.sync_all()?;
        // A tenant cannot reach the folders.
        path.ancestors()
            .skip(1)
            .take(3)
            .filter_map(|folder| File::open(folder).ok())
            .try_for_each(|folder| folder.sync_all())
    }
}
