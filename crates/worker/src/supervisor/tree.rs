//! Watches an attempt's process tree until the last of it is gone.

use std::io::{self, PipeReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use sousa_model::Usage;

use super::inbox::Inbox;
use super::processes::{self, RECHECK};
use crate::Urgency;

/// How long children may outlive the script before they are ended: a `tee` needs a moment to write its last lines.
const LINGER: Duration = Duration::from_secs(1);
const FIRST_SAMPLE: Duration = Duration::from_millis(50);
const SAMPLE_AT_LEAST_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Exited(ExitStatus),
    Stopped,
    TimedOut(Duration),
}

pub struct Watched {
    /// Whichever came first.
    pub cause: Cause,
    /// Whether the script ended by itself, but left processes that had to be ended.
    pub left_processes: bool,
    pub usage: Usage,
}

pub struct Watch<'a> {
    pub main: u32,
    pub timeout: Option<Duration>,
    pub grace: Duration,
    /// Not blocking. Its other end must stay open, so that it is ready only when there is something to read.
    pub pipe: PipeReader,
    pub buffer: &'a mut Vec<u8>,
    pub inbox: &'a mut Inbox,
}

impl Watch<'_> {
    pub fn run(mut self, printed: &mut dyn FnMut(&[u8])) -> io::Result<Watched> {
        let began = Instant::now();
        let (mut usage, mut cause) = (Usage::default(), None);
        let (mut terminate_at, mut kill_at, mut sample_at) = (self.timeout, None, FIRST_SAMPLE);
        loop {
            let next = [kill_at.or(terminate_at), Some(sample_at)].into_iter().flatten().min();
            if self.inbox.wait(Some(&self.pipe), next.map(|next| next.saturating_sub(began.elapsed())))? {
                self.read(printed)?;
            }
            let now = began.elapsed();
            let (status, any_left) = reap(self.main, &mut usage)?;
            if let (None, Some(status)) = (cause, status) {
                (cause, terminate_at) = (Some(Cause::Exited(status)), Some(now + LINGER));
            }
            if let (false, Some(cause)) = (any_left, cause) {
                // A pipe holds at most 1 MiB. Any more comes from a process outside the tree that was handed it.
                for _ in 0..256 {
                    if !self.read(printed)? {
                        break;
                    }
                }
                return Ok(Watched {
                    cause,
                    left_processes: matches!(cause, Cause::Exited(_)) && kill_at.is_some(),
                    usage,
                });
            }

            if now >= sample_at {
                usage.peak_memory = usage.peak_memory.max(processes::resident_memory());
                sample_at = now + (now / 4).clamp(FIRST_SAMPLE, SAMPLE_AT_LEAST_EVERY);
            }
            let stop = self.inbox.stop();
            if kill_at.is_none() && (stop.is_some() || terminate_at.is_some_and(|at| now >= at)) {
                cause = cause.or(Some(self.timeout.filter(|_| stop.is_none()).map_or(Cause::Stopped, Cause::TimedOut)));
                processes::terminate(&processes::descendants()?);
                kill_at = Some(now + self.grace);
            }
            if stop == Some(Urgency::AtOnce) || kill_at.is_some_and(|at| now >= at) {
                processes::kill(&processes::descendants()?);
                kill_at = Some(now + RECHECK);
            }
        }
    }

    /// Reads once, and tells whether there was anything.
    fn read(&mut self, printed: &mut dyn FnMut(&[u8])) -> io::Result<bool> {
        self.buffer.resize(self.buffer.len().max(4096), 0);
        let count = match self.pipe.read(self.buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
            result => result?,
        };
        printed(&self.buffer[..count]);
        if count == self.buffer.len() {
            // A task that prints a lot gets room, and so is held up less. The kernel may refuse, which is no harm.
            self.buffer.resize(256 * 1024, 0);
            let _ = rustix::pipe::fcntl_setpipe_size(&self.pipe, 1024 * 1024);
        }
        Ok(count > 0)
    }
}

/// Collects the children that have ended. Gives the status of `main` if it is among them, and whether any are left.
fn reap(main: u32, usage: &mut Usage) -> io::Result<(Option<ExitStatus>, bool)> {
    let mut main_status = None;
    loop {
        match wait_any() {
            Ok(Some((pid, status, used))) => {
                let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
                usage.cpu += time(used.ru_utime) + time(used.ru_stime);
                usage.peak_memory = usage.peak_memory.max(used.ru_maxrss as u64 * 1024);
                main_status = main_status.or((pid == main).then_some(status));
            }
            Ok(None) => return Ok((main_status, true)),
            Err(error) if error.raw_os_error() == Some(libc::ECHILD) => return Ok((main_status, false)),
            Err(error) => return Err(error),
        }
    }
}

/// No safe wrapper of `wait4` gives the usage.
#[allow(unsafe_code)]
fn wait_any() -> io::Result<Option<(u32, ExitStatus, libc::rusage)>> {
    let mut status = 0;
    // SAFETY: `rusage` holds only integers, so zeros are valid, and both pointers are to locals that outlive the call.
    let (pid, used) = unsafe {
        let mut used: libc::rusage = std::mem::zeroed();
        (libc::wait4(-1, &mut status, libc::WNOHANG | libc::__WALL, &mut used), used)
    };
    match pid {
        0 => Ok(None),
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(Some((pid as u32, ExitStatus::from_raw(status), used))),
    }
}
