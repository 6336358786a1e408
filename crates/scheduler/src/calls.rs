//! Sub-workflows. A call is an attempt that holds no slot, and ends when the run that it started does.

use sousa_model::{End, JobState, Outcome, Report, Run, RunState, Stored, Values, units};

use sousa_params::Secrets;

use crate::live::{JobRef, LiveRun};
use crate::{Scheduler, outputs, restart};

impl Scheduler {
    pub(crate) fn call(&mut self, job: JobRef) {
        if !self.may_start(job) {
            return;
        }
        let run = &self.runs[&job.run];
        if run.is_wait(job) {
            self.begin_attempt(job, None);
            return;
        }
        let (definition, parent, record) = (run.definition.clone(), &run.record, &run.cell(job).job);
        let file = definition.callee(parent.file, &run.task(job.task).kind).expect("every call is linked");
        let workflow = &definition.workflows[file];
        // Each run stores what it is given, and the item of a long list has no use for the whole list.
        let is_wanted = |name: &str| definition.may_read(file, name);
        let inherited =
            match self.with_scope(job, Secrets::Deferred, |context, scope| context.bequest(scope, is_wanted)) {
                Ok(inherited) => inherited,
                Err(error) => return self.finish(job, JobState::Failed, Some(format!("was refused: {error}"))),
            };
        let params = parent.params.iter().filter(|(name, _)| is_wanted(name));
        let zone = workflow.zone.as_ref().unwrap_or(&parent.zone);
        let fresh = Run {
            root: parent.root,
            project: parent.project,
            trigger: parent.trigger,
            parent: Some(record.key.clone()),
            file,
            logical_time: parent.logical_time,
            params: params.map(|(name, value)| (name.clone(), value.clone())).collect(),
            inherited,
            ..Run::new(self.ids.run, &workflow.name, parent.definition, zone, self.now)
        };

        // A retry or a resume carries the earlier run on, so that its finished tasks are not run again.
        let earlier = record.child.and_then(|child| self.dormant.remove(&child));
        let stored = match earlier.filter(|earlier| earlier.run.workflow == fresh.workflow) {
            Some(mut stored) => {
                let earlier = &stored.run;
                let is_same = (earlier.definition, &earlier.params) == (fresh.definition, &fresh.params);
                if earlier.state != RunState::Paused || !is_same {
                    restart::reset_unsuccessful(&mut stored, workflow, &mut self.out.changes);
                }
                stored.run = Run { id: stored.run.id, created: stored.run.created, halted: stored.run.halted, ..fresh };
                stored
            }
            None => {
                self.ids.run.0 += 1;
                Stored { run: fresh, jobs: Vec::new(), attempts: Vec::new() }
            }
        };
        let (child, priority) = (stored.run.id, run.outer_priority(job));
        self.take_charge(stored, definition, Some((job, priority)));
        self.save_run(child);
        self.begin_attempt(job, Some(child));
    }

    pub(crate) fn call_ended(&mut self, caller: JobRef, child: LiveRun) {
        let run = &self.runs[&caller.run];
        let attempt = run.cell(caller).attempt.as_ref().expect("a live sub-workflow has an open attempt");
        let overrun = run.task(caller.task).timeout.fail().filter(|&limit| self.now >= attempt.started + limit);
        let Run { id, state, reason, .. } = &child.record;
        let (mut returned, mut fault) = (Values::new(), None);
        let outcome = match (state, overrun) {
            (RunState::Succeeded, _) => match outputs::fit(child.all_outputs(), &self.settings) {
                Ok(outputs) => {
                    returned = outputs;
                    Outcome::Succeeded
                }
                // A retry would have to run tasks again that have succeeded.
                Err(reason) => {
                    fault = Some(reason);
                    Outcome::Refused
                }
            },
            (RunState::Stopped, Some(limit)) => {
                fault = Some(format!("timed out after {}", units::duration(limit)));
                Outcome::TimedOut
            }
            (RunState::Stopped, None) => Outcome::Stopped,
            (RunState::Paused, _) => Outcome::Paused,
            _ => {
                fault = Some(format!("failed in run {id}, where {}", reason.as_deref().unwrap_or("a task failed")));
                Outcome::Failed
            }
        };
        let report =
            Report { attempt: attempt.id, started: None, end: End::new(self.now, outcome, fault), outputs: returned };
        if outcome != Outcome::Succeeded {
            self.dormant.insert(*id, child.into_stored());
        }
        self.attempt_ended(report);
    }
}
