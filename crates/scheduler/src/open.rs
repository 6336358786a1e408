//! Takes charge of stored runs, deriving the queue, the timers and the outstanding effects again.

use std::collections::BTreeMap;
use std::sync::Arc;

use sousa_model::{DefinitionId, JobState, Stored};
use sousa_workflow::{Definition, Priority};

use crate::live::{JobRef, LiveRun};
use crate::timers::Timer;
use crate::{Effect, Scheduler, Todo, Tree};

impl Scheduler {
    pub(crate) fn open(&mut self, Tree { root, mut runs, definitions }: Tree) {
        let Some(stored) = runs.remove(&root).filter(|stored| !stored.run.state.is_ended()) else { return };
        self.dormant.append(&mut runs);
        let mut waiting = vec![(stored, None)];
        while let Some((stored, caller)) = waiting.pop() {
            let definition = definition_of(&stored, &definitions);
            waiting.extend(
                self.take_charge(stored, definition, caller).into_iter().map(|(child, caller)| (child, Some(caller))),
            );
        }
        // Stops go out once every run is here, as they pass down into sub-workflows.
        let stopping = self.runs.values().filter(|run| run.record.root == root && run.record.state.is_stopping());
        for id in stopping.map(|run| run.record.id).collect::<Vec<_>>() {
            self.cancel_all(id);
        }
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
        self.runs.insert(id, run);
        self.set_run_timers(id);

        for job in under_way {
            let attempt = self.track_attempt(job);
            let run = &self.runs[&id];
            match run.cell(job).attempt.as_ref().and_then(|attempt| attempt.child) {
                Some(child) => {
                    children.extend(self.dormant.remove(&child).map(|child| (child, (job, run.outer_priority(job)))))
                }
                None => self.out.effects.push(Effect::Start(attempt)),
            }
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
