//! Starting and steering a server's runs.

use sousa_api::{Rerun, Resume, ResumeMany, ResumedMany, RunSummary, Steered};
use sousa_model::{Command, ProjectId, Remedy, Run, RunId, RunState, Trigger, Values};
use sousa_params::moment;
use sousa_scheduler::{Restart, Scope, Tree};

use super::{Asker, Turn};
use crate::{Error, Result, catalog, conflict, documents, find, find_root, invalid, load_tree, runs, split_names};

impl Turn<'_> {
    pub fn trigger(
        &mut self,
        project: ProjectId,
        name: &str,
        request: sousa_api::Trigger,
        asker: &Asker,
    ) -> Result<RunSummary> {
        let listed = catalog::find(self.planner.catalog(), project, name)?.clone();
        self.check_params(&request.params, &listed.definition, project, asker)?;
        self.check_part(&request.part)?;
        let selection = split_names(&request.part, listed.workflow());
        listed.workflow().select(&selection).map_err(invalid("part"))?;
        let (_, _, zone) = moment::resolve(None, request.zone.as_deref(), listed.workflow().zone.as_deref())
            .map_err(invalid("zone"))?;
        let (time, ..) = moment::resolve(request.at.as_deref(), Some(&zone), None).map_err(invalid("at"))?;
        let run = Run {
            zone,
            params: request.params,
            selection,
            slots: request.slots.map(u32::from),
            ..listed.run(time, Trigger::Manual, self.now)
        };
        let id = self.planner.submit(run, listed.definition.clone());
        self.summary(id)
    }

    /// As it is once all that was asked has been worked off.
    fn summary(&mut self, id: RunId) -> Result<RunSummary> {
        self.settle()?;
        let run = self.planner.scheduler().live(id).cloned().map_or_else(|| find(self.store(), id), Ok)?;
        let project = run.project.and_then(|id| self.planner.catalog().projects.get(&id));
        Ok(documents::run(&run, project.map(|project| project.site.project.clone())))
    }

    fn steered(&mut self, was: &Run) -> Result<Steered> {
        Ok(Steered { run: self.summary(was.id)?, was: was.state, downstream: None, notes: Vec::new() })
    }

    /// A run that this server may steer.
    fn own(&self, id: RunId) -> Result<Run> {
        let run = find_root(self.store(), id)?;
        match run.project {
            Some(project) if self.planner.catalog().projects.contains_key(&project) => Ok(run),
            Some(_) => Err(conflict(format!("the project of run {id} was removed; trigger its workflow in another"))),
            None => Err(conflict(format!(
                "run {id} was started by `sousa run`, and no server adopts it; steer it on that machine"
            ))),
        }
    }

    pub fn command(&mut self, id: RunId, command: Command) -> Result<Steered> {
        let run = self.own(id)?;
        self.send(&run, command)?;
        self.steered(&run)
    }

    pub(super) fn send(&mut self, run: &Run, command: Command) -> Result<()> {
        match (run.state, &command) {
            (RunState::Paused, Command::Stop) => {
                self.planner.record(runs::stop_paused(&self.book.transaction, run.id)?, &mut self.book)?
            }
            (state, _) if state.is_ended() => {}
            _ => self.planner.command(run.clone(), command, &mut self.book)?,
        }
        Ok(())
    }

    pub fn resume(&mut self, id: RunId, request: Resume, asker: &Asker) -> Result<Steered> {
        let (run, notes) = self.put_back(id, request, asker)?;
        Ok(Steered { notes, ..self.steered(&run)? })
    }

    /// All are back in line before any starts, so that none fails again for want of another.
    pub fn resume_many(&mut self, ResumeMany { runs, with }: ResumeMany, asker: &Asker) -> Result<ResumedMany> {
        let (mut many, mut back) = (ResumedMany::default(), Vec::new());
        self.check_size_of(&with.params, runs.len())?;
        for id in std::collections::BTreeSet::from_iter(runs) {
            match self.put_back(id, with.clone(), asker) {
                Ok(run) => back.push(run),
                Err(Error::Refused(refusal)) => _ = many.refused.insert(id.to_string(), refusal),
                Err(error) => return Err(error),
            }
        }
        for (run, notes) in back {
            many.resumed.push(Steered { notes, ..self.steered(&run)? });
        }
        Ok(many)
    }

    /// Gives the run as it was, and what there is to say.
    fn put_back(&mut self, id: RunId, request: Resume, asker: &Asker) -> Result<(Run, Vec<String>)> {
        let run = self.own(id)?;
        let mut notes = Vec::new();
        match run.state {
            RunState::Succeeded => {}
            RunState::Pausing if !request.latest && request.params.is_empty() => self.send(&run, Command::Continue)?,
            state if !state.is_ended() => {
                return Err(conflict(format!(
                    "run {id} is {state}; `sousa why {id}` says what it waits for, and `sousa stop {id}` ends it"
                )));
            }
            _ => {
                let (tree, changes) = self.restarted(&run, request, asker, |_| Scope::Resume, &mut notes)?;
                self.planner.amend(tree, changes, &mut self.book)?;
            }
        }
        Ok((run, notes))
    }

    pub fn rerun(&mut self, id: RunId, request: Rerun, asker: &Asker) -> Result<Steered> {
        let (run, mut notes) = (self.own(id)?, Vec::new());
        let Rerun { latest, params, slots, part, downstream } = request;
        self.check_part(&part)?;
        let (tree, changes) = self.restarted(
            &run,
            Resume { latest, params, slots },
            asker,
            |workflow| Scope::Rerun(split_names(&part, workflow)),
            &mut notes,
        )?;
        let plan = downstream.then(|| self.plan_downstream(&run, asker)).transpose()?;
        self.planner.amend(tree, changes, &mut self.book)?;
        let downstream = plan.map(|plan| self.start_backfill(plan, asker)).transpose()?;
        Ok(Steered { downstream, notes, ..self.steered(&run)? })
    }

    /// Changes nothing yet.
    fn restarted(
        &self,
        run: &Run,
        request: Resume,
        asker: &Asker,
        scope: impl FnOnce(&sousa_workflow::Workflow) -> Scope,
        notes: &mut Vec<String>,
    ) -> Result<(Tree, Vec<sousa_model::Change>)> {
        let mut tree = load_tree(self.store(), run.id, &self.service.definitions)?;
        let project = run.project.unwrap_or(sousa_store::LOCAL);
        let current = catalog::find(self.planner.catalog(), project, &run.workflow);
        let latest = match current {
            current if request.latest => Some(current?),
            Ok(current) if current.definition_id != run.definition => {
                notes.push(format!(
                    "{} is at version {} now, and the run keeps its own; --latest takes the new one",
                    run.workflow, current.version
                ));
                None
            }
            _ => None,
        };
        let definition = latest.map_or(tree.definition(), |listed| &listed.definition);
        self.check_params(&request.params, definition, project, asker)?;
        let scope = scope(&definition.workflows[0]);
        if let Some((listed, stored)) = latest.zip(tree.runs.get_mut(&run.id)) {
            stored.run.version = Some(listed.version);
        }
        let definition = latest.map(|listed| (listed.definition_id, listed.definition.clone()));
        let changes = runs::restart(
            &mut tree,
            Restart { scope, definition, params: request.params, slots: request.slots.map(u32::from) },
        )?;
        Ok((tree, changes))
    }

    pub fn remedy(&mut self, id: RunId, label: &str, remedy: Remedy) -> Result<Steered> {
        let job = self.reader().job(id, label)?.key;
        let run = self.own(find(self.store(), id)?.root)?;
        if let Some(other) = self.planner.ahead_of(run.id) {
            return Err(conflict(format!(
                "run {} has given way to run {other}, and two must not be at work at once; \
                    try again when that has ended",
                run.id
            )));
        }
        if remedy != Remedy::MarkSuccess || !self.planner.waive(run.id, &job) {
            let mut tree = load_tree(self.store(), run.id, &self.service.definitions)?;
            let mut changes = sousa_scheduler::remedy(&mut tree, &job, remedy, self.now)
                .map_err(|reason| conflict(format!("`{label}` {reason}")))?;
            if remedy == Remedy::Retry && run.state.is_ended() {
                changes.extend(runs::restart(
                    &mut tree,
                    Restart { scope: Scope::Resume, definition: None, params: Values::new(), slots: None },
                )?);
            }
            self.planner.amend(tree, changes, &mut self.book)?;
        }
        self.steered(&run)
    }
}
