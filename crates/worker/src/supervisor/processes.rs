//! Finds an attempt's processes in /proc, and signals them.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::time::{Duration, Instant};

use procfs::process::{FDTarget, Process, Stat, all_processes};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde::{Deserialize, Serialize};
use sousa_model::Usage;

use super::inbox::Inbox;
use super::spool::Start;
use crate::Urgency;

/// How often processes that are being killed are looked for again.
pub const RECHECK: Duration = Duration::from_millis(20);

/// A process id with the tick at which that process was born, since ids are used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub pid: i32,
    pub born: u64,
}

impl Identity {
    pub fn of(pid: u32) -> io::Result<Identity> {
        let stat = Process::new(pid as i32).and_then(|process| process.stat()).map_err(io::Error::other)?;
        Ok(Identity { pid: stat.pid, born: stat.starttime })
    }

    /// Asks another supervisor to stop its attempt. Its worker is gone, so that attempt is its last.
    pub fn ask_to_stop(self, urgency: Urgency) {
        if Identity::of(self.pid as u32).is_ok_and(|now| now == self) {
            send(self.pid, if urgency == Urgency::AtOnce { Signal::QUIT } else { Signal::TERM });
        }
    }
}

/// Every process that `is_member` picks and all their descendants, parents first.
fn family(is_member: impl Fn(&Stat) -> bool) -> io::Result<Vec<Stat>> {
    // A process may end while it is being read. A zombie with other threads left is still at work.
    let all = all_processes().map_err(io::Error::other)?.filter_map(|process| process.ok()?.stat().ok());
    let (mut found, mut children) = (Vec::new(), HashMap::<i32, Vec<Stat>>::new());
    for stat in all.filter(|stat| stat.state != 'Z' || stat.num_threads > 1) {
        if is_member(&stat) { found.push(stat) } else { children.entry(stat.ppid).or_default().push(stat) }
    }
    let mut at = 0;
    while let Some(pid) = found.get(at).map(|stat| stat.pid) {
        found.extend(children.remove(&pid).unwrap_or_default());
        at += 1;
    }
    Ok(found)
}

pub fn descendants() -> io::Result<Vec<Stat>> {
    let own = std::process::id() as i32;
    family(|stat| stat.ppid == own)
}

/// Asks processes to end. Each group gets the signal whole, so that a child forked just now is not missed.
pub fn terminate(processes: &[Stat]) {
    let mut seen = HashSet::from([rustix::process::getpgrp().as_raw_pid()]);
    for group in processes.iter().filter(|stat| seen.insert(stat.pgrp)).filter_map(|stat| Pid::from_raw(stat.pgrp)) {
        let _ = kill_process_group(group, Signal::TERM);
        // A suspended process would not act on it.
        let _ = kill_process_group(group, Signal::CONT);
    }
}

pub fn kill(processes: &[Stat]) {
    processes.iter().for_each(|stat| send(stat.pid, Signal::KILL));
}

fn send(pid: i32, signal: Signal) {
    // It may have ended by itself. Whether it is gone is checked apart from this.
    let _ = Pid::from_raw(pid).map(|pid| kill_process(pid, signal));
}

/// Ends what a dead supervisor left running, and returns when it is gone: a retry must not run beside it.
///
/// A process is the attempt's if it is the script itself, carries the tag, or is in the supervisor's session and
/// prints to its pipe. So is every process in a session with one of those, or descended from one.
pub fn end_orphans(start: &Start, inbox: &mut Inbox, grace: Duration) -> io::Result<()> {
    let is_marked = |stat: &Stat| {
        if start.main == Some(Identity { pid: stat.pid, born: stat.starttime }) {
            return true;
        }
        let Ok(process) = Process::new(stat.pid) else { return false };
        let prints_there = |fd| {
            process.fd_from_fd(fd).is_ok_and(|fd| matches!(fd.target, FDTarget::Pipe(inode) if inode == start.pipe))
        };
        let has_tag = || {
            process
                .environ()
                .is_ok_and(|env| env.get(OsStr::new("SOUSA_ATTEMPT")).is_some_and(|tag| *tag == *start.tag))
        };
        stat.starttime >= start.supervisor.born
            && ((stat.session == start.supervisor.pid && [1, 2].into_iter().any(prints_there)) || has_tag())
    };
    let mut sessions: HashSet<i32> = family(is_marked)?.iter().map(|stat| stat.session).collect();
    let (deadline, mut is_first) = (Instant::now() + grace, true);
    loop {
        let left = family(|stat| sessions.contains(&stat.session) || is_marked(stat))?;
        sessions = left.iter().map(|stat| stat.session).collect();
        match left.is_empty() {
            true => return Ok(()),
            false if Instant::now() >= deadline || inbox.stop() == Some(Urgency::AtOnce) => kill(&left),
            false if std::mem::take(&mut is_first) => terminate(&left),
            false => {}
        }
        inbox.wait(None, Some(RECHECK))?;
    }
}

/// The memory that this process's descendants hold now: what each has to itself, and their shared pages once.
pub fn resident_memory() -> u64 {
    let children = |process: &Process| {
        let threads = process.tasks().into_iter().flatten().flatten();
        threads.flat_map(|thread| thread.children().unwrap_or_default()).collect::<Vec<u32>>()
    };
    let mut open = Process::myself().map(|process| children(&process)).unwrap_or_default();
    let (mut own, mut shared) = (0, 0);
    while let Some(pid) = open.pop() {
        let Ok((pages, process)) = Process::new(pid as i32).and_then(|process| Ok((process.statm()?, process))) else {
            continue;
        };
        own += pages.resident.saturating_sub(pages.shared);
        shared = shared.max(pages.shared);
        open.extend(children(&process));
    }
    (own + shared) * procfs::page_size()
}

/// A request or a statement has no process but the supervisor.
pub fn own_usage() -> Option<Usage> {
    let cpu = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into().ok()?;
    let pages = procfs::process::Process::myself().ok()?.statm().ok()?.resident;
    Some(Usage { cpu, peak_memory: pages * procfs::page_size() })
}

pub fn own_usage_since(before: Option<Usage>) -> Option<Usage> {
    before.zip(own_usage()).map(|(before, after)| Usage { cpu: after.cpu.saturating_sub(before.cpu), ..after })
}
