//! How commands on the same `SOUSA_HOME` find the server: a lock that it holds, and a socket in the home. Whoever
//! can enter the home can read the database, so whoever reaches that socket is an administrator.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sousa_control::conflict;
use sousa_store::{Error, Home};

#[derive(Default, Serialize, Deserialize)]
pub struct Presence {
    pub url: String,
    pub database: Option<String>,
}

/// The socket's path, which is short however long that of the home is. It holds as long as this does.
pub struct Socket(File);

impl Socket {
    pub fn of(home: &Home) -> io::Result<Socket> {
        File::open(home.path()).map(Socket)
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}/server.sock", self.0.as_raw_fd()).into()
    }
}

impl Presence {
    /// Of the server that runs on this home, if one does.
    pub fn find(home: &Home) -> Option<Presence> {
        let file = File::open(home.server_lock()).ok()?;
        // One that is just starting has yet to write it.
        for _ in 0..1000 {
            if !matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
                return None;
            }
            match fs::read(home.server_lock()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
                None => std::thread::sleep(Duration::from_millis(2)),
                found => return found,
            }
        }
        Some(Presence::default())
    }
}

pub fn claim(home: &Home) -> sousa_control::Result<(File, UnixListener)> {
    Home::create(home.path())?;
    let at = |error| Error::io(home.path(), &error);
    // It may have been made by hand, and tenants must not get in.
    fs::set_permissions(home.path(), Permissions::from_mode(0o700)).map_err(|error| {
        Error::new(home.path(), error.to_string(), "set SOUSA_HOME to a folder that this account owns")
    })?;
    let lock =
        File::options().write(true).create(true).truncate(false).mode(0o600).open(home.server_lock()).map_err(at)?;
    // A command that looks for a server holds it for a moment, as does a server that was just killed.
    let deadline = Instant::now() + Duration::from_secs(2);
    while lock.try_lock().is_err() {
        if Instant::now() > deadline {
            return Err(conflict(format!(
                "a server is already running on {}; stop it, or set another SOUSA_HOME",
                home.path().display()
            )));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    lock.set_len(0).map_err(at)?;
    let socket = Socket::of(home).map_err(at)?;
    let _ = fs::remove_file(socket.path());
    Ok((lock, UnixListener::bind(socket.path()).map_err(at)?))
}

pub fn announce(lock: &File, presence: &Presence) -> io::Result<()> {
    lock.write_all_at(&serde_json::to_vec(presence)?, 0)
}
