//! Hands attempts to supervisors, and hears of their ends.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sousa_model::{AttemptId, Report, SECRET_VARIABLES, Settings};

use crate::message::{Channel, Order};
use crate::{Assignment, SUPERVISE, Urgency};

/// How many supervisors in a row may die on one attempt before the worker gives up, leaving the attempt open.
const MAX_HANDOVERS: u32 = 5;

/// The limit that this process started with, before any worker raised it.
static OPEN_FILES: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

/// Names this machine's present boot.
pub fn boot_id() -> io::Result<String> {
    Ok(std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
}

struct Supervisor {
    process: Child,
    channel: Channel,
    duty: Option<Duty>,
}

struct Duty {
    assignment: Box<Assignment>,
    stop: Option<Urgency>,
    handovers: u32,
}

/// Dropping it leaves running attempts running. Idle supervisors see their socket close, and exit.
pub struct Worker {
    settings: Settings,
    epoll: OwnedFd,
    events: Vec<epoll::Event>,
    /// By process id.
    supervisors: HashMap<u32, Supervisor>,
    idle: Vec<u32>,
    assigned: HashMap<AttemptId, u32>,
    /// For which no supervisor could be started, at the account's limit on files or processes.
    waiting: VecDeque<Duty>,
}

impl Worker {
    pub fn new(settings: Settings) -> io::Result<Worker> {
        // A socket for each slot. Some programs break on a high limit, so tasks get the old one.
        let limit = *OPEN_FILES;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        let (epoll, events) = (epoll::create(epoll::CreateFlags::CLOEXEC)?, Vec::with_capacity(256));
        Ok(Worker {
            settings,
            epoll,
            events,
            supervisors: HashMap::new(),
            idle: Vec::new(),
            assigned: HashMap::new(),
            waiting: VecDeque::new(),
        })
    }

    /// Has [`Worker::wait`] also return when `source` is readable, so that its caller needs no second thread.
    pub fn wake_on(&self, source: impl AsFd) -> io::Result<()> {
        match epoll::add(&self.epoll, source, EventData::new_u64(0), EventFlags::IN) {
            Err(rustix::io::Errno::EXIST) => Ok(()),
            added => Ok(added?),
        }
    }

    /// Starts a supervisor ahead of need.
    pub fn warm_up(&mut self) -> io::Result<()> {
        let supervisor = self.spawn()?;
        self.idle.push(supervisor);
        Ok(())
    }

    pub fn start(&mut self, assignment: Assignment) -> io::Result<()> {
        if self.assigned.contains_key(&assignment.attempt) {
            return Ok(());
        }
        self.hand_over(Duty { assignment: assignment.into(), stop: None, handovers: 0 })
    }

    /// Stops an attempt, which another worker may have started. Its report comes once it is gone.
    pub fn stop(&mut self, assignment: Assignment, urgency: Urgency) -> io::Result<()> {
        self.waiting.retain(|duty| duty.assignment.attempt != assignment.attempt);
        let Some(supervisor) = self.assigned.get(&assignment.attempt).and_then(|id| self.supervisors.get_mut(id))
        else {
            return self.hand_over(Duty { assignment: assignment.into(), stop: Some(urgency), handovers: 0 });
        };
        supervisor.stop(urgency);
        Ok(())
    }

    /// Cuts the grace period short for all that are being stopped.
    pub fn hurry(&mut self) {
        let is_stopping =
            |supervisor: &&mut Supervisor| supervisor.duty.as_ref().is_some_and(|duty| duty.stop.is_some());
        self.supervisors.values_mut().filter(is_stopping).for_each(|supervisor| supervisor.stop(Urgency::AtOnce));
    }

    /// Sleeps until there are reports, the time is up, or a source of [`Worker::wake_on`] is readable; and tells
    /// whether it was the last.
    pub fn wait(&mut self, timeout: Option<Duration>, reports: &mut Vec<Report>) -> io::Result<bool> {
        // Older kernels take no more than an i32 of milliseconds.
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout.min(Duration::from_secs(3600))).ok());
        self.events.clear();
        match epoll::wait(&self.epoll, spare_capacity(&mut self.events), timeout.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut is_woken = false;
        for at in 0..self.events.len() {
            match self.events[at].data.u64() as u32 {
                0 => is_woken = true,
                id => reports.extend(self.hear(id)?),
            }
        }
        Ok(is_woken)
    }

    fn hear(&mut self, id: u32) -> io::Result<Option<Report>> {
        let Some(supervisor) = self.supervisors.get_mut(&id) else { return Ok(None) };
        if !supervisor.channel.fill() {
            return self.replace(id).map(|()| None);
        }
        let report: Option<Report> = supervisor.channel.next()?;
        if let Some(report) = &report {
            supervisor.duty = None;
            self.assigned.remove(&report.attempt);
            self.idle.push(id);
            self.waiting.pop_front().map(|duty| self.hand_over(Duty { handovers: 0, ..duty })).transpose()?;
        }
        Ok(report)
    }

    /// Gives a dead supervisor's attempt to another, which learns from the spool how far it had come.
    fn replace(&mut self, id: u32) -> io::Result<()> {
        let Some(Supervisor { mut process, channel, duty }) = self.supervisors.remove(&id) else { return Ok(()) };
        epoll::delete(&self.epoll, &channel)?;
        self.idle.retain(|&idle| idle != id);
        let status = process.wait()?;
        match duty {
            Some(duty) if duty.handovers < MAX_HANDOVERS => {
                self.hand_over(Duty { handovers: duty.handovers + 1, ..duty })
            }
            Some(_) => Err(io::Error::other(format!("one supervisor after another has died, the last with {status}"))),
            None => Ok(()),
        }
    }

    fn hand_over(&mut self, duty: Duty) -> io::Result<()> {
        // After a death, the idle ones may have been killed along with it.
        let id = match self.idle.pop_if(|_| duty.handovers == 0) {
            Some(id) => id,
            None => match self.spawn() {
                Ok(id) => id,
                Err(_) if self.supervisors.len() > self.idle.len() => {
                    // Stops go first, since they free what the others wait for.
                    self.waiting.insert(if duty.stop.is_some() { 0 } else { self.waiting.len() }, duty);
                    return Ok(());
                }
                Err(error) => return Err(error),
            },
        };
        let supervisor = self.supervisors.get_mut(&id).expect("an idle supervisor is known");
        self.assigned.insert(duty.assignment.attempt, id);
        let mut assignment = duty.assignment.clone();
        assignment.launch.take_if(|_| duty.stop.is_some());
        // If it has died, that is heard next.
        let _ = supervisor.channel.send(&Order::Start(assignment));
        if let Some(urgency) = duty.stop {
            let _ = supervisor.channel.send(&Order::Stop(urgency));
        }
        supervisor.duty = Some(duty);
        Ok(())
    }

    fn spawn(&mut self) -> io::Result<u32> {
        let (ours, theirs) = UnixStream::pair()?;
        // This very program, even if an upgrade has replaced its file since.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("sousa").arg(SUPERVISE).stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        // A task gets the secrets that it names, and no others.
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(SECRET_VARIABLES.as_bytes()))
        {
            command.env_remove(name);
        }
        let process = command.spawn()?;
        let (id, mut channel) = (process.id(), Channel::new(ours));
        let _ = channel.send(&Order::Configure { settings: self.settings.clone(), open_files: OPEN_FILES.current });
        epoll::add(&self.epoll, &channel, EventData::new_u64(id.into()), EventFlags::IN)?;
        self.supervisors.insert(id, Supervisor { process, channel, duty: None });
        Ok(id)
    }
}

impl Supervisor {
    fn stop(&mut self, urgency: Urgency) {
        if let Some(duty) = &mut self.duty {
            duty.stop = duty.stop.max(Some(urgency));
            let _ = self.channel.send(&Order::Stop(urgency));
        }
    }
}
