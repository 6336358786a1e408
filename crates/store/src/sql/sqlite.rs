use std::path::PathBuf;
use std::time::Duration;

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ErrorCode, ToSql, params_from_iter};

use super::Value;
use crate::error::{FREE_SPACE, MAKE_WRITABLE, RESTORE};
use crate::{Error, Result};

pub struct Sqlite {
    connection: Connection,
    pub path: PathBuf,
}

impl Sqlite {
    pub fn open(path: PathBuf) -> Result<Sqlite> {
        let connect = || {
            let mut connection = Connection::open(&path)?;
            connection.busy_handler(Some(wait_briefly))?;
            connection.set_prepared_statement_cache_capacity(64);
            // FULL syncs the log at every commit, and nothing weaker survives a power cut.
            connection.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864;",
            )?;
            Ok(connection)
        };
        Ok(Sqlite { connection: connect().map_err(|error| explain(&path, &error))?, path })
    }

    pub fn script(&self, sql: &str) -> Result<()> {
        self.connection.execute_batch(sql).map_err(|error| explain(&self.path, &error))
    }

    pub fn each(&self, sql: &str, values: &[Value], read: &mut dyn FnMut(&[Value]) -> Result<()>) -> Result<()> {
        let explain = |error| explain(&self.path, &error);
        let mut statement = self.connection.prepare_cached(sql).map_err(explain)?;
        let width = statement.column_count();
        let mut rows = statement.query(params_from_iter(values)).map_err(explain)?;
        while let Some(row) = rows.next().map_err(explain)? {
            let value = |at| match row.get_ref_unwrap(at) {
                ValueRef::Integer(number) => Value::Integer(number),
                ValueRef::Text(bytes) => Value::Text(String::from_utf8_lossy(bytes)),
                _ => Value::Null,
            };
            read(&(0..width).map(value).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        match self {
            Value::Null => to.assign_null(),
            Value::Integer(number) => to.assign_int(*number),
            Value::Text(text) => to.assign_transient_text(text),
        }
    }
}

/// Commits take a fraction of a millisecond. SQLite's own handler backs off to 100 ms, and would let one busy run
/// starve the others.
fn wait_briefly(tries: i32) -> bool {
    std::thread::sleep(Duration::from_micros(if tries < 1000 { 100 } else { 1000 }));
    tries < 60_000
}

fn explain(path: &std::path::Path, error: &rusqlite::Error) -> Error {
    let (cause, fix) = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => ("the disk is full".into(), FREE_SPACE),
        // SQLite reports a quota, and a full disk under its index file, as plain I/O errors.
        Some(ErrorCode::SystemIoFailure) => (format!("the disk is full or failing ({error})"), FREE_SPACE),
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            ("it or its folder is read-only".into(), MAKE_WRITABLE)
        }
        Some(ErrorCode::DatabaseBusy) => {
            ("another process has held it for a minute".into(), "continue or end any sousa that is suspended")
        }
        _ => (error.to_string(), RESTORE),
    };
    Error::new(path, cause, fix)
}
