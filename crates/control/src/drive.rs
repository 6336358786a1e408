//! Decide, commit, act: one thread that sleeps until a supervisor reports, a timer is due or someone calls.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use sousa_model::{Command, RunId, SECRET_VARIABLES, Settings, Time, Values};
use sousa_params::Secrets;
use sousa_scheduler::{Event, Scheduler, Step};
use sousa_store::Store;
use sousa_worker::Worker;

use crate::{Owned, Ownership, Result, documents, effects, load_tree};

/// Hears what has been committed.
pub trait Observer {
    fn hear(&mut self, event: sousa_api::Event);
}

pub struct Driver {
    worker: Worker,
    settings: Settings,
    secrets: Values,
    interrupts: Option<Interrupts>,
}

/// A run that has ended. While it is owned, no one can start it again.
pub struct Ended {
    pub ownership: Ownership,
    /// Whether a stop was asked for while this process drove it.
    pub was_stopped: bool,
}

impl Driver {
    pub fn new(settings: &Settings) -> Result<Driver> {
        let text = |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
        let secrets =
            std::env::vars_os().filter_map(text).filter(|(name, _)| name.starts_with(SECRET_VARIABLES)).collect();
        Ok(Driver { worker: Worker::new(settings.clone())?, settings: settings.clone(), secrets, interrupts: None })
    }

    /// Starts a supervisor now, so that it is ready by the time that the first attempt is stored.
    pub fn warm_up(mut self) -> Result<Driver> {
        self.worker.warm_up()?;
        Ok(self)
    }

    /// Drives a run until it has ended. SIGINT or SIGTERM stops it, and a second cuts the grace period short.
    /// After an error its running tasks go on, as after a crash, for a later owner to find.
    pub fn drive(&mut self, store: &Store, owned: Owned, observer: &mut dyn Observer) -> Result<Ended> {
        let (root, slots, definitions) =
            (owned.tree.root, owned.run().slots_under(&self.settings), owned.definitions.clone());
        let Owned { ownership, tree, .. } = owned;
        let settings = Settings { slots, ..self.settings.clone() };
        self.secrets.extend(crate::datasources::urls(store, |_| true)?);
        let boot = sousa_worker::boot_id()?;
        let mut scheduler = Scheduler::new(settings, &boot);
        let mut interrupts = self.interrupts.take().map_or_else(Interrupts::catch, Ok)?;
        self.worker.wake_on(&interrupts.socket)?;
        self.worker.wake_on(&ownership.bell)?;

        let (mut events, mut reports, mut is_woken) = (vec![Event::Open(tree)], Vec::new(), true);
        let mut was_stopped = false;
        loop {
            let transaction = store.begin()?;
            if is_woken {
                let _ = (&ownership.bell).read(&mut [0; 256]);
                let commands = transaction.take_commands(root)?;
                if commands.iter().any(|command| matches!(command, Command::Remedy(..))) {
                    // As after a takeover, all that is derived is derived anew. Running attempts are not disturbed.
                    let mut tree = load_tree(store, root, &definitions)?;
                    for command in &commands {
                        let Command::Remedy(job, remedy) = command else { continue };
                        // Its sender has checked it, and sees for itself if the job has moved on since.
                        transaction.apply(
                            &sousa_scheduler::remedy(&mut tree, job, *remedy, Time::now()).unwrap_or_default(),
                        )?;
                    }
                    events = vec![Event::Open(tree)];
                }
                for command in commands.into_iter().chain(interrupts.heard().then_some(Command::Stop)) {
                    was_stopped |= command == Command::Stop;
                    events.push(Event::Command(root, command));
                }
            }
            events.extend(reports.drain(..).map(Event::Ended));
            let step = scheduler.step(events.drain(..), Time::now(), transaction.next_ids()?);
            transaction.apply(&step.changes)?;
            if scheduler.is_idle() {
                // They came too late, and must not be kept for a resume.
                was_stopped |= transaction.take_commands(root)?.contains(&Command::Stop);
            }
            transaction.commit()?;

            self.carry_out(step, &scheduler, store, root, observer)?;
            if scheduler.is_idle() {
                self.interrupts = Some(interrupts);
                return Ok(Ended { ownership, was_stopped });
            }
            if is_woken && interrupts.count > 1 {
                self.worker.hurry();
            }
            loop {
                let timeout = scheduler.next_due().map(|due| due.since(Time::now()));
                is_woken = self.worker.wait(timeout, &mut reports)?;
                if is_woken || !reports.is_empty() || scheduler.next_due().is_some_and(|due| due <= Time::now()) {
                    break;
                }
            }
        }
    }

    fn carry_out(
        &mut self,
        step: Step,
        scheduler: &Scheduler,
        store: &Store,
        root: RunId,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        // Starts go first, since the next task waits for them and nothing waits for the rest.
        effects::start_and_stop(&step.effects, scheduler, &mut self.worker, store.home(), |_| {
            Ok((Secrets::Given(&self.secrets), None))
        })?;
        documents::events(&step, |_| true, |_| None).for_each(|event| observer.hear(event));
        effects::forget(&step.effects, &store.home().spool(root));
        Ok(())
    }
}

/// Counts SIGINT and SIGTERM. Once it is dropped, they end the process as usual.
struct Interrupts {
    socket: UnixStream,
    count: usize,
}

/// One for the process, since a handler stays registered: an earlier run's would otherwise end it amid a later run.
static IS_UNCAUGHT: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

impl Interrupts {
    fn catch() -> std::io::Result<Interrupts> {
        let (socket, ring) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, IS_UNCAUGHT.clone())?;
            signal_hook::low_level::pipe::register(signal, ring.try_clone()?)?;
        }
        IS_UNCAUGHT.store(false, Ordering::Relaxed);
        Ok(Interrupts { socket, count: 0 })
    }

    /// Whether any has come since the last call.
    fn heard(&mut self) -> bool {
        let new = self.socket.read(&mut [0; 16]).unwrap_or(0);
        self.count += new;
        new > 0
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        IS_UNCAUGHT.store(true, Ordering::Relaxed);
    }
}
