//! Transactions, and what the owner of a run writes in them.

use std::ops::Deref;

use sousa_model::{AttemptId, Change, Command, NextIds, RunId};

use crate::sql::Json;
use crate::{Result, Store, rows};

/// Writes that are stored together or not at all. No one else writes while it is open, and reads see its writes.
pub struct Transaction<'a> {
    store: &'a Store,
    is_open: bool,
}

impl Store {
    pub fn begin(&self) -> Result<Transaction<'_>> {
        self.open_transaction(true)
    }

    pub(crate) fn open_transaction(&self, writes: bool) -> Result<Transaction<'_>> {
        self.db.begin(writes).map(|()| Transaction { store: self, is_open: true })
    }

    pub fn next_ids(&self) -> Result<NextIds> {
        let sql = "SELECT (SELECT max(id) FROM runs), (SELECT last FROM counters WHERE name = 'runs'), \
            (SELECT max(id) FROM attempts), (SELECT last FROM counters WHERE name = 'attempts')";
        let next = |row: &mut crate::sql::Row| Ok(row.next::<Option<i64>>()?.max(row.next()?).unwrap_or(0) + 1);
        Ok(self.db.all(sql, &[], |row| Ok(NextIds { run: RunId(next(row)?), attempt: AttemptId(next(row)?) }))?[0])
    }
}

impl Deref for Transaction<'_> {
    type Target = Store;

    fn deref(&self) -> &Store {
        self.store
    }
}

impl Transaction<'_> {
    pub fn apply(&self, changes: &[Change]) -> Result<()> {
        changes.iter().try_for_each(|change| match change {
            Change::Run(run) => rows::put_run(&self.db, run),
            Change::Job(job) => rows::put_job(&self.db, job),
            Change::Attempt(attempt) => rows::put_attempt(&self.db, attempt),
            Change::DropJob(job) => rows::drop_job(&self.db, job),
        })
    }

    pub fn put_command(&self, run: RunId, command: &Command) -> Result<()> {
        self.db.execute(
            "INSERT INTO commands VALUES ((SELECT coalesce(max(id), 0) + 1 FROM commands), ?, ?)",
            values![run, Json(command)],
        )
    }

    /// Removes a run's commands and gives them, oldest first. They are back if this transaction does not commit.
    pub fn take_commands(&self, run: RunId) -> Result<Vec<Command>> {
        let sql = "DELETE FROM commands WHERE run = ? RETURNING id, command";
        let mut commands =
            self.db.all(sql, values![run], |row| Ok((row.next::<i64>()?, row.next::<Json<Command>>()?.0)))?;
        commands.sort_by_key(|(id, _)| *id);
        Ok(commands.into_iter().map(|(_, command)| command).collect())
    }

    /// An id that nothing of this kind has had.
    pub fn new_id(&self, kind: &str) -> Result<i64> {
        let id = self.counter(kind)? + 1;
        self.raise_counter(kind, id).map(|()| id)
    }

    pub(crate) fn raise_counter(&self, name: &str, last: i64) -> Result<()> {
        let sql = "INSERT INTO counters VALUES (?, ?) \
            ON CONFLICT (name) DO UPDATE SET last = excluded.last WHERE excluded.last > counters.last";
        self.db.execute(sql, values![name, last])
    }

    /// Keeps the ids of runs and attempts from being given again after their rows are gone.
    pub(crate) fn retire_ids(&self) -> Result<()> {
        let ids = self.next_ids()?;
        self.raise_counter("runs", ids.run.0 - 1)?;
        self.raise_counter("attempts", ids.attempt.0 - 1)
    }

    /// When this returns, the writes are on disk.
    pub fn commit(mut self) -> Result<()> {
        self.is_open = false;
        self.db.end(true)
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.is_open {
            let _ = self.db.end(false);
        }
    }
}
