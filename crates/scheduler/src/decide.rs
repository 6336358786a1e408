//! What becomes of a task once the tasks before it have ended, and of a run once its tasks have.

use sousa_model::{JobState, RunId, RunState, Time, counted, shorten};
use sousa_params::Secrets;
use sousa_workflow::{OnFailure, Upstream, Workflow};

use crate::live::{Flow, JobRef, LiveRun};
use crate::{Effect, Scheduler, Todo};

impl Scheduler {
    /// Looks at a task whose parents are all settled.
    pub(crate) fn visit(&mut self, id: RunId, task: usize) {
        let job = JobRef::task(id, task);
        let run = self.run(id);
        let after = run.task(task).parents.iter().map(|&parent| run.nodes[parent].settled).max();
        // A retry may be in the queue already, if a correction had a parent run again meanwhile.
        if !run.nodes[task].cell.awaits_retry() {
            run.nodes[task].cell.ready = after.unwrap_or_default().max(run.record.created);
        }
        match (run.nodes[task].cell.job.state, run.passed_over(task)) {
            (JobState::Waiting, Some(state)) => {
                let reason = run.inflow(task, |_| false).1.map(|parent| run.cause(parent));
                let record = &mut run.nodes[task].cell.job;
                (record.state, record.reason, record.at) = (state, reason, None);
                self.settle(id, task);
            }
            (JobState::Waiting, None) if !run.record.state.is_stopping() => self.decide(job),
            (JobState::Running, _) if run.is_fan(job) => self.advance_fan(job),
            (state, _) if state.is_ended() => self.settle(id, task),
            _ => {}
        }
    }

    fn decide(&mut self, job: JobRef) {
        let run = &self.runs[&job.run];
        let task = run.task(job.task);
        let (flow, parent) = run.inflow(job.task, |parent| task.when.as_ref().is_some_and(|when| when.watches(parent)));
        let cause = || parent.map(|parent| run.cause(parent));
        let verdict = match (flow, &task.when) {
            (Flow::Failed, _) => Some((JobState::Blocked, cause())),
            _ if run.is_cancelled(job.task) => Some((JobState::Blocked, run.record.halted.clone())),
            (Flow::Caught, _) => Some((JobState::Skipped, cause())),
            (Flow::Skipped, _) if !task.watches_states() => {
                Some((JobState::Skipped, Some("every task before it was skipped".into())))
            }
            (_, None) => None,
            (_, Some(when)) => {
                let state = |parent| run.upstream(parent);

                match (
                    self.with_scope(job, Secrets::Refused, |_, scope| when.evaluate(scope, &task.parents, &state)),
                    run.inflow(job.task, |_| false),
                ) {
                    (Ok(true), _) => None,
                    // It was not the one to deal with that failure, so the failure still holds back what follows.
                    (Ok(false), (Flow::Failed, Some(parent))) => Some((JobState::Blocked, Some(run.cause(parent)))),
                    (Ok(false), _) => Some((JobState::Skipped, Some(format!("`{}` is false", shorten(&when.text))))),
                    (Err(_), _) if self.is_rehearsal => None,
                    (Err(error), _) => {
                        Some((JobState::Failed, Some(format!("has a `when` that cannot be evaluated: {error}"))))
                    }
                }
            }
        };
        match verdict {
            Some((state, reason)) => self.finish(job, state, reason),
            None if task.for_each.is_some() => self.spread(job),
            None => self.enqueue(job),
        }
    }

    /// Ends a job for good.
    pub(crate) fn finish(&mut self, job: JobRef, state: JobState, reason: Option<String>) {
        let now = self.now;
        let run = self.run(job.run);
        let record = &mut run.cell_mut(job).job;
        let was = std::mem::replace(&mut record.state, state);
        (record.reason, record.at) = (reason, Some(now));
        let is_fault = state == JobState::Failed && !run.is_caught(job.task);
        let halts = is_fault && run.workflow().on_failure == OnFailure::Stop;
        if halts && run.record.halted.is_none() {
            run.record.halted = Some(format!("`{}` failed", run.cell(job).job.key));
            self.save_run(job.run);
            self.todo.push_front(Todo::Halt(job.run));
        }
        if is_fault {
            self.raise(job.run, Some(job));
        }
        if job.item.is_some() {
            return self.item_ended(job, was);
        }
        self.save_job(job);
        let run = self.run(job.run);
        run.outputs.add(&run.nodes[job.task].cell.job.outputs);
        if run.nodes[job.task].pending == 0 {
            self.settle(job.run, job.task);
        }
    }

    /// Announces the first failure of a server's run at once, as its other branches may go on for hours.
    fn raise(&mut self, id: RunId, job: Option<JobRef>) {
        let run = self.run(id);
        if run.record.project.is_some() && run.caller.is_none() && !std::mem::replace(&mut run.record.alerted, true) {
            let job = job.map(|job| run.cell(job).job.key.clone());
            self.out.effects.push(Effect::Failed { run: id, job });
            self.save_run(id);
        }
    }

    /// Lets the children of an ended task go ahead.
    fn settle(&mut self, id: RunId, task: usize) {
        let run = self.runs.get_mut(&id).expect("the run is live");
        if run.nodes[task].flow.is_some() {
            return;
        }
        let record = &run.nodes[task].cell.job;
        let flow = match record.state {
            JobState::Succeeded => Flow::Ran,
            JobState::Skipped => Flow::Skipped,
            JobState::Failed if run.is_caught(task) => Flow::Caught,
            JobState::Disabled | JobState::Excluded => run.inflow(task, |_| false).0,
            _ => Flow::Failed,
        };
        let after = run.task(task).parents.iter().map(|&parent| Time(run.nodes[parent].settled.0 + 1)).max();
        run.nodes[task].settled = record.at.max(after).unwrap_or_default();
        run.nodes[task].flow = Some(flow);
        run.unsettled -= 1;
        self.touched.insert(id);
        for &child in &run.definition.workflows[run.record.file].tasks[task].children {
            run.nodes[child].pending -= 1;
            if run.nodes[child].pending == 0 {
                self.todo.push_back(Todo::Visit(id, child));
            }
        }
    }

    /// Ends a run if nothing of it runs or can start.
    pub(crate) fn conclude(&mut self, id: RunId) {
        let Some(run) = self.runs.get(&id).filter(|run| run.open_attempts == 0) else { return };
        let (state, reason) = match (run.record.state, (run.unsettled == 0).then(|| run.fault())) {
            (_, Some(None)) => (RunState::Succeeded, None),
            (RunState::Stopping, _) => (RunState::Stopped, run.record.reason.clone()),
            (RunState::TimingOut, _) => (RunState::Failed, run.record.reason.clone()),
            (_, Some(fault)) => (RunState::Failed, fault),
            (RunState::Pausing, None) => (RunState::Paused, None),
            (_, None) => return,
        };
        // A `for_each` that was cut short reads its list again when the run is resumed.
        for job in run.jobs().filter(|&job| run.cell(job).job.state == JobState::Running).collect::<Vec<_>>() {
            self.run(id).cell_mut(job).job.state =
                if state == RunState::Paused { JobState::Waiting } else { JobState::Stopped };
            self.save_job(job);
        }
        if state == RunState::Failed {
            let run = self.run(id);
            run.record.alerted &= run.record.state != RunState::TimingOut;
            self.raise(id, None);
        }
        let now = self.now;
        let record = &mut self.run(id).record;
        (record.state, record.reason, record.ended) = (state, reason, Some(now));
        self.save_run(id);
        self.clear_run_timers(id);
        let run = self.runs.remove(&id).expect("the run is live");
        match run.caller {
            Some((caller, _)) => self.call_ended(caller, *run),
            None => self.dormant.retain(|_, stored| stored.run.root != id),
        }
    }
}

impl LiveRun {
    /// The greatest flow from a task's parents, and the parent that it comes from.
    /// A failure of a parent that is `watched` is for the task's `when` to judge.
    pub(crate) fn inflow(&self, task: usize, watched: impl Fn(usize) -> bool) -> (Flow, Option<usize>) {
        let flow = |&parent: &usize| match self.nodes[parent].flow.unwrap_or(Flow::Nothing) {
            Flow::Caught | Flow::Failed if watched(parent) => (Flow::Ran, Some(parent)),
            flow => (flow, Some(parent)),
        };
        self.task(task).parents.iter().map(flow).max().unwrap_or((Flow::Nothing, None))
    }

    /// Whether `on_failure: stop` has called this task off. It spares those that are there to clean up.
    pub(crate) fn is_cancelled(&self, task: usize) -> bool {
        let Some(when) = self.task(task).when.as_ref().filter(|when| when.watches_states()) else {
            return self.record.halted.is_some();
        };
        let went_wrong = |&parent: &usize| {
            let state = self.nodes[parent].cell.job.state;
            matches!(state, JobState::Failed | JobState::Stopped | JobState::Blocked) && when.watches(parent)
        };
        self.record.halted.is_some() && !when.is_always() && !self.task(task).parents.iter().any(went_wrong)
    }

    /// What a child that this task holds back should blame.
    fn cause(&self, task: usize) -> String {
        let job = &self.nodes[task].cell.job;
        match (job.state, &job.reason) {
            (JobState::Failed, _) => format!("`{}` failed", job.key),
            (JobState::Stopped, _) => format!("`{}` was stopped", job.key),
            (_, reason) => reason.clone().unwrap_or_default(),
        }
    }

    fn upstream(&self, task: usize) -> Upstream {
        match (self.nodes[task].cell.job.state, self.nodes[task].flow) {
            (JobState::Failed, _) => Upstream::Failed,
            (_, Some(Flow::Failed)) => Upstream::Blocked,
            (_, Some(Flow::Skipped | Flow::Caught)) => Upstream::Skipped,
            _ => Upstream::Succeeded,
        }
    }

    pub(crate) fn is_handled(&self, task: usize) -> bool {
        is_handled(self.workflow(), task, |task| self.nodes[task].cell.job.state)
    }

    /// Why a run whose tasks have all ended has not succeeded.
    fn fault(&self) -> Option<String> {
        let state = |task: usize| self.nodes[task].cell.job.state;
        let in_state =
            |wanted| (0..self.nodes.len()).filter(move |&task| state(task) == wanted && !self.is_handled(task));
        let Some(first) = in_state(JobState::Failed).min_by_key(|&task| self.nodes[task].cell.job.at) else {
            let left_out =
                || in_state(JobState::Blocked).next().map(|task| format!("`{}` has not run", self.task(task).name));
            return in_state(JobState::Stopped).next().map(|task| self.cause(task)).or_else(left_out);
        };
        Some(match in_state(JobState::Failed).count() - 1 {
            0 => self.cause(first),
            others => format!("`{}` and {} failed", self.task(first).name, counted(others, "other task")),
        })
    }
}

/// Whether a task failed and a task that catches that has succeeded.
pub(crate) fn is_handled(workflow: &Workflow, task: usize, state: impl Fn(usize) -> JobState) -> bool {
    state(task) == JobState::Failed
        && workflow.tasks[task].catchers.iter().any(|&catcher| state(catcher) == JobState::Succeeded)
}
