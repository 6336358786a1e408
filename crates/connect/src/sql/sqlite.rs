use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rusqlite::types::{Value, ValueRef};
use rusqlite::{Error, ErrorCode, params_from_iter};
use sousa_model::sql::{self, Statement, Type};

use super::rows::binary;
use super::{Cancel, Connection, Fault, Rows};

pub struct Sqlite {
    connection: rusqlite::Connection,
    is_cancelled: Arc<AtomicBool>,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        let cause = if let Error::SqlInputError { msg, .. } = error { msg } else { error.to_string() };
        Fault { cause, is_answer: true }
    }
}

impl Sqlite {
    pub fn open(path: &str) -> Result<Sqlite, Fault> {
        let mut connection = rusqlite::Connection::open(path)?;
        // Opening reads nothing, so it would take any file for a database.
        connection.busy_timeout(Duration::ZERO)?;
        if let Err(error) = connection.pragma_query(None, "schema_version", |_| Ok(()))
            && error.sqlite_error_code() == Some(ErrorCode::NotADatabase)
        {
            return Err(error.into());
        }
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let flag = is_cancelled.clone();
        // It waits for another writer as other databases do: until the task is stopped or times out.
        connection.busy_handler(Some(move |tries: i32| {
            std::thread::sleep(Duration::from_millis(tries.clamp(1, 50) as u64));
            !flag.load(Ordering::Relaxed)
        }))?;
        Ok(Sqlite { connection, is_cancelled })
    }

    fn send(&self, statement: &Statement, rows: &mut Rows) -> Result<u64, Error> {
        let bound =
            statement.bound.as_ref().and_then(|bound| Some((self.connection.prepare(&bound.text).ok()?, bound)));
        let (mut prepared, values) = match bound {
            Some((prepared, bound)) => (prepared, &bound.values[..]),
            None => (self.connection.prepare(&statement.text)?, &[][..]),
        };
        let columns: Vec<String> = prepared.column_names().map(String::from).collect();
        let (width, before) = (columns.len(), self.connection.total_changes());
        let mut found = prepared.query(params_from_iter(values.iter().map(value)))?;
        let mut next = found.next()?;
        if width > 0 {
            rows.begin(columns);
        }
        while let Some(row) = next {
            rows.push((0..width).map(|at| text(row.get_ref_unwrap(at))));
            next = found.next()?;
        }
        // After any other kind of statement this would be an earlier one's count.
        Ok(if self.connection.total_changes() > before { self.connection.changes() } else { 0 })
    }
}

impl Connection for Sqlite {
    fn begin(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    fn run(&mut self, statement: &Statement, rows: &mut Rows) -> Result<u64, Fault> {
        Ok(self.send(statement, rows)?)
    }

    /// Closing it rolls back, and opening the file again costs little.
    fn reset(&mut self) -> bool {
        false
    }

    fn cancel(&self) -> Cancel {
        let (handle, is_cancelled) = (self.connection.get_interrupt_handle(), self.is_cancelled.clone());
        Arc::new(move || {
            is_cancelled.store(true, Ordering::Relaxed);
            handle.interrupt();
        })
    }
}

fn value(sql::Value { text, kind }: &sql::Value) -> Value {
    let typed = match kind {
        Some(Type::Integer | Type::Long) => text.parse().ok().map(Value::Integer),
        Some(Type::Float | Type::Double) => text.parse().ok().map(Value::Real),
        Some(Type::Boolean) => Some(Value::from(text == "true")),
        _ => None,
    };
    typed.unwrap_or_else(|| Value::Text(text.clone()))
}

fn text(value: ValueRef<'_>) -> Option<Cow<'_, str>> {
    Some(match value {
        ValueRef::Null => return None,
        ValueRef::Integer(number) => number.to_string().into(),
        ValueRef::Real(number) => format!("{number:?}").into(),
        ValueRef::Text(bytes) => String::from_utf8_lossy(bytes),
        ValueRef::Blob(bytes) => binary(bytes),
    })
}
