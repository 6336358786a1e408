//! All that can wake a supervisor: its worker's orders, signals, and the ends of its children.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGQUIT, SIGTERM};
use sousa_model::{Report, Settings};

use crate::handles::Handles;
use crate::message::{Channel, Order};
use crate::{Assignment, Urgency};

pub struct Inbox {
    channel: Channel,
    is_connected: bool,
    /// A byte arrives for each signal.
    signals: UnixStream,
    terminated: Arc<AtomicBool>,
    quit: Arc<AtomicBool>,
    settings: Option<Settings>,
    assignment: Option<Box<Assignment>>,
    ordered_stop: Option<Urgency>,
}

impl Inbox {
    pub fn open() -> io::Result<(Inbox, Settings)> {
        let (signals, ring) = UnixStream::pair()?;
        let (terminated, quit) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
        for (signal, flag) in
            [(SIGTERM, Some(&terminated)), (SIGINT, Some(&terminated)), (SIGQUIT, Some(&quit)), (SIGCHLD, None)]
        {
            flag.map(|flag| signal_hook::flag::register(signal, flag.clone())).transpose()?;
            signal_hook::low_level::pipe::register(signal, ring.try_clone()?)?;
        }
        let channel = Channel::new(io::stdin().as_fd().try_clone_to_owned()?.into());
        let mut inbox = Inbox {
            channel,
            is_connected: true,
            signals,
            terminated,
            quit,
            settings: None,
            assignment: None,
            ordered_stop: None,
        };
        while inbox.settings.is_none() && inbox.is_connected {
            inbox.wait(None, None)?;
        }
        let settings = inbox.settings.take().unwrap_or_default();
        Ok((inbox, settings))
    }

    /// Nothing, once the worker has gone or a signal has asked this process to end.
    pub fn next_assignment(&mut self) -> io::Result<Option<Assignment>> {
        while self.is_connected && self.signalled().is_none() {
            match self.assignment.take() {
                Some(assignment) => return Ok(Some(*assignment)),
                None => self.wait(None, None)?,
            };
        }
        Ok(None)
    }

    /// Those that came with the present assignment.
    pub fn take_handles(&mut self) -> Handles {
        Handles::received(std::mem::take(&mut self.channel.handles))
    }

    /// Whether the present attempt is to be stopped.
    pub fn stop(&self) -> Option<Urgency> {
        self.ordered_stop.max(self.signalled())
    }

    /// Whether the worker has gone, as of now.
    pub fn is_abandoned(&mut self) -> io::Result<bool> {
        let mut sources = [PollFd::new(&self.channel, PollFlags::empty())];
        rustix::io::retry_on_intr(|| poll(&mut sources, Some(&Timespec::default())))?;
        self.is_connected &= sources[0].revents().is_empty();
        Ok(!self.is_connected)
    }

    /// Tells whether the worker was there to take it.
    pub fn report(&mut self, report: &Report) -> io::Result<bool> {
        match self.channel.send(report) {
            Err(error) if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => {
                Ok(false)
            }
            sent => sent.map(|()| true),
        }
    }

    /// Sleeps until anything happens, and tells whether `source` is ready.
    pub fn wait(&mut self, source: Option<&io::PipeReader>, timeout: Option<Duration>) -> io::Result<bool> {
        let watched =
            [Some(self.signals.as_fd()), self.is_connected.then(|| self.channel.as_fd()), source.map(AsFd::as_fd)];
        let mut sources = watched.map(|fd| match fd {
            Some(fd) => PollFd::from_borrowed_fd(fd, PollFlags::IN),
            None => PollFd::new(&self.signals, PollFlags::empty()),
        });
        match poll(&mut sources, timeout.and_then(|timeout| Timespec::try_from(timeout).ok()).as_ref()) {
            Ok(_) => {}
            // The signal has left its byte, or else it was none of ours.
            Err(rustix::io::Errno::INTR) => return self.wait(source, Some(Duration::ZERO)),
            Err(error) => return Err(error.into()),
        }
        let [signalled, ordered, is_ready] = sources.map(|source| !source.revents().is_empty());
        if signalled {
            let _ = self.signals.read(&mut [0; 64])?;
        }
        if ordered {
            self.is_connected = self.channel.fill();
        }
        while let Some(order) = self.channel.next()? {
            match order {
                Order::Configure { settings, open_files } => {
                    setrlimit(Resource::Nofile, Rlimit { current: open_files, ..getrlimit(Resource::Nofile) })?;
                    self.settings = Some(*settings);
                }
                // A stop that came too late for the last attempt is not meant for this one.
                Order::Start(assignment) => (self.assignment, self.ordered_stop) = (Some(assignment), None),
                Order::Stop(urgency) => self.ordered_stop = self.ordered_stop.max(Some(urgency)),
            }
        }
        Ok(is_ready)
    }

    fn signalled(&self) -> Option<Urgency> {
        let is_set = |flag: &AtomicBool| flag.load(Ordering::Relaxed);
        is_set(&self.quit).then_some(Urgency::AtOnce).or(is_set(&self.terminated).then_some(Urgency::Gently))
    }
}
