//! PostgreSQL. Values are bound with PREPARE and EXECUTE, since only the simple protocol gives every type as text.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::TryStreamExt;
use sousa_model::sql::{Bound, Dialect, Statement, Type};
use tokio::runtime::Runtime;
use tokio_postgres::error::Severity;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{AsyncMessage, Client, Config, Error, SimpleQueryMessage, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{CANCEL_TIMEOUT, CONNECT_TIMEOUT, Cancel, Connection, Fault, Rows, check_backslashes, runtime, within};

/// Without this a statement runs on after its supervisor was killed. Versions before 14 lack it.
const NOTICE_DISCONNECTS: &str = "SELECT set_config('client_connection_check_interval', '1s', false) \
    WHERE current_setting('client_connection_check_interval', true) = '0'";

/// How to connect to a URL, or else what is wrong with it.
pub fn configure(url: &str) -> Result<(Config, MakeRustlsConnect), String> {
    // The driver knows neither of these modes, and leaves verification to the TLS library.
    let plain = url.replace("sslmode=verify-full", "sslmode=require").replace("sslmode=verify-ca", "sslmode=require");
    let mut config: Config = plain.parse().map_err(|error| cause(&error))?;
    if config.get_application_name().is_none() {
        config.application_name("sousa");
    }
    config.connect_timeout(CONNECT_TIMEOUT).tcp_user_timeout(Duration::from_secs(30));
    config.keepalives_idle(Duration::from_secs(15));
    let tls = crate::tls::config_that(plain != url).map_err(|error| error.to_string())?;
    Ok((config, MakeRustlsConnect::new(tls)))
}

pub fn cause(error: &Error) -> String {
    let inner = error.as_db_error().map(|error| error.message().to_owned());
    inner.or(std::error::Error::source(error).map(ToString::to_string)).unwrap_or_else(|| error.to_string())
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        let answer = error.as_db_error();
        let more = answer.iter().flat_map(|answer| [answer.detail(), answer.hint(), answer.where_()]).flatten();
        Fault {
            cause: more.fold(cause(&error), |cause, line| format!("{cause}\n{line}")),
            is_answer: answer.is_some_and(|answer| answer.parsed_severity() == Some(Severity::Error)),
        }
    }
}

pub(super) struct Postgres {
    client: Client,
    wire: Wire,
    tls: MakeRustlsConnect,
}

struct Wire {
    connection: tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>,
    runtime: Runtime,
}

impl Wire {
    /// Moves the connection along until `work` is done, and logs the notices that come meanwhile.
    fn drive<T>(&mut self, log: &dyn Fn(&str), work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let mut work = pin!(work);
        self.runtime.block_on(poll_fn(|context| {
            loop {
                if let Poll::Ready(done) = work.as_mut().poll(context) {
                    return Poll::Ready(done);
                }
                let end = match std::task::ready!(self.connection.poll_message(context)) {
                    Some(Ok(AsyncMessage::Notice(notice))) => {
                        log(&format!("{}: {}\n", notice.severity(), notice.message()));
                        continue;
                    }
                    Some(Ok(_)) => continue,
                    Some(Err(error)) => error.into(),
                    None => Fault::broken("the connection is closed"),
                };
                // The server's last words may have come just before.
                return Poll::Ready(if let Poll::Ready(done) = work.as_mut().poll(context) { done } else { Err(end) });
            }
        }))
    }
}

impl Postgres {
    pub fn connect(url: &str) -> Result<Postgres, Fault> {
        let ((config, tls), runtime) = (configure(url).map_err(Fault::broken)?, runtime()?);
        let (client, connection) = runtime.block_on(within(CONNECT_TIMEOUT, config.connect(tls.clone())))?;
        Ok(Postgres { client, wire: Wire { connection, runtime }, tls })
    }

    fn say(&mut self, sql: &str) -> Result<(), Fault> {
        self.wire.drive(&|_| (), within(CONNECT_TIMEOUT, self.client.batch_execute(sql)))
    }

    /// Tells whether it could be. If its types cannot be inferred, or its grammar has no room for a parameter, the
    /// same statement with literals may yet be right.
    fn prepare(&mut self, bound: &Bound, is_in_transaction: bool) -> Result<bool, Fault> {
        let types: Vec<&str> = bound.values.iter().map(|value| type_name(value.kind)).collect();
        let prepare = format!("PREPARE sousa({}) AS {}\n", types.join(", "), bound.text);
        let sql = if is_in_transaction { format!("SAVEPOINT sousa; {prepare}; RELEASE sousa") } else { prepare };
        match self.wire.drive(&|_| (), async { Ok(self.client.batch_execute(&sql).await) })? {
            Err(error) if error.code().is_some_and(|code| ["42", "0A"].contains(&&code.code()[..2])) => {
                if is_in_transaction { self.say("ROLLBACK TO sousa; RELEASE sousa") } else { Ok(()) }.map(|()| false)
            }
            other => Ok(other.map(|()| true)?),
        }
    }

    fn send(&mut self, sql: &str, rows: &mut Rows) -> Result<u64, Fault> {
        self.wire.drive(rows.log, async {
            let (mut messages, mut changed, mut has_rows) = (pin!(self.client.simple_query_raw(sql).await?), 0, false);
            while let Some(message) = messages.try_next().await? {
                match message {
                    SimpleQueryMessage::RowDescription(columns) => {
                        has_rows = true;
                        rows.begin(columns.iter().map(|column| column.name().to_owned()).collect());
                    }
                    SimpleQueryMessage::Row(row) => rows.push((0..row.len()).map(|at| row.get(at).map(Into::into))),
                    SimpleQueryMessage::CommandComplete(count) if !has_rows => changed += count,
                    _ => {}
                }
            }
            Ok(changed)
        })
    }
}

impl Connection for Postgres {
    fn begin(&mut self) -> Result<(), Fault> {
        // A server on a system that cannot do it says so, which shows as well that it is there.
        self.say(NOTICE_DISCONNECTS).or_else(|fault| if fault.is_answer { Ok(()) } else { Err(fault) })
    }

    fn run(&mut self, statement: &Statement, rows: &mut Rows) -> Result<u64, Fault> {
        let is_default = self.wire.connection.parameter("standard_conforming_strings") != Some("off");
        check_backslashes(statement, &statement.text, is_default, "set standard_conforming_strings = on in `pre`")?;
        match &statement.bound {
            Some(bound) if self.prepare(bound, statement.is_undoable)? => {
                let values: Vec<_> = bound.values.iter().map(|value| Dialect::Postgres.quoted(&value.text)).collect();
                self.send(&format!("EXECUTE sousa({}); DEALLOCATE sousa", values.join(", ")), rows)
            }
            _ => self.send(&statement.text, rows),
        }
    }

    fn reset(&mut self) -> bool {
        // DISCARD is refused inside a transaction, and ROLLBACK outside one leaves a warning in the server's log.
        self.say("DISCARD ALL").or_else(|_| self.say("ROLLBACK").and_then(|()| self.say("DISCARD ALL"))).is_ok()
    }

    fn cancel(&self) -> Cancel {
        let (token, tls) = (self.client.cancel_token(), self.tls.clone());
        Arc::new(move || {
            let _ = runtime().and_then(|it| it.block_on(within(CANCEL_TIMEOUT, token.cancel_query(tls.clone()))));
        })
    }
}

fn type_name(kind: Option<Type>) -> &'static str {
    match kind {
        None => "unknown",
        Some(Type::Varchar) => "varchar",
        Some(Type::Integer) => "integer",
        Some(Type::Long) => "bigint",
        Some(Type::Float) => "real",
        Some(Type::Double) => "double precision",
        Some(Type::Date) => "date",
        Some(Type::Time) => "time",
        Some(Type::Timestamp) => "timestamp",
        Some(Type::Boolean) => "boolean",
    }
}
