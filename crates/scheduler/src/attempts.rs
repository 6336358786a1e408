//! The queue, and an attempt's way from its start to a retry or the job's end.

use sousa_model::{Attempt, AttemptId, Change, JobState, Launch, Outcome, Report, RunId, RunState, Values};
use sousa_params::Secrets;
use sousa_workflow::{Kind, Priority};

use crate::live::{JobRef, LiveRun};
use crate::timers::Timer;
use crate::{Effect, Scheduler, Ticket, Todo};

impl Scheduler {
    /// What an open attempt is to start, or why it cannot be started. The same state always gives the same launch.
    pub fn launch(&self, attempt: AttemptId, secrets: &Values) -> Result<Launch, String> {
        let job = *self.open_attempts.get(&attempt).ok_or("has already ended")?;
        let limit = self.settings.max_workflow_size;
        match self.runs[&job.run]
            .with_scope(job, limit, self.now, Secrets::Given(secrets), |context, scope| context.launch(scope))
        {
            Ok(launch) => launch.ok_or_else(|| "is a sub-workflow, which no worker runs".into()),
            Err(error) => Err(format!("was refused: {error}")),
        }
    }

    /// The stored record of an open attempt.
    pub fn attempt(&self, attempt: AttemptId) -> Option<&Attempt> {
        let job = self.open_attempts.get(&attempt)?;
        self.runs[&job.run].cell(*job).attempt.as_deref()
    }

    pub(crate) fn enqueue(&mut self, job: JobRef) {
        let run = self.runs.get_mut(&job.run).expect("the run is live");
        run.cell_mut(job).job.state = JobState::Queued;
        let (task, ready) = (run.task(job.task), run.cell(job).ready);
        match task.kind {
            Kind::Workflow(_) => self.todo.push_back(Todo::Call(job)),
            _ => {
                _ = self.queue.insert(Ticket {
                    outer_priority: run.outer_priority(job),
                    priority: task.priority,
                    ready,
                    job,
                })
            }
        }
    }

    /// Whether a job that was put in line may start now.
    pub(crate) fn may_start(&self, job: JobRef) -> bool {
        let run = self.runs.get(&job.run).filter(|run| run.record.state == RunState::Running);
        run.and_then(|run| run.find(job)).is_some_and(|cell| cell.job.state == JobState::Queued)
    }

    pub(crate) fn dispatch(&mut self) {
        while self.on_worker.len() < self.settings.slots {
            let Some(Ticket { job, ready, .. }) = self.queue.pop_first() else { return };
            if self.may_start(job) && self.runs[&job.run].cell(job).ready == ready {
                let attempt = self.begin_attempt(job, None);
                self.out.effects.push(Effect::Start(attempt));
            }
        }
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

    /// Counts a job's open attempt, and sets its timers.
    pub(crate) fn track_attempt(&mut self, job: JobRef) -> AttemptId {
        let run = self.runs.get_mut(&job.run).expect("the run is live");
        run.open_attempts += 1;
        let attempt = run.cell(job).attempt.as_ref().expect("the job has an open attempt");
        self.open_attempts.insert(attempt.id, job);
        self.on_worker.extend(attempt.child.is_none().then_some(attempt.id));
        self.timers.extend(Timer::of_attempt(attempt, run.task(job.task)));
        attempt.id
    }

    pub(crate) fn attempt_ended(&mut self, Report { attempt: id, started, end, outputs }: Report) {
        // A report can come twice.
        let Some(job) = self.open_attempts.remove(&id) else { return self.out.effects.push(Effect::Forget(id)) };
        if self.on_worker.remove(&id) {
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
                self.finish(job, JobState::Succeeded, None);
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
