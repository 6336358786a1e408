use rusqlite::{OptionalExtension, params};
use sha2::{Digest, Sha256};
use sousa_model::{AttemptId, Change, Command, DefinitionId, NextIds, RunId, Source};

use crate::error::InStore;
use crate::{Result, Store, rows};

/// Writes that are stored together or not at all. No other process writes while it is open.
pub struct Transaction<'a> {
    store: &'a Store,
}

impl Store {
    pub fn begin(&self) -> Result<Transaction<'_>> {
        self.execute("BEGIN IMMEDIATE")?;
        Ok(Transaction { store: self })
    }

    pub(crate) fn execute(&self, sql: &str) -> Result<()> {
        self.connection
            .prepare_cached(sql)
            .and_then(|mut statement| statement.execute([]))
            .map(drop)
            .in_store(&self.home)
    }
}

impl Transaction<'_> {
    pub fn next_ids(&self) -> Result<NextIds> {
        let sql = "SELECT ifnull((SELECT max(id) FROM runs), 0) + 1, ifnull((SELECT max(id) FROM attempts), 0) + 1";
        let ids = self
            .store
            .query(sql, [], |row| Ok(NextIds { run: RunId(row.get(0)?), attempt: AttemptId(row.get(1)?) }))?;
        Ok(ids[0])
    }

    pub fn apply(&self, changes: &[Change]) -> Result<()> {
        let connection = &self.store.connection;
        let apply = |change: &Change| match change {
            Change::Run(run) => rows::put_run(connection, run),
            Change::Job(job) => rows::put_job(connection, job),
            Change::Attempt(attempt) => rows::put_attempt(connection, attempt),
            Change::DropJob(job) => rows::drop_job(connection, job),
        };
        changes.iter().try_for_each(|change| apply(change).map(drop)).in_store(&self.store.home)
    }

    /// Stores a definition, unless the very same one is there already.
    pub fn put_definition(&self, sources: &[Source]) -> Result<DefinitionId> {
        let mut hasher = Sha256::new();
        for source in sources {
            for part in [&source.path, &rows::to_json(&source.links).unwrap_or_default(), &*source.text] {
                hasher.update((part.len() as u64).to_le_bytes());
                hasher.update(part);
            }
        }
        let (connection, digest) = (&self.store.connection, hasher.finalize().to_vec());
        let put = || {
            let known =
                connection.query_row("SELECT id FROM definitions WHERE digest = ?", [&digest], |row| row.get(0));
            if let Some(id) = known.optional()? {
                return Ok(id);
            }
            connection.execute("INSERT INTO definitions (digest) VALUES (?)", [&digest])?;
            let id = connection.last_insert_rowid();
            for (position, source) in sources.iter().enumerate() {
                let values = params![id, position as i64, source.path, rows::to_json(&source.links), &*source.text];
                connection.execute("INSERT INTO definition_files VALUES (?, ?, ?, ?, ?)", values)?;
            }
            Ok(id)
        };
        put().map(DefinitionId).in_store(&self.store.home)
    }

    pub fn put_command(&self, run: RunId, command: &Command) -> Result<()> {
        let values = params![run.0, rows::to_json(&Some(command))];
        self.store
            .connection
            .execute("INSERT INTO commands (run, command) VALUES (?, ?)", values)
            .map(drop)
            .in_store(&self.store.home)
    }

    /// Removes a run's commands and gives them, oldest first. They are back if this transaction does not commit.
    pub fn take_commands(&self, run: RunId) -> Result<Vec<Command>> {
        let sql = "DELETE FROM commands WHERE run = ? RETURNING id, command";
        let mut commands = self
            .store
            .query(sql, [run.0], |row| Ok((row.get::<_, i64>(0)?, rows::json::<Option<Command>>(row, 1)?)))?;
        commands.sort_by_key(|(id, _)| *id);
        Ok(commands.into_iter().filter_map(|(_, command)| command).collect())
    }

    /// When this returns, the writes are on disk.
    pub fn commit(self) -> Result<()> {
        self.store.execute("COMMIT")
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !self.store.connection.is_autocommit() {
            // If this fails too, closing the connection rolls back.
            let _ = self.store.execute("ROLLBACK");
        }
    }
}
