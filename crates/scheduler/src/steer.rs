//! Stopping, pausing, and calling branches off after a failure.

use sousa_model::{Command, JobState, Outcome, RunId, RunState};

use crate::live::JobRef;
use crate::{Effect, Scheduler};

impl Scheduler {
    pub(crate) fn command(&mut self, id: RunId, command: Command) {
        match command {
            Command::Stop => self.stop(id, RunState::Stopping, None),
            Command::Pause => self.switch(id, RunState::Running, RunState::Pausing),
            Command::Continue => self.switch(id, RunState::Pausing, RunState::Running),
            Command::Remedy(..) => {}
        }
    }

    /// Pauses a run or lets it go on, along with its sub-workflows.
    fn switch(&mut self, id: RunId, from: RunState, to: RunState) {
        let Some(run) = self.runs.get_mut(&id).filter(|run| run.record.state == from) else { return };
        run.record.state = to;
        let jobs: Vec<JobRef> = run.jobs().collect();
        self.save_run(id);
        self.touched.insert(id);
        for job in jobs {
            let (cell, is_wait) = (self.runs[&id].cell(job), self.runs[&id].is_wait(job));
            match cell.attempt.as_ref().map(|attempt| (attempt.id, attempt.child)) {
                Some((_, Some(child))) => self.switch(child, from, to),
                Some((attempt, None)) if is_wait => self.end_wait(attempt, Outcome::Paused, None),
                None if to == RunState::Running && cell.job.state == JobState::Queued => self.enqueue(job),
                _ => {}
            }
        }
    }

    pub(crate) fn stop(&mut self, id: RunId, state: RunState, reason: Option<String>) {
        let Some(run) = self.runs.get_mut(&id).filter(|run| !run.record.state.is_stopping()) else { return };
        (run.record.state, run.record.reason) = (state, reason);
        self.save_run(id);
        self.touched.insert(id);
        self.cancel_all(id);
    }

    /// Stops whatever of a stopping run is under way. Jobs that have not begun stay as they are.
    pub(crate) fn cancel_all(&mut self, id: RunId) {
        for job in self.runs[&id].jobs().collect::<Vec<_>>() {
            self.cancel(job);
        }
    }

    /// Under `on_failure: stop`, calls off all that is under way or in line. The rest is blocked as it comes up.
    pub(crate) fn halt(&mut self, id: RunId) {
        let run = &self.runs[&id];
        let mut cancelled = vec![None; run.nodes.len()];
        let is_cancelled = |job: &JobRef| *cancelled[job.task].get_or_insert_with(|| run.is_cancelled(job.task));
        for job in run.jobs().filter(is_cancelled).collect::<Vec<_>>() {
            let run = &self.runs[&id];
            let is_open_item = job.item.is_some() && run.nodes[job.task].cell.job.state == JobState::Running;
            match run.cell(job).job.state {
                JobState::Queued if !run.cell(job).awaits_retry() => {
                    self.finish(job, JobState::Blocked, run.record.halted.clone())
                }
                JobState::Waiting if is_open_item => self.finish(job, JobState::Blocked, run.record.halted.clone()),
                _ => self.cancel(job),
            }
        }
    }

    fn cancel(&mut self, job: JobRef) {
        let run = &self.runs[&job.run];
        let cell = run.cell(job);
        match cell.attempt.as_deref().map(|attempt| (attempt.id, attempt.child)) {
            Some((_, Some(child))) => self.stop(child, RunState::Stopping, None),
            Some((attempt, None)) if run.is_wait(job) => self.end_wait(attempt, Outcome::Stopped, None),
            Some((attempt, None)) => {
                // One that a crash kept from starting must not start just to be stopped.
                self.out.effects.retain(|effect| *effect != Effect::Start(attempt));
                self.out.effects.push(Effect::Stop(attempt));
            }
            None if cell.awaits_retry() => self.finish(job, JobState::Stopped, run.record.halted.clone()),
            None => {}
        }
    }
}
