//! Runs a task's statements on a thread beside the supervisor, which stays free to hear a stop.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sousa_connect::sql::{Failure, Stop};
use sousa_model::sql::Session;
use sousa_model::{End, Launch, Outcome, Time, Values};

use super::log::Log;
use super::mask::Mask;
use super::outputs::HOLDS_SECRET;
use super::processes::{own_usage, own_usage_since};
use super::{Ending, Supervisor, ending, stopped, timed_out};

const CANCEL_EVERY: Duration = Duration::from_millis(200);
/// A database that is rolling back answers late, and a task is stopped only once it has.
const LONGEST_CANCEL: Duration = Duration::from_secs(600);

impl Supervisor {
    pub(super) fn run_session(&mut self, session: &Session, launch: &Launch, log: Log) -> io::Result<Ending> {
        let (began, before, stop) = (Instant::now(), own_usage(), Arc::new(Stop::default()));
        let (done, closing) = io::pipe()?;
        let (mut client, session, its_stop) = (std::mem::take(&mut self.sql), session.clone(), stop.clone());
        let (settings, secrets) = (self.settings.clone(), launch.secrets.clone());
        let thread = std::thread::Builder::new().spawn(move || {
            let (_closing, log) = (closing, RefCell::new(log));
            let accept = |outputs: &Values| {
                if outputs.values().any(|value| Mask::is_in(&secrets, value.as_bytes())) {
                    return Err(HOLDS_SECRET.into());
                }
                settings.check_outputs(outputs.iter().map(|(name, value)| name.len() + value.len()).sum())
            };
            let result = client.run(&session, &its_stop, &|text| log.borrow_mut().write(text.as_bytes()), &accept);
            (client, result, log.into_inner())
        })?;

        let mut cut_short: Option<(Ending, Instant)> = None;
        loop {
            let left = launch.timeout.map(|limit| limit.saturating_sub(began.elapsed()));
            if self.inbox.wait(Some(&done), if cut_short.is_some() { Some(CANCEL_EVERY) } else { left })? {
                break;
            }
            let overrun = launch.timeout.filter(|&limit| began.elapsed() >= limit).map(timed_out);
            cut_short = cut_short.or_else(|| Some((self.inbox.stop().map(|_| stopped()).or(overrun)?, Instant::now())));
            match &cut_short {
                // It is still connecting, and will send nothing.
                Some((ending, _)) if !stop.ask() => return Ok(ending.clone()),
                Some((_, since)) if since.elapsed() > LONGEST_CANCEL => {
                    let reason = "was lost, and may still be running, as the database did not answer its cancel";
                    return Ok(ending(Outcome::Refused, reason));
                }
                _ => {}
            }
        }
        let (client, result, log) = thread.join().map_err(|_| io::Error::other("the database's driver crashed"))?;
        self.sql = client;
        let (mut end, outputs) = match result {
            Ok(outputs) => (End::new(Time::now(), Outcome::Succeeded, None), outputs),
            Err(Failure::Failed(reason)) => ending(Outcome::Failed, reason),
            Err(Failure::Lost(reason)) => ending(Outcome::Lost, reason),
            Err(Failure::Stopped) => cut_short.map_or_else(stopped, |(ending, _)| ending),
        };
        log.close(&mut end);
        (end.at, end.usage) = (Time::now(), own_usage_since(before));
        Ok((end, outputs))
    }
}
