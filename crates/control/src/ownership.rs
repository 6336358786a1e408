//! Each run has one owner: the process that holds the lock on its spool folder. The kernel frees the lock when
//! that process dies, however it dies.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{CWD, FileType, Mode, OFlags};
use sousa_model::RunId;
use sousa_store::{Error, Home, Result};

/// A named pipe in the folder. A byte in it tells the owner to look for commands.
const BELL: &str = "bell";

pub struct Ownership {
    folder: PathBuf,
    _lock: File,
    pub(crate) bell: File,
}

impl Ownership {
    /// Takes a run unless another process still has it after `patience`. One that was just killed, or that is only
    /// asking [`is_owned`], lets go within moments.
    pub fn take(home: &Home, root: RunId, patience: Duration) -> Result<Option<Ownership>> {
        let (folder, deadline) = (home.spool(root), Instant::now() + patience);
        loop {
            Home::create(&folder)?;
            match Ownership::try_take(&folder) {
                Ok(None) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(2)),
                // The last owner has just cleared the folder away.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                taken => return taken.map_err(|error| Error::io(&folder, &error)),
            }
        }
    }

    fn try_take(folder: &Path) -> io::Result<Option<Ownership>> {
        let lock = File::open(folder)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        if lock.metadata()?.ino() != folder.metadata()?.ino() {
            return Err(io::ErrorKind::NotFound.into());
        }
        match rustix::fs::mknodat(CWD, folder.join(BELL), FileType::Fifo, Mode::RUSR | Mode::WUSR, 0) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
        // Open for writing too, so that it never reads as closed.
        Ok(Some(Ownership { folder: folder.to_owned(), _lock: lock, bell: open_bell(folder, OFlags::RDWR)? }))
    }

    /// Gives up a run that has ended, and so has no more use for its spool.
    pub fn release(self) {
        // What cannot be removed does no harm.
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

/// Whether some process is driving this run now.
pub fn is_owned(home: &Home, root: RunId) -> bool {
    File::open(home.spool(root)).is_ok_and(|folder| matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// With no owner there is no one to wake, and the next one looks for commands first.
pub(crate) fn wake(home: &Home, root: RunId) {
    let _ = open_bell(&home.spool(root), OFlags::WRONLY).and_then(|mut bell| bell.write(&[0]));
}

fn open_bell(folder: &Path, access: OFlags) -> io::Result<File> {
    Ok(rustix::fs::open(folder.join(BELL), access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into())
}
