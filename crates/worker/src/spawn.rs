//! Starts a supervisor's process.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use sousa_model::SECRET_VARIABLES;

use crate::SUPERVISE;
use crate::message::Channel;

/// On a server, variables with these beginnings are its own settings and passwords.
const SERVERS_OWN: [&str; 2] = ["SOUSA_", "PGPASSWORD"];

pub fn spawn(account: Option<&str>, is_server: bool) -> io::Result<(Child, Channel)> {
    let (ours, theirs) = UnixStream::pair()?;
    // This very program, even if an upgrade has replaced its file since.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("sousa").arg(SUPERVISE).stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
    if let Some(account) = account {
        command
            .arg(account)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .current_dir("/")
            .stderr(Stdio::piped());
        // A tenant's job can suspend its supervisors, and that must not hold the worker up for good.
        ours.set_write_timeout(Some(Duration::from_secs(2)))?;
    }
    // A task gets the secrets that it names, and no others.
    let hidden: &[&str] = if is_server { &SERVERS_OWN } else { &[SECRET_VARIABLES] };
    for (name, _) in std::env::vars_os().filter(|(name, _)| {
        name != "SOUSA_HOME" && hidden.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
    }) {
        command.env_remove(name);
    }
    Ok((command.spawn()?, Channel::new(ours)))
}
