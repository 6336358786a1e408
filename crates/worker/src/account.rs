//! A tenant's supervisor is itself of the tenant's account, so it can stop what it starts and can reach nothing more.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{DumpableBehavior, Gid, Uid, geteuid, set_dumpable_behavior};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use uzers::User;
use uzers::os::unix::UserExt;

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

fn find(name: &str) -> Result<User, String> {
    match uzers::get_user_by_name(name) {
        None => Err(format!("this machine has no account `{name}`; add it with useradd")),
        Some(user) if user.uid() == 0 => Err(format!("`{name}` is root; give a tenant an account of its own")),
        Some(user) => Ok(user),
    }
}

/// Whether a tenant may have this account.
pub fn check_account(name: &str) -> Result<(), String> {
    if find(name)?.uid() == geteuid().as_raw() {
        return Err(format!("`{name}` is the server's own account; give a tenant an account of its own"));
    }
    Ok(())
}

/// Makes this process, which has one thread so far, the account's. Gives the whole environment of its jobs.
pub fn become_(name: &str) -> io::Result<Vec<(String, String)>> {
    let user = find(name).map_err(io::Error::other)?;
    let (uid, gid) = (Uid::from_raw(user.uid()), Gid::from_raw(user.primary_group_id()));
    if geteuid().is_root() {
        let groups =
            user.groups().unwrap_or_default().iter().map(|group| Gid::from_raw(group.gid())).collect::<Vec<_>>();
        set_thread_groups(&groups)?;
        set_thread_res_gid(gid, gid, gid)?;
        set_thread_res_uid(uid, uid, uid)?;
    } else if geteuid() != uid {
        // After an upgrade the kernel marks the old file's name, and the new file has taken its place.
        let program = std::env::current_exe()?.to_string_lossy().trim_end_matches(" (deleted)").to_owned();
        let error = Command::new("sudo").args(["-n", "-u", name, "--", &program, crate::SUPERVISE, name]).exec();
        return Err(io::Error::other(format!("sudo cannot be started ({error})")));
    }
    // Its jobs share its account, and must not read its memory or take its handles.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // Nor get what was left open when the server was started.
    close_fds::set_fds_cloexec(3, &[]);
    let home = user.home_dir().to_string_lossy();
    let own = [("PATH", PATH), ("HOME", &home), ("USER", name), ("LOGNAME", name), ("LANG", "C.UTF-8")];
    Ok(own.map(|(name, value)| (name.to_owned(), value.to_owned())).into())
}
