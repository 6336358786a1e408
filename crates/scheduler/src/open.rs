//! Takes charge of stored runs, deriving the queue, the timers and the outstanding effects again.

use std::collections::BTreeMap;
use std::sync::Arc;

use sousa_model::{DefinitionId, JobState, RunId, Stored};
use sousa_workflow::{Definition, Priority};

use crate::live::{JobRef, LiveRun};
use crate::timers::Timer;
use crate::{Scheduler, Todo, Tree};

impl Scheduler {
    pub(crate) fn open(&mut self, Tree { root, mut runs, definitions }: Tree) {
        if self.runs.contains_key(&root) {
            self.close(root);
        }
        let Some(stored) = runs.remove(&root).filter(|stored| !stored.run.state.is_ended()) else { return };
        self.dormant.append(&mut runs);
        let (mut waiting, mut stopping) = (vec![(stored, None)], Vec::new());
        while let Some((stored, caller)) = waiting.pop() {
            stopping.extend(stored.run.state.is_stopping().then_some(stored.run.id));
            let definition = definition_of(&stored, &definitions);
            waiting.extend(
                self.take_charge(stored, definition, caller).into_iter().map(|(child, caller)| (child, Some(caller))),
            );
        }
        // Stops go out once every run is here, as they pass down into sub-workflows.
        stopping.sort();
        for id in stopping {
            self.cancel_all(id);
        }
    }

    /// Forgets a live run and its sub-workflows. Their attempts are not disturbed.
    fn close(&mut self, id: RunId) {
        self.clear_run_timers(id);
        let run = self.runs.remove(&id).expect("the run is live");
        for (job, attempt) in run.jobs().filter_map(|job| Some((job, run.cell(job).attempt.as_ref()?))) {
            self.open_attempts.remove(&attempt.id);
            self.queue.release(attempt.id);
            Timer::of_attempt(attempt, run.task(job.task)).for_each(|timer| _ = self.timers.remove(&timer));
            attempt.child.into_iter().for_each(|child| self.close(child));
        }
        self.dormant.retain(|_, stored| stored.run.root != id);
    }

    /// Makes a run live. Gives back the sub-workflows that it has under way, each with its caller.
    pub(crate) fn take_charge(
        &mut self,
        stored: Stored,
        definition: Arc<Definition>,
        caller: Option<(JobRef, Priority)>,
    ) -> Vec<(Stored, (JobRef, Priority))> {
        let id = stored.run.id;
        let mut run = LiveRun::new(stored, definition);
        run.caller = caller;
        self.now = self.now.max(run.record.started);
        let (mut under_way, mut children) = (Vec::new(), Vec::new());
        for job in run.jobs().collect::<Vec<_>>() {
            let record = &run.cell(job).job;
            match (record.state, record.at) {
                (JobState::Retrying, Some(due)) => _ = self.timers.insert((due, Timer::Retry(job))),
                (_, Some(at)) => self.now = self.now.max(at),
                _ => {}
            }
            under_way.extend(run.cell(job).attempt.is_some().then_some(job));
        }
        for node in &run.nodes {
            run.outputs.add(&node.cell.job.outputs);
        }
        let is_halted = run.record.halted.is_some();
        self.todo.extend(
            (0..run.nodes.len()).filter(|&task| run.nodes[task].pending == 0).map(|task| Todo::Visit(id, task)),
        );
        self.touched.insert(id);
        self.runs.insert(id, run.into());
        self.set_run_timers(id);

        for job in under_way {
            self.track_attempt(job);
            let run = &self.runs[&id];
            let child = run.cell(job).attempt.as_ref().and_then(|attempt| self.dormant.remove(&attempt.child?));
            children.extend(child.map(|child| (child, (job, run.outer_priority(job)))));
        }
        if is_halted {
            self.todo.push_front(Todo::Halt(id));
        }
        children
    }
}

fn definition_of(stored: &Stored, definitions: &BTreeMap<DefinitionId, Arc<Definition>>) -> Arc<Definition> {
    definitions.get(&stored.run.definition).expect("a tree holds the definitions of its runs").clone()
}
