//! One transaction of the scheduling thread.

use std::collections::BTreeMap;

use sousa_model::{Change, Cursor, JobState, Past, ProjectId, Report, Run, RunId, RunState, Time, WorkflowId};
use sousa_scheduler::{History, Holds, Ledger, Load, Planned, Planner, Step, Tree};
use sousa_store::{Store, Transaction};

use super::Service;
use crate::catalog::{self, Keyring};
use crate::{Definitions, Error, Reader, Result, load_tree};

pub struct Turn<'a> {
    pub(super) service: &'a Service,
    pub(super) book: Book<'a>,
    pub(super) planner: &'a mut Planner,
    keyrings: &'a mut BTreeMap<ProjectId, Keyring>,
    pub(super) now: Time,
    /// For the next settling, after whatever runs are being taken over.
    pub(super) reports: Vec<Report>,
}

/// The open transaction, as the planner's ledger.
pub(super) struct Book<'a> {
    pub(super) transaction: Transaction<'a>,
    definitions: &'a Definitions,
}

impl<'a> Turn<'a> {
    pub(super) fn begin(
        service: &'a Service,
        store: &'a Store,
        planner: &'a mut Planner,
        keyrings: &'a mut BTreeMap<ProjectId, Keyring>,
    ) -> Result<Turn<'a>> {
        let transaction = store.begin()?;
        let (ids, now) = (transaction.next_ids()?, Time::now());
        planner.begin(now, ids);
        Ok(Turn {
            service,
            book: Book { transaction, definitions: &service.definitions },
            planner,
            keyrings,
            now,
            reports: Vec::new(),
        })
    }

    pub(super) fn commit(self) -> Result<Step> {
        let step = self.planner.end();
        let has_alerts = self.store_alerts(&step)?;
        self.book.transaction.commit()?;
        if has_alerts {
            self.service.alerts.notify_one();
        }
        Ok(step)
    }

    pub fn store(&self) -> &Transaction<'a> {
        &self.book.transaction
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        Reader { store: self.store(), settings: &self.service.settings, definitions: &self.service.definitions }
    }

    pub(super) fn settle(&mut self) -> Result<()> {
        self.reports.drain(..).for_each(|report| self.planner.report(report));
        Ok(self.planner.settle(&mut self.book)?)
    }

    /// Takes in what has been set up or applied since.
    pub fn reload(&mut self) -> Result<()> {
        let (catalog, keyrings) = catalog::load(self.store(), &self.service.definitions, &self.service.settings)?;
        *self.keyrings = keyrings;
        Ok(self.planner.set_catalog(catalog.into(), &mut self.book)?)
    }

    pub(super) fn take_over(&mut self) -> Result<()> {
        self.reload()?;
        for run in self.store().unended(Some(self.planner.catalog().projects.keys().copied().collect()))? {
            match self.service.definitions.of(self.store(), &run) {
                Ok(_) => self.planner.adopt(&run, &mut self.book)?,
                // One run that makes no sense here must not keep all the others from going on.
                Err(Error::Refused(refusal)) => self.planner.record(
                    vec![Change::Run(
                        Run { state: RunState::Failed, reason: Some(refusal.message), ended: Some(self.now), ..run }
                            .into(),
                    )],
                    &mut self.book,
                )?,
                Err(error) => return Err(error),
            }
        }
        self.settle()
    }

    pub fn holds(&self, run: RunId) -> Result<Holds> {
        Ok(self.planner.holds(&crate::find(self.store(), run)?, &self.book)?)
    }

    pub fn load(&self) -> Load {
        self.planner.load()
    }
}

impl History for Book<'_> {
    fn runs(&self, project: ProjectId, workflow: &str, from: Time, to: Time) -> Planned<Vec<Past>> {
        Ok(self.transaction.past(project, workflow, from, to)?)
    }

    fn earliest(&self, project: ProjectId, workflow: &str) -> Planned<Option<Time>> {
        Ok(self.transaction.earliest(project, workflow)?)
    }

    fn task_state(&self, run: RunId, task: &str) -> Planned<Option<JobState>> {
        Ok(self.transaction.task_state(run, task)?)
    }
}

impl Ledger for Book<'_> {
    fn apply(&mut self, changes: &[Change]) -> Planned<()> {
        Ok(self.transaction.apply(changes)?)
    }

    fn put_cursor(&mut self, workflow: WorkflowId, cursor: &Cursor) -> Planned<()> {
        Ok(self.transaction.put_cursor(workflow, cursor)?)
    }

    fn tree(&mut self, root: RunId) -> Planned<Tree> {
        Ok(load_tree(&self.transaction, root, self.definitions)?)
    }
}
