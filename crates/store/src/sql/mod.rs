//! SQLite and PostgreSQL behind one small interface. Statements are written once, in what both understand, with `?`.

#[macro_use]
mod value;
mod postgres;
mod sqlite;

use std::cell::Cell;

pub use value::{Bind, Column, Json, Row, Value, Word};

use crate::{Error, Home, Result};

pub struct Db {
    engine: Engine,
    /// How many transactions and snapshots are open. Only the outermost is real.
    depth: Cell<u32>,
}

enum Engine {
    Sqlite(sqlite::Sqlite),
    Postgres(Box<postgres::Postgres>),
}

impl Db {
    pub fn open(home: &Home, url: Option<&str>) -> Result<Db> {
        let engine = match url {
            Some(url) => Engine::Postgres(postgres::Postgres::connect(url)?.into()),
            None => Engine::Sqlite(sqlite::Sqlite::open(home.database())?),
        };
        Ok(Db { engine, depth: Cell::new(0) })
    }

    pub fn is_connected(&self) -> bool {
        match &self.engine {
            Engine::Sqlite(_) => true,
            Engine::Postgres(db) => db.is_connected(),
        }
    }

    pub fn error(&self, cause: String, fix: &'static str) -> Error {
        match &self.engine {
            Engine::Sqlite(db) => Error::new(&db.path, cause, fix),
            Engine::Postgres(db) => Error::of(&db.name, cause, fix),
        }
    }

    /// Only in a transaction. Its failure may show only at the next query, or at the commit.
    pub fn execute(&self, sql: &str, values: &[Value]) -> Result<()> {
        match &self.engine {
            Engine::Sqlite(db) => db.each(sql, values, &mut |_| Ok(())),
            Engine::Postgres(db) => db.execute(sql, values),
        }
    }

    pub fn each(&self, sql: &str, values: &[Value], mut read: impl FnMut(&mut Row) -> Result<()>) -> Result<()> {
        let mut read = |values: &[Value]| read(&mut Row::new(self, values));
        match &self.engine {
            Engine::Sqlite(db) => db.each(sql, values, &mut read),
            Engine::Postgres(db) => db.each(sql, values, &mut read),
        }
    }

    pub fn all<T>(&self, sql: &str, values: &[Value], mut read: impl FnMut(&mut Row) -> Result<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.each(sql, values, |row| read(row).map(|item| all.push(item)))?;
        Ok(all)
    }

    /// The first column of the one row, if there is one and that is not NULL.
    pub fn one<T: Column>(&self, sql: &str, values: &[Value]) -> Result<Option<T>> {
        Ok(self.all(sql, values, |row| row.next())?.pop().flatten())
    }

    /// A transaction that `writes` has the database to itself. Any other sees it as of one moment.
    pub fn begin(&self, writes: bool) -> Result<()> {
        match &self.engine {
            _ if self.depth.get() > 0 => assert!(!writes, "a transaction that writes is the outermost"),
            Engine::Sqlite(_) => self.execute(if writes { "BEGIN IMMEDIATE" } else { "BEGIN" }, &[])?,
            Engine::Postgres(db) => db.begin(writes)?,
        }
        self.depth.set(self.depth.get() + 1);
        Ok(())
    }

    /// After a commit the writes are on disk. After a failure nothing is left open.
    pub fn end(&self, commits: bool) -> Result<()> {
        if self.depth.replace(self.depth.get() - 1) > 1 {
            return Ok(());
        }
        let end = |sql| self.each(sql, &[], |_| Ok(()));
        let committed = commits.then(|| end("COMMIT"));
        if !matches!(committed, Some(Ok(()))) {
            if let Engine::Postgres(db) = &self.engine {
                db.drop_unsent();
            }
            // If this fails too, closing the connection rolls back.
            let _ = end("ROLLBACK");
        }
        committed.unwrap_or(Ok(()))
    }

    /// The version of the format, which is 0 in a new database.
    pub fn format(&self) -> Result<usize> {
        let sql = match &self.engine {
            Engine::Sqlite(_) => "PRAGMA user_version",
            Engine::Postgres(_) if self.one::<String>("SELECT to_regclass('sousa_format')::text", &[])?.is_none() => {
                return Ok(0);
            }
            Engine::Postgres(_) => "SELECT version FROM sousa_format",
        };
        Ok(self.one(sql, &[])?.unwrap_or(0))
    }

    /// Runs a script in SQLite's spelling, in a transaction, and records the format that it leads to.
    pub fn migrate(&self, script: &str, format: usize) -> Result<()> {
        match &self.engine {
            Engine::Sqlite(db) => db.script(&format!("{script} PRAGMA user_version = {format};")),
            Engine::Postgres(db) => {
                let script = script
                    .replace(" INTEGER", " BIGINT")
                    .replace(" TEXT", " TEXT COLLATE \"C\"")
                    .replace(" STRICT", "");
                db.script(&format!(
                    "{script} DROP TABLE IF EXISTS sousa_format; \
                    CREATE TABLE sousa_format AS SELECT {format}::bigint AS version;"
                ))
            }
        }
    }

    /// Takes the right to schedule for as long as this connection lasts, and tells whether it was free.
    pub fn lead(&self) -> Result<bool> {
        match &self.engine {
            Engine::Sqlite(_) => Ok(true),
            Engine::Postgres(db) => Ok(self.one(&db.lock("pg_try_advisory_lock", 2), &[])? == Some(true)),
        }
    }
}

/// Inserts a row or, if one has its `key`, sets that one's `changing` columns.
pub fn upsert(table: &str, columns: &str, key: &str, changing: &str) -> String {
    let marks = vec!["?"; columns.split(',').count()].join(", ");
    let sets: Vec<String> = changing.split(',').map(|column| format!("{0} = excluded.{0}", column.trim())).collect();
    format!("INSERT INTO {table} ({columns}) VALUES ({marks}) ON CONFLICT ({key}) DO UPDATE SET {}", sets.join(", "))
}
