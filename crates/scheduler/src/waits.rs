//! A `wait_for` is an attempt that holds no slot. The planner, which can see other runs, says when it is over.

use sousa_model::{AttemptId, End, JobState, Outcome, Report, RunId, RunState, Values};

use crate::Scheduler;
use crate::live::{JobRef, LiveRun};

impl Scheduler {
    pub(crate) fn wait_report(&self, attempt: AttemptId, outcome: Outcome, reason: Option<String>) -> Report {
        Report { attempt, started: None, end: End::new(self.now, outcome, reason), outputs: Values::new() }
    }

    pub(crate) fn end_wait(&mut self, attempt: AttemptId, outcome: Outcome, reason: Option<String>) {
        self.attempt_ended(self.wait_report(attempt, outcome, reason));
    }

    pub(crate) fn has_only_waited(&self, id: RunId) -> bool {
        self.is_only_waiting(id) && self.runs[&id].nodes.iter().all(|node| node.cell.job.state != JobState::Succeeded)
    }

    /// Whether nothing of a run can happen until one of its waits is over.
    pub(crate) fn is_only_waiting(&self, id: RunId) -> bool {
        let Some(run) = self.runs.get(&id).filter(|run| run.record.state == RunState::Running && run.open_attempts > 0)
        else {
            return false;
        };
        run.jobs().all(|job| match (run.cell(job).job.state, run.cell(job).attempt.as_ref()) {
            (_, Some(attempt)) => attempt.child.map_or(run.is_wait(job), |child| self.is_only_waiting(child)),
            (state, None) => !matches!(state, JobState::Queued | JobState::Retrying),
        })
    }
}

impl LiveRun {
    pub(crate) fn is_wait(&self, job: JobRef) -> bool {
        self.task(job.task).kind.wait().is_some()
    }
}
