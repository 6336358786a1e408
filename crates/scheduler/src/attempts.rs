//! An attempt's way from its start to a retry or the job's end.

use sousa_model::{Attempt, AttemptId, Change, JobState, Launch, Outcome, Report, RunId, Work};
use sousa_params::Secrets;
use sousa_workflow::Priority;

use crate::live::{JobRef, LiveRun};
use crate::timers::Timer;
use crate::{Effect, Scheduler};

impl Scheduler {
    /// What an open attempt is to start, or why it cannot be started. The same state always gives the same launch.
    pub fn launch(&self, attempt: AttemptId, secrets: Secrets) -> Result<Launch, String> {
        let job = *self.open_attempts.get(&attempt).ok_or("has already ended")?;
        let made = self.with_scope(job, secrets, |context, scope| {
            let Some(launch) = context.launch(scope)? else { return Ok(None) };
            let site = context.site.filter(|_| matches!(launch.work, Work::Script(_)));
            let stage = site.map(|site| self.stage(job, site.folder(attempt.0), scope)).transpose()?;
            Ok::<_, sousa_params::Error>(Some(Launch { stage, ..launch }))
        });
        made.map_err(|error| format!("was refused: {error}"))?.ok_or_else(|| "is not for a worker".into())
    }

    /// The stored record of an open attempt.
    pub fn attempt(&self, attempt: AttemptId) -> Option<&Attempt> {
        let job = self.open_attempts.get(&attempt)?;
        self.runs[&job.run].cell(*job).attempt.as_deref()
    }

    pub(crate) fn begin_attempt(&mut self, job: JobRef, child: Option<RunId>) -> AttemptId {
        let (id, started, boot) = (self.ids.attempt, self.now, self.boot.clone());
        self.ids.attempt.0 += 1;
        let cell = self.run(job.run).cell_mut(job);
        let record = &mut cell.job;
        record.attempts += 1;
        (record.state, record.at, record.reason, record.child) = (JobState::Running, None, None, child);
        let attempt = Attempt {
            id,
            job: record.key.clone(),
            number: record.attempts,
            boot,
            child,
            started,
            warned: false,
            end: None,
        };
        cell.attempt = Some(attempt.clone().into());
        self.out.changes.push(Change::Attempt(attempt));
        self.save_job(job);
        self.track_attempt(job)
    }

    /// Counts a job's open attempt, sets its timers, and has it started or found.
    pub(crate) fn track_attempt(&mut self, job: JobRef) -> AttemptId {
        let run = self.runs.get_mut(&job.run).expect("the run is live");
        run.open_attempts += 1;
        let attempt = run.cell(job).attempt.as_ref().expect("the job has an open attempt");
        self.open_attempts.insert(attempt.id, job);
        self.timers.extend(Timer::of_attempt(attempt, run.task(job.task)));
        let id = attempt.id;
        match (attempt.child, run.task(job.task).kind.wait()) {
            (Some(_), _) => {}
            (None, Some(_)) => self.out.effects.push(Effect::Watch(id)),
            (None, None) => {
                self.reserve(id, job);
                self.out.effects.push(Effect::Start(id));
            }
        }
        id
    }

    pub(crate) fn attempt_ended(&mut self, Report { attempt: id, started, end, outputs }: Report) {
        // A report can come twice.
        let Some(job) = self.open_attempts.remove(&id) else { return self.out.effects.push(Effect::Forget(id)) };
        if self.queue.release(id) {
            self.out.effects.push(Effect::Forget(id));
        }
        let run = self.runs.get_mut(&job.run).expect("the run is live");
        let attempt = *run.cell_mut(job).attempt.take().expect("the job has an open attempt");
        for timer in Timer::of_attempt(&attempt, run.task(job.task)) {
            self.timers.remove(&timer);
        }
        run.open_attempts -= 1;
        self.touched.insert(job.run);

        let (outcome, reason) = (end.outcome, end.reason.clone());
        self.out.changes.push(Change::Attempt(Attempt {
            started: started.unwrap_or(attempt.started),
            end: Some(end),
            ..attempt
        }));
        let called_off = run.record.state.is_stopping() || run.is_cancelled(job.task);
        let task = run.task(job.task);
        let (may_retry, due) = (run.cell(job).job.retries < task.retries, self.now + task.retry_interval);
        let (halted, record) = (run.record.halted.clone(), &mut run.cell_mut(job).job);
        match outcome {
            Outcome::Succeeded => {
                record.outputs = outputs;
                let note = reason.filter(|_| run.task(job.task).kind.wait().is_some());
                self.finish(job, JobState::Succeeded, note);
            }
            Outcome::Stopped | Outcome::Paused if called_off => self.finish(job, JobState::Stopped, halted),
            Outcome::Paused => {
                self.enqueue(job);
                self.save_job(job);
            }
            Outcome::Failed | Outcome::TimedOut | Outcome::Lost | Outcome::Stopped if may_retry && !called_off => {
                record.retries += 1;
                (record.state, record.at, record.reason) = (JobState::Retrying, Some(due), reason);
                self.timers.insert((due, Timer::Retry(job)));
                self.save_job(job);
            }
            Outcome::Failed | Outcome::TimedOut | Outcome::Lost | Outcome::Stopped | Outcome::Refused => {
                // A timeout is told of even after another failure.
                run.record.alerted &= outcome != Outcome::TimedOut || job.item.is_some();
                self.finish(job, JobState::Failed, reason);
            }
        }
    }
}

impl LiveRun {
    pub(crate) fn outer_priority(&self, job: JobRef) -> Priority {
        self.caller.map_or(self.task(job.task).priority, |(_, priority)| priority)
    }
}
