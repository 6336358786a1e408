//! PostgreSQL, driven from the caller's thread. Writes are held back and sent together with the next query, so a
//! transaction costs a round trip or two however much it writes.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::pin;

use futures_util::TryStreamExt;
use futures_util::future::{maybe_done, poll_immediate};
use sousa_connect::sql::postgres::{cause, configure};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::types::private::BytesMut;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Statement};

use super::Value;
use crate::{Error, Result};

const CHECK: &str = "check that PostgreSQL is up, and the setting `database`";
/// So many writes are held back at most.
const MOST_UNSENT: usize = 2000;

pub struct Postgres {
    client: Client,
    statements: RefCell<HashMap<String, Statement>>,
    unsent: RefCell<Vec<(Statement, Vec<Value<'static>>)>>,
    runtime: Option<Runtime>,
    /// For messages, and so without the password.
    pub name: String,
}

impl Postgres {
    pub fn connect(url: &str) -> Result<Postgres> {
        let (config, tls) = Some(url)
            .filter(|url| url.starts_with("postgres"))
            .and_then(|url| configure(url).ok())
            .ok_or_else(|| {
                Error::of(
                    "the setting `database`",
                    "it is not a PostgreSQL URL".into(),
                    "write it like postgres://user:password@host/sousa",
                )
            })?;
        let name =
            format!("the PostgreSQL database `{}`", config.get_dbname().or(config.get_user()).unwrap_or_default());
        let fail = |cause: String| Error::of(&name, cause, CHECK);
        let runtime = Builder::new_current_thread().enable_all().build().map_err(|error| fail(error.to_string()))?;
        let (client, connection) = runtime.block_on(config.connect(tls)).map_err(|error| fail(cause(&error)))?;
        runtime.spawn(connection);
        let db = Postgres {
            client,
            statements: RefCell::default(),
            unsent: RefCell::default(),
            runtime: Some(runtime),
            name,
        };
        // A commit that is acknowledged before it is on disk would break the first promise. Every statement here is
        // written for an index, which the planner would pass over for a table that was small when it last looked.
        db.script(
            "SELECT set_config('synchronous_commit', 'on', false) WHERE \
            current_setting('synchronous_commit') = 'off'; SET enable_seqscan = off; SET jit = off",
        )?;
        Ok(db)
    }

    fn wait<T>(&self, work: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>) -> Result<T> {
        self.runtime
            .as_ref()
            .expect("it is there until the drop")
            .block_on(work)
            .map_err(|error| Error::of(&self.name, cause(&error), CHECK))
    }

    pub fn is_connected(&self) -> bool {
        // Lets the connection read what has come while it was idle.
        let _ = self.wait(async {
            tokio::task::yield_now().await;
            Ok(())
        });
        !self.client.is_closed()
    }

    /// Advisory locks span the database, so the schema is a part of the key.
    pub fn lock(&self, function: &str, number: u8) -> String {
        format!("SELECT {function}(hashtext('sousa ' || current_schema()), {number})")
    }

    pub fn begin(&self, writes: bool) -> Result<()> {
        if !writes {
            return self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", &[]);
        }
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED", &[])?;
        self.execute(&self.lock("pg_advisory_xact_lock", 1), &[]).inspect_err(|_| self.drop_unsent())
    }

    pub fn drop_unsent(&self) {
        self.unsent.borrow_mut().clear();
    }

    pub fn script(&self, sql: &str) -> Result<()> {
        self.after_unsent(self.client.batch_execute(sql))
    }

    pub fn execute(&self, sql: &str, values: &[Value]) -> Result<()> {
        let write = (self.prepare(sql)?, values.iter().map(escaped).collect());
        self.unsent.borrow_mut().push(write);
        if self.unsent.borrow().len() < MOST_UNSENT { Ok(()) } else { self.after_unsent(async { Ok(()) }) }
    }

    pub fn each(&self, sql: &str, values: &[Value], read: &mut dyn FnMut(&[Value]) -> Result<()>) -> Result<()> {
        let statement = self.prepare(sql)?;
        self.after_unsent(async {
            let mut rows = pin!(self.client.query_raw(&statement, values.iter().map(escaped)).await?);
            while let Some(row) = rows.try_next().await? {
                let value = |at: usize| {
                    Ok(match *row.columns()[at].type_() {
                        Type::TEXT => row.try_get::<_, Option<&str>>(at)?.map(unescaped),
                        Type::BOOL => row.try_get::<_, Option<bool>>(at)?.map(|truth| Value::Integer(truth.into())),
                        _ => row.try_get::<_, Option<i64>>(at)?.map(Value::Integer),
                    }
                    .unwrap_or(Value::Null))
                };
                if let Err(error) = read(&(0..row.len()).map(value).collect::<std::result::Result<Vec<_>, _>>()?) {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        })?
    }

    /// Sends the held writes and then `last`, in that order and without waiting between them.
    fn after_unsent<T>(&self, last: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>) -> Result<T> {
        let unsent = self.unsent.take();
        self.wait(async {
            let mut writes: Vec<_> = unsent
                .iter()
                .map(|(statement, values)| Box::pin(maybe_done(self.client.execute_raw(statement, values))))
                .collect();
            // A request goes out when it is first polled.
            for write in &mut writes {
                poll_immediate(write).await;
            }
            let written = async {
                for mut write in writes {
                    (&mut write).await;
                    write.as_mut().take_output().transpose()?;
                }
                Ok(())
            };
            let (written, last) = futures_util::future::join(written, last).await;
            written.and(last)
        })
    }

    fn prepare(&self, sql: &str) -> Result<Statement> {
        if let Some(known) = self.statements.borrow().get(sql) {
            return Ok(known.clone());
        }
        let numbered: String = sql
            .split('?')
            .enumerate()
            .map(|(at, part)| if at == 0 { part.into() } else { format!("${at}{part}") })
            .collect();
        let statement = self.wait(self.client.prepare(&numbered))?;
        self.statements.borrow_mut().insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }
}

impl Drop for Postgres {
    /// A plain drop would panic inside another runtime.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// PostgreSQL's text cannot hold NUL, and an item of a list can. U+FFFF, which is no character, stands in.
fn escaped(value: &Value) -> Value<'static> {
    match value {
        Value::Null => Value::Null,
        Value::Integer(number) => Value::Integer(*number),
        Value::Text(text) => Value::Text(text.replace('\u{ffff}', "\u{ffff}1").replace('\0', "\u{ffff}0").into()),
    }
}

fn unescaped(text: &str) -> Value<'_> {
    Value::Text(if text.contains('\u{ffff}') {
        text.replace("\u{ffff}0", "\0").replace("\u{ffff}1", "\u{ffff}").into()
    } else {
        Cow::from(text)
    })
}

impl ToSql for Value<'_> {
    fn to_sql(
        &self,
        column: &Type,
        out: &mut BytesMut,
    ) -> std::result::Result<IsNull, Box<dyn std::error::Error + Send + Sync>> {
        match self {
            Value::Null => Ok(IsNull::Yes),
            Value::Integer(number) => number.to_sql_checked(column, out),
            Value::Text(text) => text.to_sql_checked(column, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
