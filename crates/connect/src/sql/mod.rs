//! Runs a task's statements in a database. Every value comes back as text, so that nothing is rounded.

mod mysql;
pub mod postgres;
mod rows;
mod sqlite;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use sousa_model::sql::{Address, Dialect, Role, Session, Statement};
use sousa_model::{Values, counted};
use tokio::runtime::{Builder, Runtime};

use rows::Rows;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

/// Asks the database, from another thread, to give up the running statement.
type Cancel = Arc<dyn Fn() + Send + Sync>;

trait Connection: Send {
    /// Makes it ready for a task, which also shows that it is still there.
    fn begin(&mut self) -> Result<(), Fault>;
    /// Tells how many rows were changed.
    fn run(&mut self, statement: &Statement, rows: &mut Rows) -> Result<u64, Fault>;
    /// Rolls back, and forgets all that a task has set or locked. Tells whether it can serve another.
    fn reset(&mut self) -> bool;
    fn cancel(&self) -> Cancel;
}

/// Why a statement did not succeed.
struct Fault {
    cause: String,
    /// Whether the database itself said so. Otherwise the connection broke, and the statement may have taken effect.
    is_answer: bool,
}

/// Each with the rest of a sentence that starts with the task's name.
pub enum Failure {
    Failed(String),
    Lost(String),
    Stopped,
}

/// Stops a task from another thread.
#[derive(Default)]
pub struct Stop(Mutex<(bool, Option<Cancel>)>);

impl Stop {
    /// Tells whether a statement may be running. A cancel can come too early, so ask again until the task has ended.
    pub fn ask(&self) -> bool {
        let cancel = {
            let mut state = self.state();
            state.0 = true;
            state.1.clone()
        };
        cancel.map(|cancel| cancel()).is_some()
    }

    fn state(&self) -> MutexGuard<'_, (bool, Option<Cancel>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_asked(&self) -> bool {
        self.state().0
    }
}

/// Keeps the last task's connection for the next that has the same address.
#[derive(Default)]
pub struct Client {
    warm: Option<(Address, Box<dyn Connection>)>,
}

impl Client {
    /// `accept` sees the outputs before anything is committed.
    pub fn run(
        &mut self,
        session: &Session,
        stop: &Stop,
        log: &dyn Fn(&str),
        accept: &dyn Fn(&Values) -> Result<(), String>,
    ) -> Result<Values, Failure> {
        let mut connection = self.connect(session).map_err(|Fault { cause, .. }| {
            Failure::Failed(format!("could not connect to {}: {cause}", session.address))
        })?;
        stop.state().1 = Some(connection.cancel());
        let result = run(&mut *connection, session, stop, log, accept);
        // A cancel that is still on its way would hit the next task.
        if !matches!(result, Err(Failure::Lost(_))) && connection.reset() && !stop.is_asked() {
            self.warm = Some((session.address.clone(), connection));
        }
        result
    }

    fn connect(&mut self, session: &Session) -> Result<Box<dyn Connection>, Fault> {
        if let Some((_, mut warm)) = self.warm.take().filter(|(address, _)| *address == session.address)
            && warm.begin().is_ok()
        {
            return Ok(warm);
        }
        open(&session.address)
    }
}

fn open(Address { dialect, place }: &Address) -> Result<Box<dyn Connection>, Fault> {
    let mut connection: Box<dyn Connection> = match dialect {
        Dialect::Postgres => Box::new(postgres::Postgres::connect(place)?),
        Dialect::Mysql => Box::new(mysql::Mysql::connect(place)?),
        Dialect::Sqlite => Box::new(sqlite::Sqlite::open(place)?),
    };
    connection.begin().map(|()| connection)
}

/// Whether its driver can read the address.
pub fn check(Address { dialect, place }: &Address) -> Result<(), String> {
    match dialect {
        Dialect::Postgres => postgres::configure(place).map(drop),
        Dialect::Mysql => mysql_async::Opts::from_url(place).map(drop).map_err(|error| error.to_string()),
        Dialect::Sqlite => Ok(()),
    }
}

/// Connects and signs in. It blocks, as all here does.
pub fn test(address: &Address) -> Result<(), String> {
    open(address).map(drop).map_err(|fault| fault.cause)
}

fn run(
    connection: &mut dyn Connection,
    session: &Session,
    stop: &Stop,
    log: &dyn Fn(&str),
    accept: &dyn Fn(&Values) -> Result<(), String>,
) -> Result<Values, Failure> {
    let count_name = format!("{}.count", session.name);
    let mut outputs = Values::from([(count_name.clone(), "0".into())]);
    let last_own = session.statements.iter().rposition(|statement| statement.role != Role::Transaction);
    for (at, statement) in session.statements.iter().enumerate() {
        if stop.is_asked() {
            return Err(Failure::Stopped);
        }
        let place = match statement.role {
            Role::Transaction => format!("at {}", statement.text),
            role => format!("in line {} of `{role}`", statement.line),
        };
        log(&format!("> {}\n", statement.text));
        let mut rows = Rows::new(log);
        let changed = connection.run(statement, &mut rows).map_err(|Fault { cause, is_answer }| {
            log(&format!("{cause}\n"));
            let cause = cause.lines().next().unwrap_or_default();
            if !is_answer && !statement.is_undoable {
                Failure::Lost(format!("was lost: the connection broke {place}, which may have taken effect: {cause}"))
            } else if stop.is_asked() {
                Failure::Stopped
            } else {
                Failure::Failed(format!("failed {place}: {cause}"))
            }
        })?;
        match (statement.role, rows.finish()) {
            (Role::Query, Some((count, mut columns))) => {
                columns.insert(count_name.clone(), count.to_string());
                outputs = columns;
            }
            (Role::Execute, result) => {
                outputs.insert(count_name.clone(), result.map_or(changed, |(count, _)| count as u64).to_string());
            }
            _ => {}
        }
        if changed > 0 {
            log(&format!("{} changed\n", counted(changed as usize, "row")));
        }
        if Some(at) == last_own {
            accept(&outputs).map_err(Failure::Failed)?;
        }
    }
    Ok(outputs)
}

impl Fault {
    fn broken(cause: impl ToString) -> Fault {
        Fault { cause: cause.to_string(), is_answer: false }
    }
}

/// Values are escaped for the way in which a database reads backslashes by default.
fn check_backslashes(statement: &Statement, text: &str, is_default: bool, fix: &str) -> Result<(), Fault> {
    if is_default || !statement.has_values || !text.contains('\\') {
        return Ok(());
    }
    let cause = format!("a backslash could change a value, as this session reads it in an unusual way; {fix}");
    Err(Fault { cause, is_answer: true })
}

fn runtime() -> Result<Runtime, Fault> {
    Builder::new_current_thread().enable_all().build().map_err(Fault::broken)
}

async fn within<T, E: Into<Fault>>(limit: Duration, work: impl Future<Output = Result<T, E>>) -> Result<T, Fault> {
    let late = |_| Fault::broken(format!("no answer within {}", sousa_model::units::duration(limit)));
    tokio::time::timeout(limit, work).await.map_err(late)?.map_err(Into::into)
}
