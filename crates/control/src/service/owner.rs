//! Decide, commit, act. After any failure all that is in memory is dropped, and derived again as after a crash.

use std::collections::{BTreeMap, HashMap};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use sousa_model::{Change, ProjectId, Report, Run, RunId, RunState, Time};
use sousa_params::Secrets;
use sousa_scheduler::{Effect, Planner, Step};
use sousa_store::{Home, Store};
use sousa_worker::Worker;

use super::{News, Order, Reply, Service, Turn};
use crate::catalog::Keyring;
use crate::{Error, Result, conflict, effects};

/// A timer runs on the monotonic clock, so the wall clock is looked at again this often in case it was set.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
/// After this long with nothing to do, idle supervisors are let go.
const REST_AFTER: Duration = Duration::from_secs(2);
const MOST_ORDERS: usize = 256;

struct Owner<'a> {
    service: &'a Service,
    store: Store,
    planner: Planner,
    keyrings: BTreeMap<ProjectId, Keyring>,
}

enum Next {
    Quit,
    Reopen,
}

pub(super) fn run(service: &Service, home: Home, orders: &Receiver<Order>, ready: &Sender<Result<()>>) {
    let start = || {
        let mut worker = Worker::of_server(service.settings.clone())?;
        worker.wake_on(&service.bell)?;
        let owner = Owner::open(service, &home, &mut worker, &mut Vec::new())?;
        Ok((worker, owner))
    };
    let (mut worker, mut owner) = match start() {
        Ok((worker, owner)) => (worker, Ok(owner)),
        Err(error) => return drop(ready.send(Err(error))),
    };
    // Kept until they are committed, as on a full disk their records may not hold them.
    let mut reports = Vec::new();
    let _ = ready.send(Ok(()));
    loop {
        match owner.and_then(|mut owner| owner.serve(&mut worker, orders, &mut reports)) {
            Ok(Next::Quit) => return,
            Ok(Next::Reopen) => {}
            Err(error) => {
                if service.trouble.send_replace(Some(error.to_string())) != Some(error.to_string()) {
                    tracing::error!(%error, "cannot schedule; running jobs go on, and it is tried again");
                }
                // Whoever asks meanwhile is told at once.
                let until = Instant::now() + Duration::from_millis(500);
                loop {
                    match orders.recv_timeout(until.saturating_duration_since(Instant::now())) {
                        Ok(Order::Quit) | Err(RecvTimeoutError::Disconnected) => return,
                        Ok(_) => {}
                        Err(RecvTimeoutError::Timeout) => break,
                    }
                }
            }
        }
        owner = Owner::open(service, &home, &mut worker, &mut reports);
    }
}

impl<'a> Owner<'a> {
    fn open(service: &'a Service, home: &Home, worker: &mut Worker, reports: &mut Vec<Report>) -> Result<Owner<'a>> {
        let store = Store::open(home.clone(), service.settings.database.as_deref())?;
        // PostgreSQL takes a moment to notice that a killed server's connection is gone.
        let deadline = Instant::now() + Duration::from_secs(3);
        while !store.lead()? {
            if Instant::now() > deadline {
                return Err(conflict("another server is using this database; stop that one first"));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Home::create(&store.home().server_spool())?;
        // If the database was replaced, these would pass for the records of attempts to come.
        let unused = store.next_ids()?.attempt.0;
        for record in std::fs::read_dir(store.home().server_spool())?.flatten() {
            if record.file_name().to_string_lossy().parse().is_ok_and(|id: i64| id >= unused) {
                std::fs::remove_file(record.path())?;
            }
        }
        reports.extend(worker.recorded_ends(&store.home().server_spool())?);
        let planner = Planner::new(&service.settings, &sousa_worker::boot_id()?, store.cursors()?);
        let mut owner = Owner { service, store, planner, keyrings: BTreeMap::new() };
        owner.turn(worker, reports, |turn| turn.take_over().map(|()| Vec::new()))?;
        if service.trouble.send_replace(None).is_some() {
            tracing::info!("scheduling again");
        }
        Ok(owner)
    }

    fn serve(&mut self, worker: &mut Worker, orders: &Receiver<Order>, reports: &mut Vec<Report>) -> Result<Next> {
        let (mut last_work, mut is_woken) = (Instant::now(), true);
        loop {
            if (is_woken || reports.is_empty()) && !self.store.is_connected() {
                return Ok(Next::Reopen);
            }
            let (mut works, mut apart) = (Vec::new(), None);
            if is_woken {
                let _ = rustix::io::read(&self.service.bell, &mut [0; 8]);
            }
            while is_woken && works.len() < MOST_ORDERS && apart.is_none() {
                match orders.try_recv() {
                    Ok(Order::Work(work)) => works.push(work),
                    Ok(other) => apart = Some(other),
                    Err(_) => is_woken = false,
                }
            }
            if !works.is_empty() || !reports.is_empty() || self.planner.next_due().is_some_and(|due| due <= Time::now())
            {
                if !reports.is_empty() {
                    last_work = Instant::now();
                }
                self.turn(worker, reports, |turn| {
                    turn.settle()?;
                    works.into_iter().map(|work| work(turn).and_then(|reply| turn.settle().map(|()| reply))).collect()
                })?;
            }
            match apart {
                Some(Order::Restore { backup, replace, reply }) => {
                    let restored = if worker.is_busy() {
                        Err(conflict("jobs are running; stop them, or wait for their ends"))
                    } else {
                        crate::restore(&self.store, backup, replace)
                    };
                    let is_refused = matches!(restored, Err(Error::Refused(_)));
                    let _ = reply.send(restored);
                    if !is_refused {
                        self.service.definitions.clear();
                        return Ok(Next::Reopen);
                    }
                }
                Some(_) => return Ok(Next::Quit),
                None => {}
            }
            if worker.spare() > 0 && last_work.elapsed() >= REST_AFTER {
                worker.rest();
            }
            let due = self.planner.next_due().map(|due| due.since(Time::now()).min(LONGEST_SLEEP));
            let timeouts = [due, (worker.spare() > 0).then_some(REST_AFTER), is_woken.then_some(Duration::ZERO)];
            is_woken |= worker.wait(timeouts.into_iter().flatten().min(), reports)?;
        }
    }

    fn turn(
        &mut self,
        worker: &mut Worker,
        reports: &mut Vec<Report>,
        work: impl FnOnce(&mut Turn) -> Result<Vec<Reply>>,
    ) -> Result<()> {
        let service = self.service;
        let mut turn = Turn::begin(service, &self.store, &mut self.planner, &mut self.keyrings)?;
        turn.reports = reports.clone();
        let replies = work(&mut turn)?;
        let step = turn.commit()?;
        reports.clear();
        service.catalog.send_replace(self.planner.catalog().clone());
        let credentials = |run: &Run| {
            let keyring = run
                .project
                .and_then(|project| self.keyrings.get(&project))
                .ok_or("was refused, as its project is gone")?;
            Ok((Secrets::Stored(&keyring.secrets), keyring.account.clone()?))
        };
        let started =
            effects::start_and_stop(&step.effects, self.planner.scheduler(), worker, self.store.home(), credentials);
        replies.into_iter().for_each(|reply| reply());
        self.announce(step);
        started
    }

    fn announce(&self, step: Step) {
        let (service, catalog) = (self.service, self.planner.catalog());
        let mut tally = service.tally.lock().unwrap_or_else(PoisonError::into_inner);
        for change in &step.changes {
            match change {
                Change::Run(run) if run.id == run.root && run.state.is_ended() => {
                    let _ = service.ends.send(run.id);
                    *tally.entry(("runs", run.state.into())).or_default() += 1;
                    let project =
                        run.project.and_then(|id| catalog.projects.get(&id)).map(|project| &*project.site.project);
                    let (state, reason) = (<&str>::from(run.state), run.reason.as_deref());
                    if run.state == RunState::Failed {
                        tracing::warn!(
                            run = run.id.0,
                            project,
                            workflow = run.workflow,
                            state,
                            reason,
                            "a run has ended"
                        );
                    } else {
                        tracing::info!(
                            run = run.id.0,
                            project,
                            workflow = run.workflow,
                            state,
                            reason,
                            "a run has ended"
                        );
                    }
                }
                Change::Attempt(attempt) => {
                    attempt.end.iter().for_each(|end| *tally.entry(("attempts", end.outcome.into())).or_default() += 1)
                }
                _ => {}
            }
        }
        for effect in &step.effects {
            match effect {
                Effect::Late { .. } => *tally.entry(("lapses", "deadline")).or_default() += 1,
                Effect::Missed { workflow, from, to } => {
                    *tally.entry(("lapses", "fire")).or_default() += 1;
                    let workflow = self.planner.clocked(*workflow).map(|listed| listed.name());
                    tracing::warn!(workflow, from = %from.timestamp(), to = %to.timestamp(), "missed fires are left out");
                }
                _ => {}
            }
        }
        drop(tally);
        effects::forget(&step.effects, &self.store.home().server_spool());
        if service.news.receiver_count() > 0 && !step.changes.is_empty() {
            let _ = service.news.send(Arc::new(News { places: self.places(&step), step }));
        }
    }

    fn places(&self, step: &Step) -> HashMap<RunId, (ProjectId, RunId)> {
        // A run that is no longer live has its own change among these.
        let runs = step.changes.iter().filter_map(|change| match change {
            Change::Run(run) => Some(&**run),
            Change::Job(job) => self.planner.scheduler().live(job.key.run),
            Change::Attempt(attempt) => self.planner.scheduler().live(attempt.job.run),
            Change::DropJob(_) => None,
        });
        runs.filter_map(|run| Some((run.id, (run.project?, run.root)))).collect()
    }
}
