//! A supervisor: it sees one attempt at a time to its end, and records that before it reports it.

mod http;
mod inbox;
mod log;
mod mask;
mod outputs;
mod processes;
mod script;
mod spool;
mod sql;
mod stage;
mod tree;

use std::io;
use std::time::Duration;

use sousa_model::{End, Found, Outcome, Recovery, Report, Settings, Time, Values, Work, units};

use crate::handles::Handles;
use crate::{Assignment, Urgency};
use inbox::Inbox;
use log::Log;
use mask::Mask;
use processes::Identity;
pub use spool::is_supervised;
use spool::{Record, Start};

/// The whole life of a supervisor, whose standard input is its socket to the worker.
pub fn supervise(account: Option<&str>) -> io::Result<()> {
    // Out of reach of the terminal's Ctrl-C and hang-up; and as a subreaper it stays the ancestor of every process
    // that an attempt starts, however that detaches itself.
    let session = rustix::process::setsid();
    let environment = account.map(crate::account::become_).transpose()?;
    // Where sudo has started this program in its own place, that was done before.
    session.or_else(|error| rustix::process::getsid(None).ok().filter(|_| account.is_some()).ok_or(error))?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    rustix::thread::set_name(c"sousa-supervise")?;
    let (inbox, settings) = Inbox::open()?;
    let (identity, boot) = (Identity::of(std::process::id())?, crate::boot_id()?);
    let mut supervisor = Supervisor {
        inbox,
        settings,
        identity,
        boot,
        environment,
        handles: Handles::default(),
        spare: stage::Spare::default(),
        http: None,
        sql: Default::default(),
        buffer: Vec::new(),
    };
    while let Some(assignment) = supervisor.inbox.next_assignment()? {
        supervisor.handles = supervisor.inbox.take_handles();
        supervisor.see_to(assignment)?;
        supervisor.handles = Handles::default();
    }
    Ok(())
}

struct Supervisor {
    inbox: Inbox,
    settings: Settings,
    identity: Identity,
    boot: String,
    /// For a tenant, all that its scripts start with.
    environment: Option<Vec<(String, String)>>,
    /// Of the present attempt.
    handles: Handles,
    spare: stage::Spare,
    http: Option<http::Requester>,
    sql: sousa_connect::sql::Client,
    /// For reading what tasks print.
    buffer: Vec<u8>,
}

/// How an attempt ended, and its outputs.
type Ending = (End, Values);

fn ending(outcome: Outcome, reason: impl Into<String>) -> Ending {
    (End::new(Time::now(), outcome, Some(reason.into())), Values::new())
}

fn stopped() -> Ending {
    ending(Outcome::Stopped, "was stopped")
}

fn timed_out(limit: Duration) -> Ending {
    ending(Outcome::TimedOut, format!("timed out after {}", units::duration(limit)))
}

fn not_started(error: &io::Error) -> Ending {
    ending(Outcome::Failed, format!("could not be started, as SOUSA_HOME cannot be written: {error}"))
}

/// Only once no supervisor has the record any more.
pub(crate) fn recorded_end(record: &std::path::Path) -> Option<Report> {
    if is_supervised(record) {
        return None;
    }
    Record::open(record, std::fs::File::open(record).ok().map(Some)?).and_then(|record| record.read()).ok()?.2
}

/// How an attempt stands that no supervisor can be given. It is an error if an earlier one still has it.
pub(crate) fn last_word(assignment: &Assignment, cause: &str) -> io::Result<Report> {
    if is_supervised(&assignment.record) {
        return Err(io::Error::other(cause));
    }
    let found = assignment.record.exists().then(|| Record::open(&assignment.record, None)?.read()).transpose()?;
    let (end, outputs) = match found {
        Some((_, _, Some(report))) => return Ok(Report { attempt: assignment.attempt, ..report }),
        Some((Found::Started, ..)) => {
            ending(Outcome::Refused, format!("was lost, and may still be running, as {cause}"))
        }
        _ => ending(Outcome::Failed, format!("could not be started, as {cause}")),
    };
    Ok(Report { attempt: assignment.attempt, started: None, end, outputs })
}

impl Supervisor {
    fn see_to(&mut self, assignment: Assignment) -> io::Result<()> {
        let report = |started, (end, outputs): Ending| Report { attempt: assignment.attempt, started, end, outputs };
        let mut record = match Record::open(&assignment.record, self.handles.record.take()) {
            Ok(record) => record,
            // With no record, no supervisor can have started it.
            Err(error) if !assignment.record.exists() => {
                return self.inbox.report(&report(None, not_started(&error))).map(drop);
            }
            Err(error) => return Err(error),
        };
        // Once the worker is gone, its successor may already have had this attempt run, and its record dropped.
        if !self.claim(&record)? || self.inbox.is_abandoned()? {
            return Ok(());
        }
        let (found, start, end) = record.read()?;
        let same_boot = *assignment.boot == *self.boot;
        let report = match (Recovery::decide(found, same_boot), end) {
            (Recovery::Repeat, Some(end)) => {
                return self.inbox.report(&Report { attempt: assignment.attempt, ..end }).map(drop);
            }
            (Recovery::Run, _) => report(Some(Time::now()), self.run(&assignment, &mut record)?),
            _ => {
                if let Some(start) = start.filter(|_| same_boot) {
                    processes::end_orphans(&start, &mut self.inbox, self.settings.stop_grace)?;
                }
                let cause = if same_boot { "its supervisor was killed" } else { "the machine was restarted" };
                report(None, ending(Outcome::Lost, format!("was lost: {cause} before it was seen to end")))
            }
        };

        let written = record.end(&report);
        // With no one to store the report, the record is all that there is of it.
        if !self.inbox.report(&report)? {
            written.and_then(|()| record.sync(&assignment.record))?;
        }
        script::remove_files(&assignment);
        assignment.stage().into_iter().for_each(|stage| self.spare.clear(stage));
        Ok(())
    }

    /// Waits until no other supervisor has the attempt, passing stop orders on to the one that does.
    /// Tells whether the record is now ours, which it is not if our worker went away first.
    fn claim(&mut self, record: &Record) -> io::Result<bool> {
        let Some(freed) = record.lock()? else { return Ok(true) };
        let mut passed_on = None;
        loop {
            let unsent = self.inbox.stop().filter(|&urgency| Some(urgency) > passed_on);
            if let Some((urgency, start)) = unsent.zip(record.read()?.1) {
                start.supervisor.ask_to_stop(urgency);
                passed_on = Some(urgency);
            }
            // The holder may be about to write who it is.
            let again = (self.inbox.stop() > passed_on).then_some(Duration::from_millis(5));
            if self.inbox.wait(Some(&freed), again)? {
                return Ok(true);
            }
            if self.inbox.is_abandoned()? {
                return Ok(false);
            }
        }
    }

    fn run(&mut self, assignment: &Assignment, record: &mut Record) -> io::Result<Ending> {
        let launch = match &assignment.launch {
            Some(Ok(launch)) if self.inbox.stop() < Some(Urgency::Gently) => launch,
            Some(Err(reason)) => return Ok(ending(Outcome::Refused, reason)),
            _ => return Ok(stopped()),
        };
        let (pipe, log) = (io::pipe()?, Log::new(&assignment.log, self.handles.log.take(), &launch.secrets));
        let start = Start::new(assignment.attempt, self.identity, &pipe.0)?;
        if let Err(error) = record.start(&start) {
            return Ok(not_started(&error));
        }
        let (mut end, mut outputs) = match &launch.work {
            Work::Script(script) => self.run_script(script, launch, assignment, (record, start), pipe, log),
            Work::Http(request) => self.run_request(request, launch.timeout, log),
            Work::Sql(session) => self.run_session(session, launch, log),
        }?;
        end.reason = end.reason.map(|reason| Mask::text(&launch.secrets, &reason));
        // A script that sets such an output has failed already. A reply that echoes a secret is just not kept.
        outputs.retain(|_, value| !Mask::is_in(&launch.secrets, value.as_bytes()));
        Ok((end, outputs))
    }
}
