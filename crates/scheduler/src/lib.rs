//! Every decision about a run: what is ready, started, retried, stopped and finished.
//!
//! The scheduler does no I/O and reads no clock. [`Scheduler::step`] takes events and the time, and gives changes and
//! effects. The caller commits the changes and only then carries out the effects. Each effect is safe to repeat, and
//! opening the committed records again derives every one that may be outstanding, so a crash anywhere loses nothing.

mod attempts;
mod calls;
mod decide;
mod explain;
mod fan;
mod live;
mod open;
mod outputs;
mod remedy;
mod restart;
mod steer;
mod timers;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use sousa_model::{AttemptId, Change, Command, DefinitionId, JobKey, NextIds, Report, RunId, Settings, Stored, Time};
use sousa_workflow::{Definition, Priority};

pub use explain::View;
use live::{JobRef, LiveRun};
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

#[derive(Debug)]
pub enum Event {
    /// Take charge of a run: a new one, or one that another owner left.
    Open(Tree),
    Ended(Report),
    /// A remedy is not among these: it is applied to the stored run by [`remedy`].
    Command(RunId, Command),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Have a worker run [`Scheduler::launch`], or find it if it already runs.
    Start(AttemptId),
    Stop(AttemptId),
    /// Its end is stored, so the worker can drop its own record.
    Forget(AttemptId),
    /// A job, or with none the run, has passed the `warn` of its timeout.
    Warn {
        run: RunId,
        job: Option<JobKey>,
        after: Duration,
    },
}

#[derive(Debug, Default)]
pub struct Step {
    pub changes: Vec<Change>,
    pub effects: Vec<Effect>,
}

/// A place in the queue. The order of its fields is the order of dispatch.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    /// That of the outermost task, so that a sub-workflow's tasks rank as their caller does.
    outer_priority: Priority,
    priority: Priority,
    ready: Time,
    job: JobRef,
}

/// What follows from a change. It is worked off in a loop, since recursion would not survive a long chain.
enum Todo {
    /// All the task's parents are settled.
    Visit(RunId, usize),
    /// Start the job's sub-workflow.
    Call(JobRef),
    /// Stop the other branches after a failure.
    Halt(RunId),
}

pub struct Scheduler {
    settings: Settings,
    boot: Arc<str>,
    now: Time,
    runs: BTreeMap<RunId, LiveRun>,
    /// Sub-workflows that ended without succeeding, which a retry will carry on.
    dormant: BTreeMap<RunId, Stored>,
    /// A ticket whose job has moved on is dropped when it comes up.
    queue: BTreeSet<Ticket>,
    timers: BTreeSet<(Time, Timer)>,
    open_attempts: BTreeMap<AttemptId, JobRef>,
    /// The open attempts that hold a slot. Usage is this set's size, so it cannot leak.
    on_worker: BTreeSet<AttemptId>,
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
            runs: BTreeMap::new(),
            dormant: BTreeMap::new(),
            queue: BTreeSet::new(),
            timers: BTreeSet::new(),
            open_attempts: BTreeMap::new(),
            on_worker: BTreeSet::new(),
            todo: VecDeque::new(),
            touched: BTreeSet::new(),
            ids: NextIds { run: RunId(0), attempt: AttemptId(0) },
            out: Step::default(),
        }
    }

    /// Applies the events and whatever is due by `now`, and fills the free slots.
    pub fn step(&mut self, events: impl IntoIterator<Item = Event>, now: Time, ids: NextIds) -> Step {
        self.ids = ids;
        self.now = self.now.max(now);
        for event in events {
            // Each event gets an instant of its own, so stored times tell which came first, whatever the clock does.
            self.now.0 += 1;
            match event {
                Event::Open(tree) => self.open(tree),
                Event::Ended(report) => self.attempt_ended(report),
                Event::Command(run, command) => self.command(run, command),
            }
            self.work_off();
        }
        while self.fire_next_timer() {
            self.work_off();
        }
        self.dispatch();
        std::mem::take(&mut self.out)
    }

    /// Whether every run that was opened has ended.
    pub fn is_idle(&self) -> bool {
        self.runs.is_empty()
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
