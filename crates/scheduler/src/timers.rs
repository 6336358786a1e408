//! What happens because time has passed. A process's own timeout is its supervisor's to enforce.

use sousa_model::{Attempt, AttemptId, Change, JobState, Outcome, RunId, RunState, Time, units};
use sousa_workflow::Task;

use crate::live::{JobRef, LiveRun};
use crate::{Effect, Scheduler};

/// At the same instant, warnings come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    WarnAttempt(AttemptId),
    WarnRun(RunId),
    EndCall(RunId),
    EndWait(AttemptId),
    EndRun(RunId),
    Retry(JobRef),
}

impl Timer {
    pub fn of_attempt(attempt: &Attempt, task: &Task) -> impl Iterator<Item = (Time, Timer)> + use<> {
        let warn = task
            .timeout
            .warn()
            .filter(|_| !attempt.warned)
            .map(|after| (attempt.started + after, Timer::WarnAttempt(attempt.id)));
        let ender = attempt.child.map(Timer::EndCall).or(task.kind.wait().map(|_| Timer::EndWait(attempt.id)));
        let end = task.timeout.fail().map(|after| attempt.started + after).zip(ender);
        warn.into_iter().chain(end)
    }

    fn of_run(run: &LiveRun) -> impl Iterator<Item = (Time, Timer)> + use<> {
        let (record, timeout) = (&run.record, run.workflow().timeout);
        let warn =
            timeout.warn().filter(|_| !record.warned).map(|after| (record.started + after, Timer::WarnRun(record.id)));
        warn.into_iter().chain(timeout.fail().map(|after| (record.started + after, Timer::EndRun(record.id))))
    }
}

impl Scheduler {
    /// When [`Scheduler::step`] must next be called, even with no event.
    pub fn next_due(&self) -> Option<Time> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub(crate) fn set_run_timers(&mut self, id: RunId) {
        self.timers.extend(Timer::of_run(&self.runs[&id]));
    }

    pub(crate) fn clear_run_timers(&mut self, id: RunId) {
        for timer in Timer::of_run(&self.runs[&id]) {
            self.timers.remove(&timer);
        }
    }

    pub(crate) fn fire_next_timer(&mut self) -> bool {
        let Some(&(due, timer)) = self.timers.first().filter(|(due, _)| *due <= self.now) else { return false };
        self.timers.pop_first();
        match timer {
            Timer::WarnAttempt(id) => {
                let job = self.open_attempts[&id];
                let attempt = self.run(job.run).cell_mut(job).attempt.as_deref_mut().expect("the attempt is open");
                attempt.warned = true;
                let attempt = attempt.clone();
                self.out.effects.push(Effect::Warn {
                    run: job.run,
                    job: Some(attempt.job.clone()),
                    after: due.since(attempt.started),
                });
                self.out.changes.push(Change::Attempt(attempt));
            }
            Timer::WarnRun(run) => {
                let record = &mut self.run(run).record;
                record.warned = true;
                let after = due.since(record.started);
                self.out.effects.push(Effect::Warn { run, job: None, after });
                self.save_run(run);
            }
            Timer::EndCall(child) => self.stop(child, RunState::Stopping, None),
            Timer::EndWait(id) => {
                let waited = units::duration(due.since(self.attempt(id).expect("the attempt is open").started));
                self.end_wait(
                    id,
                    Outcome::TimedOut,
                    Some(format!("timed out after waiting {waited} for other workflows")),
                );
            }
            Timer::EndRun(run) => {
                let reason = format!("it timed out after {}", units::duration(due.since(self.run(run).record.started)));
                self.stop(run, RunState::TimingOut, Some(reason));
            }
            Timer::Retry(job) => {
                let record = self.runs.get(&job.run).and_then(|run| run.find(job)).map(|cell| &cell.job);
                if record.is_some_and(|record| (record.state, record.at) == (JobState::Retrying, Some(due))) {
                    self.run(job.run).cell_mut(job).ready = due;
                    self.enqueue(job);
                }
            }
        }
        true
    }
}
