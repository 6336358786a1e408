//! What is shown while a run goes on: a line for each event and, on a terminal, what is running now.

mod board;

use std::collections::{HashMap, HashSet};
use std::io::{self, IsTerminal};
use std::time::Duration;

use jiff::tz::TimeZone;
use sousa_api::{AttemptDetail, Event, RunSummary, Stamp};
use sousa_control::Observer;
use sousa_model::{JobState, Labels, RunId, RunState, Time, units};
use sousa_params::moment;
use sousa_store::Home;

use crate::arguments::Watch;
use board::Board;

pub struct Progress {
    /// Where the logs are, if they are on this machine.
    home: Option<Home>,
    root: RunId,
    state: RunState,
    zone: TimeZone,
    labels: Labels,
    is_quiet: bool,
    board: Board,
    /// The tasks that the live display has yet to count.
    unended: HashSet<String>,
    /// Attempts that have just ended, until their job's new state says what follows.
    ended: HashMap<(RunId, String), AttemptDetail>,
}

impl Progress {
    /// `tasks` gives each task's name and state, and is asked only for a live display.
    pub fn new(
        run: &RunSummary,
        home: Option<Home>,
        watch: &Watch,
        tasks: impl FnOnce() -> Vec<(String, JobState)>,
    ) -> Progress {
        let is_live = io::stderr().is_terminal()
            && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
            && !watch.quiet
            && !watch.logs;
        let mut tasks = if is_live { tasks() } else { Vec::new() };
        tasks.retain(|(_, state)| !state.is_passed_over());
        let total = tasks.len();
        let unended: HashSet<String> =
            tasks.into_iter().filter(|(_, state)| !state.is_ended()).map(|(name, _)| name).collect();
        Progress {
            home,
            root: run.id,
            state: run.state,
            zone: moment::stored_zone(&run.zone),
            labels: Labels::new(run.id),
            is_quiet: watch.quiet,
            board: Board::new(is_live.then_some((total - unended.len(), total))),
            unended,
            ended: HashMap::new(),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.state.is_ended()
    }

    pub fn started(&mut self, run: RunId, job: &str, attempt: &AttemptDetail, verb: &str) {
        let Some(label) = self.labels.of(run, job) else { return };
        match (self.board.is_live, attempt.number) {
            (true, _) if attempt.run.is_some() => {}
            (true, _) => self.board.start(attempt.id, label, attempt.started.0, self.log(run, attempt)),
            (false, 1) => self.line("running", &format!("{label} {verb}"), None),
            (false, number) => self.line("running", &format!("{label} {verb} (attempt {number})"), None),
        }
    }

    fn log(&self, run: RunId, attempt: &AttemptDetail) -> Option<std::path::PathBuf> {
        self.home.as_ref().map(|home| home.log(run, attempt.id))
    }

    fn job_changed(
        &mut self,
        key: (RunId, String),
        state: JobState,
        reason: Option<String>,
        retries: u32,
        at: Option<Stamp>,
    ) {
        let Some(label) = self.labels.of(key.0, &key.1) else { return };
        let attempt = self.ended.remove(&key);
        let took =
            attempt.as_ref().and_then(|attempt| Some(units::duration(attempt.ended?.0.since(attempt.started.0))));
        let said = reason.as_deref().unwrap_or_default();
        let what = match (state, took) {
            (JobState::Succeeded, Some(took)) if reason.is_none() => {
                match attempt.as_ref().and_then(|attempt| attempt.reason.as_ref()) {
                    Some(note) => format!("succeeded in {took}, but {note}"),
                    None => format!("succeeded in {took}"),
                }
            }
            (JobState::Succeeded, _) => reason.clone().unwrap_or("succeeded".into()),
            (JobState::Failed, Some(took)) if attempt.as_ref().is_some_and(|attempt| attempt.state == "failed") => {
                format!("{said} ({took})")
            }
            (JobState::Failed, _) => said.into(),
            (JobState::Retrying, _) => {
                let from = attempt.as_ref().map_or(Time::now(), |attempt| attempt.end_or(Time::now()));
                format!("{said}; retry {retries} starts in {}", units::duration(at.map_or(from, |at| at.0).since(from)))
            }
            (JobState::Stopped, _) => "was stopped".into(),
            (JobState::Skipped, _) => format!("is skipped: {said}"),
            (JobState::Blocked, _) => format!("will not run: {said}"),
            _ => return,
        };
        if state.is_ended() && key.0 == self.root && self.unended.remove(&key.1) {
            self.board.advance();
        }
        self.line(state.into(), &format!("{label} {what}"), attempt.and_then(|attempt| self.log(key.0, &attempt)));
    }

    fn run_changed(&mut self, run: &RunSummary) {
        run.parent
            .zip(run.caller.as_ref())
            .into_iter()
            .for_each(|(parent, caller)| self.labels.add(run.id, parent, caller));
        if run.id != self.root {
            return;
        }
        let line = match (std::mem::replace(&mut self.state, run.state), run.state) {
            (was, now) if was == now => return,
            (_, RunState::Stopping) if self.home.is_some() => "stopping; Ctrl-C now kills the tasks without waiting",
            (_, RunState::Stopping) => "stopping",
            (_, RunState::TimingOut) => "the run has timed out; stopping its tasks",
            (_, RunState::Pausing) => "pausing: running tasks finish, and no more start",
            (RunState::Pausing, RunState::Running) => "going on",
            _ => return,
        };
        self.line("stopping", line, None);
    }

    fn line(&mut self, state: &str, text: &str, log: Option<std::path::PathBuf>) {
        if self.board.is_live {
            self.board.print(state, text, log);
        } else if !self.is_quiet {
            self.board.plain(format!("{} {text}", moment::in_zone(Time::now(), &self.zone).strftime("%H:%M:%S")));
        }
    }
}

impl Observer for Progress {
    fn hear(&mut self, event: Event) {
        match event {
            Event::Run { run } => self.run_changed(&run),
            Event::Attempt { run, job, attempt } if attempt.ended.is_some() && self.labels.of(run, "").is_some() => {
                self.board.end(attempt.id);
                self.ended.insert((run, job), attempt);
            }
            Event::Attempt { run, job, attempt } if !attempt.slow => self.started(run, &job, &attempt, "started"),
            Event::Job { run, job, state, reason, retries, at, .. } => {
                self.job_changed((run, job), state, reason, retries, at)
            }
            Event::Slow { run, job, seconds } if self.labels.of(run, "").is_some() => {
                let who = job
                    .and_then(|job| self.labels.of(run, job))
                    .or(self.labels.of_run(run).map(String::from))
                    .unwrap_or("the run".into());
                self.board.plain(format!(
                    "warning: {who} is still running after {}, its timeout's `warn`",
                    units::duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
                ));
            }
            _ => {}
        }
    }
}
