//! What `sousa run` shows while it works: a line for each event and, on a terminal, what is running now.

mod board;

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::time::Duration;

use jiff::tz::TimeZone;
use sousa_control::{Observer, Owned};
use sousa_model::{Attempt, Change, Job, JobKey, JobState, Outcome, Run, RunId, RunState, Time, units};
use sousa_params::moment;
use sousa_scheduler::View;
use sousa_store::Home;

use crate::arguments::Watch;
use crate::labels::Labels;
use crate::text;
use board::Board;

pub struct Progress {
    home: Home,
    root: RunId,
    state: RunState,
    zone: TimeZone,
    labels: Labels,
    is_quiet: bool,
    board: Board,
    /// Attempts that have just ended, until their job's new state says what follows.
    ended: HashMap<JobKey, Attempt>,
}

impl Progress {
    pub fn new(home: &Home, owned: &Owned, watch: &Watch) -> Progress {
        let run = owned.run();
        let mut labels = Labels::new(run.id);
        owned.tree.runs.values().for_each(|stored| labels.add(&stored.run));
        let is_live = io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let live = (is_live && !watch.quiet && !watch.logs).then(|| {
            let view = View::new(owned.tree.runs[&run.id].clone(), owned.definition().clone());
            let states = || {
                (0..view.workflow().tasks.len())
                    .map(|task| view.job(task).state)
                    .filter(|state| !state.is_passed_over())
            };
            (states().filter(|state| state.is_ended()).count(), states().count())
        });
        let (zone, ended, board) = (text::zone_of(run), HashMap::new(), Board::new(live));
        let mut progress = Progress {
            home: home.clone(),
            root: run.id,
            state: run.state,
            zone,
            labels,
            is_quiet: watch.quiet,
            board,
            ended,
        };
        for attempt in owned.tree.runs.values().flat_map(|stored| &stored.attempts) {
            progress.started(attempt, "is taken over");
        }
        progress
    }

    fn started(&mut self, attempt: &Attempt, verb: &str) {
        let label = self.labels.of(&attempt.job).unwrap_or_default();
        match (self.board.is_live, attempt.number) {
            (true, _) if attempt.child.is_some() => {}
            (true, _) => {
                self.board.start(attempt.id, label, attempt.started, self.home.log(attempt.job.run, attempt.id))
            }
            (false, 1) => self.line("running", &format!("{label} {verb}"), None),
            (false, number) => self.line("running", &format!("{label} {verb} (attempt {number})"), None),
        }
    }

    fn job_changed(&mut self, job: &Job) {
        let attempt = self.ended.remove(&job.key);
        let end = attempt.as_ref().and_then(|attempt| Some((attempt.started, attempt.end.as_ref()?)));
        let took = end.map(|(started, end)| units::duration(end.at.since(started)));
        let reason = job.reason.as_deref().unwrap_or_default();
        let what = match (job.state, took) {
            (JobState::Succeeded, Some(took)) => match end.and_then(|(_, end)| end.reason.as_ref()) {
                Some(note) => format!("succeeded in {took}, but {note}"),
                None => format!("succeeded in {took}"),
            },
            (JobState::Succeeded, None) => job.reason.clone().unwrap_or("succeeded".into()),
            (JobState::Failed, Some(took)) if end.is_some_and(|(_, end)| end.outcome == Outcome::Failed) => {
                format!("{reason} ({took})")
            }
            (JobState::Failed, _) => reason.into(),
            (JobState::Retrying, _) => {
                let wait = job.at.unwrap_or_default().since(end.map_or(Time::now(), |(_, end)| end.at));
                format!("{reason}; retry {} starts in {}", job.retries, units::duration(wait))
            }
            (JobState::Stopped, _) => "was stopped".into(),
            (JobState::Skipped, _) => format!("is skipped: {reason}"),
            (JobState::Blocked, _) => format!("will not run: {reason}"),
            _ => return,
        };
        if job.state.is_ended() && job.key.run == self.root && job.key.item.is_none() {
            self.board.advance();
        }
        let label = self.labels.of(&job.key).unwrap_or_default();
        self.line(job.state.into(), &format!("{label} {what}"), attempt.as_ref());
    }

    fn run_changed(&mut self, run: &Run) {
        self.labels.add(run);
        if run.id == self.root && std::mem::replace(&mut self.state, run.state) != run.state {
            let line = match run.state {
                RunState::Stopping => "stopping; Ctrl-C now kills the tasks without waiting",
                RunState::TimingOut => "the run has timed out; stopping its tasks",
                RunState::Pausing => "pausing: running tasks finish, and no more start",
                RunState::Running => "going on",
                _ => return,
            };
            self.line("stopping", line, None);
        }
    }

    fn line(&mut self, state: &str, text: &str, attempt: Option<&Attempt>) {
        if self.board.is_live {
            self.board.print(state, text, attempt.map(|attempt| self.home.log(attempt.job.run, attempt.id)));
        } else if !self.is_quiet {
            self.board.plain(format!("{} {text}", moment::in_zone(Time::now(), &self.zone).strftime("%H:%M:%S")));
        }
    }
}

impl Observer for Progress {
    fn changed(&mut self, changes: &[Change]) {
        for change in changes {
            match change {
                Change::Run(run) => self.run_changed(run),
                Change::Attempt(attempt) if attempt.end.is_some() => {
                    self.board.end(attempt.id);
                    self.ended.insert(attempt.job.clone(), attempt.clone());
                }
                Change::Attempt(attempt) if !attempt.warned => self.started(attempt, "started"),
                Change::Job(job) => self.job_changed(job),
                Change::Attempt(_) | Change::DropJob(_) => {}
            }
        }
    }

    fn warned(&mut self, run: RunId, job: Option<&JobKey>, after: Duration) {
        let who = job.and_then(|job| self.labels.of(job)).or(self.labels.of_run(run).map(String::from));
        let line = format!(
            "{} is still running after {}, its timeout's `warn`",
            who.unwrap_or("the run".into()),
            units::duration(after)
        );
        self.board.plain(format!("warning: {line}"));
    }
}
