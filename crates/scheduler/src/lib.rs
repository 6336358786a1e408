//! Every decision about a run: what is ready, started, retried, stopped and finished.
//!
//! The scheduler does no I/O and reads no clock. [`Scheduler::step`] takes events and the time, and gives changes and
//! effects. The caller commits the changes and only then carries out the effects. Each effect is safe to repeat, and
//! opening the committed records again derives every one that may be outstanding, so a crash anywhere loses nothing.

mod attempts;
mod calls;
mod catalog;
mod decide;
mod explain;
mod fan;
mod live;
mod open;
mod outputs;
mod planner;
mod queue;
pub mod rehearsal;
mod remedy;
mod restart;
mod stage;
mod steer;
mod timers;
mod waits;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use sousa_model::{
    AttemptId, Change, Command, DefinitionId, JobKey, NextIds, Report, Run, RunId, RunState, Settings, Stored, Time,
    WorkflowId,
};
use sousa_workflow::Definition;

pub use catalog::{Catalog, Listed, Project};
pub use explain::{Holds, View};
use live::{JobRef, LiveRun};
pub use planner::{History, Ledger, LedgerError, Planned, Planner, downstream};
pub use queue::Load;
use queue::Queue;
pub use remedy::remedy;
pub use restart::{Restart, Scope, restart};
use timers::Timer;

/// A run and the runs of its sub-workflows, with their definitions.
#[derive(Clone, Debug)]
pub struct Tree {
    pub root: RunId,
    /// The root and, from there on, every run among [`Stored::unfinished_children`].
    pub runs: BTreeMap<RunId, Stored>,
    pub definitions: BTreeMap<DefinitionId, Arc<Definition>>,
}

impl Tree {
    /// Of a run that nothing has happened to yet.
    pub fn new(run: Run, definition: Arc<Definition>) -> Tree {
        let (root, definitions) = (run.id, BTreeMap::from([(run.definition, definition)]));
        Tree {
            root,
            runs: BTreeMap::from([(root, Stored { run, jobs: Vec::new(), attempts: Vec::new() })]),
            definitions,
        }
    }

    pub fn run(&self) -> &Run {
        &self.runs[&self.root].run
    }

    pub fn definition(&self) -> &Arc<Definition> {
        &self.definitions[&self.run().definition]
    }
}

#[derive(Debug)]
pub enum Event {
    /// Take charge of a run: a new one, one that another owner left, or a live one whose records were changed.
    Open(Tree),
    Ended(Report),
    /// A remedy is not among these: it is applied to the stored run by [`remedy`].
    Command(RunId, Command),
    /// Stop a run for this reason.
    Displace(RunId, String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Have a worker run [`Scheduler::launch`], or find it if it already runs.
    Start(AttemptId),
    Stop(AttemptId),
    /// A `wait_for` has begun, or was found again. It ends by [`Event::Ended`].
    Watch(AttemptId),
    /// Its end is stored, so the worker can drop its own record.
    Forget(AttemptId),
    /// A job, or with none the run, has passed the `warn` of its timeout.
    Warn {
        run: RunId,
        job: Option<JobKey>,
        after: Duration,
    },
    /// A server's run is bound to fail, because of this job or else as a whole.
    Failed {
        run: RunId,
        job: Option<JobKey>,
    },
    /// No run for this logical time has succeeded by its deadline, nor for so many `earlier` ones during an outage.
    Late {
        workflow: WorkflowId,
        logical_time: Time,
        deadline: Time,
        earlier: usize,
    },
    /// The fires from one time to another were missed, and will not run.
    Missed {
        workflow: WorkflowId,
        from: Time,
        to: Time,
    },
}

#[derive(Debug, Default)]
pub struct Step {
    pub changes: Vec<Change>,
    pub effects: Vec<Effect>,
}

/// What follows from a change. It is worked off in a loop, since recursion would not survive a long chain.
enum Todo {
    /// All the task's parents are settled.
    Visit(RunId, usize),
    /// Start the job's sub-workflow, or its wait.
    Call(JobRef),
    /// Stop the other branches after a failure.
    Halt(RunId),
}

pub struct Scheduler {
    settings: Settings,
    boot: Arc<str>,
    now: Time,
    runs: FxHashMap<RunId, Box<LiveRun>>,
    /// Sub-workflows that ended without succeeding, which a retry will carry on.
    dormant: BTreeMap<RunId, Stored>,
    catalog: Arc<Catalog>,
    /// In a rehearsal no task gives outputs, so what depends on one is guessed.
    is_rehearsal: bool,
    queue: Queue,
    timers: BTreeSet<(Time, Timer)>,
    open_attempts: FxHashMap<AttemptId, JobRef>,

    todo: VecDeque<Todo>,
    /// Runs that may have come to their end.
    touched: BTreeSet<RunId>,
    ids: NextIds,
    out: Step,
}

impl Scheduler {
    /// A scheduler for one worker with `settings.slots` slots, on a machine whose present boot is `boot`.
    pub fn new(settings: Settings, boot: &str) -> Scheduler {
        Scheduler {
            settings,
            boot: boot.into(),
            now: Time::default(),
            runs: FxHashMap::default(),
            dormant: BTreeMap::new(),
            catalog: Arc::default(),
            is_rehearsal: false,
            queue: Queue::default(),
            timers: BTreeSet::new(),
            open_attempts: FxHashMap::default(),

            todo: VecDeque::new(),
            touched: BTreeSet::new(),
            ids: NextIds { run: RunId(0), attempt: AttemptId(0) },
            out: Step::default(),
        }
    }

    /// Applies the events and whatever is due by `now`, and fills the free slots.
    pub fn step(&mut self, events: impl IntoIterator<Item = Event>, now: Time, ids: NextIds) -> Step {
        self.take_in(events, now, ids);
        while self.fire_next_timer() {
            self.work_off();
        }
        self.dispatch();
        std::mem::take(&mut self.out)
    }

    /// Applies the events alone.
    fn take_in(&mut self, events: impl IntoIterator<Item = Event>, now: Time, ids: NextIds) {
        self.ids = ids;
        self.now = self.now.max(now);
        for event in events {
            // Each event gets an instant of its own, so stored times tell which came first, whatever the clock does.
            self.now.0 += 1;
            match event {
                Event::Open(tree) => self.open(tree),
                Event::Ended(report) => self.attempt_ended(report),
                Event::Command(run, command) => self.command(run, command),
                Event::Displace(run, reason) => self.stop(run, RunState::Stopping, Some(reason)),
            }
            self.work_off();
        }
    }

    /// Whether every run that was opened has ended.
    pub fn is_idle(&self) -> bool {
        self.runs.is_empty()
    }

    /// The record of a run that is under way.
    pub fn live(&self, id: RunId) -> Option<&Run> {
        self.runs.get(&id).map(|run| &run.record)
    }

    fn work_off(&mut self) {
        loop {
            match self.todo.pop_front() {
                Some(Todo::Visit(run, task)) => self.visit(run, task),
                Some(Todo::Call(job)) => self.call(job),
                Some(Todo::Halt(run)) => self.halt(run),
                None => match self.touched.pop_last() {
                    Some(run) => self.conclude(run),
                    None => return,
                },
            }
        }
    }

    fn run(&mut self, id: RunId) -> &mut LiveRun {
        self.runs.get_mut(&id).expect("work is only done for a live run")
    }

    fn save_run(&mut self, id: RunId) {
        let record = self.run(id).record.clone();
        self.out.changes.push(Change::Run(record.into()));
    }

    fn save_job(&mut self, job: JobRef) {
        let record = self.run(job.run).cell(job).stored_job();
        self.out.changes.push(Change::Job(record));
    }
}
