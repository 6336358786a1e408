//! The decisions that span runs: when schedules fire, whose turn it is, when a wait is over, and what is late.
//!
//! It drives the [`Scheduler`] and is as pure, but history is too large to hold. So it reads and writes a [`Ledger`]:
//! the open transaction on a server, and memory in a rehearsal.

pub mod downstream;
mod fires;
mod lanes;
pub(crate) mod needs;
mod watches;

use std::collections::BTreeMap;
use std::sync::Arc;

use sousa_model::{
    Change, Command, Cursor, JobState, NextIds, Past, ProjectId, Report, Run, RunId, RunState, Settings, Time,
    WorkflowId,
};
use sousa_workflow::Definition;

use crate::{Catalog, Effect, Event, Holds, Load, Scheduler, Step, Tree};
use fires::Clocks;
use lanes::Lanes;
use watches::Watches;

pub type LedgerError = Box<dyn std::error::Error + Send + Sync>;
pub type Planned<T> = Result<T, LedgerError>;

/// A workflow, by what outlasts its versions and its removal.
pub(crate) type Name = (ProjectId, String);

/// The runs that have begun, or still may.
pub trait History {
    /// Those with a logical time from `from` on and before `to`, earliest first.
    fn runs(&self, project: ProjectId, workflow: &str, from: Time, to: Time) -> Planned<Vec<Past>>;
    fn earliest(&self, project: ProjectId, workflow: &str) -> Planned<Option<Time>>;
    fn task_state(&self, run: RunId, task: &str) -> Planned<Option<JobState>>;
}

/// What is written is read back at once, and becomes durable all together.
pub trait Ledger: History {
    fn apply(&mut self, changes: &[Change]) -> Planned<()>;
    fn put_cursor(&mut self, workflow: WorkflowId, cursor: &Cursor) -> Planned<()>;
    fn tree(&mut self, root: RunId) -> Planned<Tree>;
}

pub struct Planner {
    scheduler: Scheduler,
    clocks: Clocks,
    lanes: Lanes,
    watches: Watches,
    /// New runs that are not written yet. Most start at once, and are then written only as running.
    fresh: BTreeMap<RunId, (Run, Arc<Definition>)>,
    events: Vec<Event>,
    /// The clock as it is. The scheduler's own never goes back.
    now: Time,
    out: Step,
}

impl Planner {
    /// It takes no order until it has a catalog.
    pub fn new(settings: &Settings, boot: &str, cursors: BTreeMap<WorkflowId, Cursor>) -> Planner {
        Planner {
            scheduler: Scheduler::new(Settings { slots: settings.worker_slots, ..settings.clone() }, boot),
            clocks: Clocks::new(cursors),
            lanes: Lanes::default(),
            watches: Watches::default(),
            fresh: BTreeMap::new(),
            events: Vec::new(),
            now: Time::default(),
            out: Step::default(),
        }
    }

    pub(crate) fn rehearsing(mut self) -> Planner {
        self.scheduler.is_rehearsal = true;
        self
    }

    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.scheduler.catalog
    }

    /// Starts a turn, whose writes are one transaction.
    pub fn begin(&mut self, now: Time, ids: NextIds) {
        (self.now, self.scheduler.ids) = (now, ids);
    }

    /// Ends a turn. Its changes are in the ledger, and its effects are for after the commit.
    pub fn end(&mut self) -> Step {
        std::mem::take(&mut self.out)
    }

    /// When the next turn is due, even with no event.
    pub fn next_due(&self) -> Option<Time> {
        self.scheduler.next_due().into_iter().chain(self.clocks.next_due()).min()
    }

    pub fn set_catalog(&mut self, catalog: Arc<Catalog>, ledger: &mut dyn Ledger) -> Planned<()> {
        self.scheduler.catalog = catalog;
        self.lanes.look_at_all();
        self.index_all();
        self.watches.look_at_all();
        self.wind_clocks(ledger)
    }

    pub fn report(&mut self, report: Report) {
        self.events.push(Event::Ended(report));
    }

    /// Takes charge of a stored run that has not ended.
    pub fn adopt(&mut self, run: &Run, ledger: &mut dyn Ledger) -> Planned<()> {
        self.lanes.add(run);
        if run.state != RunState::Queued {
            self.events.push(Event::Open(ledger.tree(run.id)?));
        }
        Ok(())
    }

    /// Gives a run of [`crate::Listed::run`] its id, and puts it in line.
    pub fn submit(&mut self, run: Run, definition: Arc<Definition>) -> RunId {
        self.put_in_line(run, definition, false)
    }

    /// One that `must_run` is neither skipped nor replaces others.
    fn put_in_line(&mut self, run: Run, definition: Arc<Definition>, must_run: bool) -> RunId {
        let id = self.scheduler.ids.run;
        self.scheduler.ids.run.0 += 1;
        let mut run = Run { id, root: id, ..run };
        if must_run {
            self.lanes.add(&run)
        } else {
            self.meet_overlap(&mut run)
        }
        self.fresh.insert(id, (run, definition));
        id
    }

    /// Stores the changes of a remedy or a restart. A live run takes them at once, and any other waits for its turn.
    pub fn amend(&mut self, mut tree: Tree, mut changes: Vec<Change>, ledger: &mut dyn Ledger) -> Planned<()> {
        let run = &mut tree.runs.get_mut(&tree.root).expect("a tree holds its root").run;
        let is_live = self.scheduler.live(run.id).is_some();
        if !is_live && !run.state.is_ended() {
            run.state = RunState::Queued;
            self.lanes.add(run);
        }
        // The states that it has passed through on the way were never its own.
        changes.retain(|change| !matches!(change, Change::Run(other) if other.id == run.id));
        changes.push(Change::Run(run.clone().into()));
        self.events.extend(is_live.then_some(Event::Open(tree)));
        self.record(changes, ledger)
    }

    /// Stops, pauses or continues a run that has not ended.
    pub fn command(&mut self, run: Run, command: Command, ledger: &mut dyn Ledger) -> Planned<()> {
        let state = match (run.state, &command) {
            (RunState::Queued, Command::Stop) => RunState::Stopped,
            (RunState::Queued, Command::Pause) => RunState::Paused,
            _ => {
                self.events.push(Event::Command(run.id, command));
                return Ok(());
            }
        };
        self.record(vec![Change::Run(Run { state, ended: Some(self.now), ..run }.into())], ledger)
    }

    /// Works off all that follows from what it was told, and from the time.
    pub fn settle(&mut self, ledger: &mut dyn Ledger) -> Planned<()> {
        // What has happened comes before what is due. After an outage, a run that ended long ago would otherwise have
        // a fire skipped, a wait time out or a deadline missed.
        while !self.events.is_empty() {
            self.scheduler.take_in(self.events.drain(..), self.now, self.scheduler.ids);
            let step = std::mem::take(&mut self.scheduler.out);
            self.follow(step, ledger)?;
        }
        self.fire(ledger)?;
        loop {
            let step = self.scheduler.step(self.events.drain(..), self.now, self.scheduler.ids);
            self.follow(step, ledger)?;
            // A run that has waited goes on before another takes its turn.
            if self.events.is_empty() {
                self.admit(ledger)?;
            }
            if self.events.is_empty() && !self.watches.has_news() && !self.lanes.has_news() {
                return self.check_deadlines(ledger);
            }
        }
    }

    fn follow(&mut self, Step { changes, effects }: Step, ledger: &mut dyn Ledger) -> Planned<()> {
        for effect in effects {
            match effect {
                Effect::Watch(attempt) => self.watch(attempt),
                other => self.out.effects.push(other),
            }
        }
        self.record(changes, ledger)?;
        self.judge_waits(ledger)
    }

    /// Writes changes, and notes what they bear on.
    pub fn record(&mut self, changes: Vec<Change>, ledger: &mut dyn Ledger) -> Planned<()> {
        ledger.apply(&changes)?;
        for change in &changes {
            match change {
                Change::Run(run) if run.state.is_ended() => {
                    self.lanes.remove(run);
                    self.watches.look_at(run);
                }
                Change::Attempt(attempt) if attempt.end.is_some() => self.watches.remove(attempt.id),
                Change::Job(job) if job.state.is_ended() => self.job_ended(job),
                _ => {}
            }
        }
        self.out.changes.extend(changes);
        Ok(())
    }

    /// What a run that has not ended waits for.
    pub fn holds(&self, run: &Run, history: &dyn History) -> Planned<Holds> {
        let mut holds = Holds { run: self.why_in_line(run), ..Holds::default() };
        let Some(live) = self.scheduler.runs.get(&run.id) else { return Ok(holds) };
        for job in live.jobs() {
            let (cell, name) = (live.cell(job), &live.task(job.task).name);
            let hold = match (cell.job.state, &cell.attempt) {
                (_, Some(attempt)) if live.is_wait(job) => self.why_waiting(attempt.id, history)?,
                (JobState::Queued, _) if !holds.tasks.contains_key(name) => self.scheduler.why_queued(job),
                _ => continue,
            };
            holds.tasks.insert(name.clone(), hold);
        }
        Ok(holds)
    }

    pub fn load(&self) -> Load {
        let (queued_runs, running_runs) = self.lanes.counts();
        Load { queued_runs, running_runs, waits: self.watches.count(), ..self.scheduler.load() }
    }
}

pub(crate) fn name_of(run: &Run) -> Option<Name> {
    Some((run.project?, run.workflow.clone()))
}
