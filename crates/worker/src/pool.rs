//! Hands attempts to supervisors, and hears of their ends.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::process::Child;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sousa_model::{AttemptId, Report, Settings};

use crate::handles::Handles;
use crate::message::{Channel, Order};
use crate::{Assignment, Urgency, spawn, supervisor};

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
    account: Option<Arc<str>>,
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
    is_server: bool,
    /// Let go, and not yet seen to have exited.
    retired: Vec<Child>,
    /// Of attempts that no supervisor could be found for.
    reports: Vec<Report>,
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
            settings: Settings { database: None, mail_url: None, ..settings },
            is_server: false,
            retired: Vec::new(),
            reports: Vec::new(),
            epoll,
            events,
            supervisors: HashMap::new(),
            idle: Vec::new(),
            assigned: HashMap::new(),
            waiting: VecDeque::new(),
        })
    }

    pub fn of_server(settings: Settings) -> io::Result<Worker> {
        Ok(Worker { is_server: true, ..Worker::new(Settings { slots: settings.worker_slots, ..settings })? })
    }

    /// The ends that are recorded in `spool`, of attempts that none of this worker's supervisors has.
    pub fn recorded_ends(&self, spool: &std::path::Path) -> io::Result<Vec<Report>> {
        let records = std::fs::read_dir(spool)?
            .flatten()
            .filter_map(|entry| Some((AttemptId(entry.file_name().to_str()?.parse().ok()?), entry.path())));
        Ok(records
            .filter(|(attempt, _)| {
                !self.assigned.contains_key(attempt)
                    && self.waiting.iter().all(|duty| duty.assignment.attempt != *attempt)
            })
            .filter_map(|(attempt, record)| Some(Report { attempt, ..supervisor::recorded_end(&record)? }))
            .collect())
    }

    pub fn is_busy(&self) -> bool {
        !self.assigned.is_empty() || !self.waiting.is_empty()
    }

    /// How many processes [`Worker::rest`] would still have to see to.
    pub fn spare(&self) -> usize {
        self.idle.len().saturating_sub(1) + self.retired.len()
    }

    /// Lets all idle supervisors go but the one that was used last.
    pub fn rest(&mut self) {
        while self.idle.len() > 1 {
            self.retire(self.idle[0]);
        }
        self.retired.retain_mut(|process| matches!(process.try_wait(), Ok(None)));
    }

    fn retire(&mut self, id: u32) {
        let gone = self.remove(id);
        self.retired.extend(gone.map(|(process, _)| process));
    }

    fn remove(&mut self, id: u32) -> Option<(Child, Option<Duty>)> {
        let Supervisor { process, channel, duty, .. } = self.supervisors.remove(&id)?;
        let _ = epoll::delete(&self.epoll, &channel);
        self.idle.retain(|&idle| idle != id);
        Some((process, duty))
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
        let supervisor = self.spawn(None)?;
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
        let timeout = if self.reports.is_empty() { timeout } else { Some(Duration::ZERO) };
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
        reports.append(&mut self.reports);
        Ok(is_woken)
    }

    fn hear(&mut self, id: u32) -> io::Result<Option<Report>> {
        let Some(supervisor) = self.supervisors.get_mut(&id) else { return Ok(None) };
        if !supervisor.channel.fill() {
            return self.replace(id).map(|()| None);
        }
        let is_its_own =
            |report: &Report| supervisor.duty.as_ref().is_some_and(|duty| duty.assignment.attempt == report.attempt);
        let report = match supervisor.channel.next::<Report>() {
            Ok(report) if report.iter().all(is_its_own) => report,
            _ => {
                supervisor.channel.close();
                return Ok(None);
            }
        };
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
        let Some((mut process, duty)) = self.remove(id) else { return Ok(()) };
        let said = process
            .stderr
            .take()
            .filter(|pipe| rustix::fs::fcntl_setfl(pipe, rustix::fs::OFlags::NONBLOCK).is_ok())
            .map(|mut pipe| {
                let mut bytes = [0; 500];
                let count = io::Read::read(&mut pipe, &mut bytes).unwrap_or(0);
                String::from_utf8_lossy(&bytes[..count]).trim().replace('\n', " ")
            });
        self.retired.push(process);
        let Some(duty) = duty else { return Ok(()) };
        self.assigned.remove(&duty.assignment.attempt);
        if duty.handovers < MAX_HANDOVERS {
            return self.hand_over(Duty { handovers: duty.handovers + 1, ..duty });
        }
        match (&duty.assignment.account, said) {
            (Some(account), Some(said)) => {
                self.give_up(&duty, &format!("no process can be started as `{account}`: {said}"))
            }
            _ => Err(io::Error::other("one supervisor after another has died")),
        }
    }

    /// One tenant's trouble must not stop the worker.
    fn give_up(&mut self, duty: &Duty, cause: &str) -> io::Result<()> {
        self.reports.push(supervisor::last_word(&duty.assignment, cause)?);
        Ok(())
    }

    fn hand_over(&mut self, duty: Duty) -> io::Result<()> {
        let account = &duty.assignment.account;
        let handles = match account.as_ref().map(|_| Handles::open_all(&duty.assignment)).transpose() {
            Ok(handles) => handles.unwrap_or_default(),
            Err(error) => return self.give_up(&duty, &format!("SOUSA_HOME cannot be written: {error}")),
        };
        // After a death, the idle ones may have been killed along with it.
        let idle = self.idle.iter().rposition(|id| duty.handovers == 0 && self.supervisors[id].account == *account);
        let id = match idle.map(|at| self.idle.remove(at)).map_or_else(|| self.spawn(account.clone()), Ok) {
            Ok(id) => id,
            Err(_) if self.supervisors.len() > self.idle.len() => {
                // Stops go first, since they free what the others wait for.
                self.waiting.insert(if duty.stop.is_some() { 0 } else { self.waiting.len() }, duty);
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        let supervisor = self.supervisors.get_mut(&id).expect("an idle supervisor is known");
        self.assigned.insert(duty.assignment.attempt, id);
        let mut assignment = duty.assignment.clone();
        assignment.launch.take_if(|_| duty.stop.is_some());
        // If it has died, that is heard next.
        if supervisor.channel.send_with(&Order::Start(assignment), &handles).is_err() {
            supervisor.channel.close();
        }
        if let Some(urgency) = duty.stop {
            let _ = supervisor.channel.send(&Order::Stop(urgency));
        }
        supervisor.duty = Some(duty);
        Ok(())
    }

    fn spawn(&mut self, account: Option<Arc<str>>) -> io::Result<u32> {
        // Other tenants' idle supervisors make room.
        if self.idle.len() >= self.settings.slots {
            self.retire(self.idle[0]);
        }
        self.retired.retain_mut(|process| matches!(process.try_wait(), Ok(None)));
        let (process, mut channel) = spawn::spawn(account.as_deref(), self.is_server)?;
        let id = process.id();
        let _ =
            channel.send(&Order::Configure { settings: self.settings.clone().into(), open_files: OPEN_FILES.current });
        epoll::add(&self.epoll, &channel, EventData::new_u64(id.into()), EventFlags::IN)?;
        self.supervisors.insert(id, Supervisor { process, channel, account, duty: None });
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
