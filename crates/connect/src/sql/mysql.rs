use std::borrow::Cow;
use std::sync::Arc;

use mysql_async::consts::{ColumnType, StatusFlags};
use mysql_async::prelude::{Protocol, Queryable};
use mysql_async::{Column, Conn, Error, Opts, OptsBuilder, QueryResult, Row, Value};
use sousa_model::sql::{self, Statement, Type};
use tokio::runtime::Runtime;

use super::rows::binary;
use super::{CANCEL_TIMEOUT, CONNECT_TIMEOUT, Cancel, Connection, Fault, Rows, check_backslashes, runtime, within};

/// A statement that cannot be prepared for one of these may be right with literals: a GROUP BY that no longer matches
/// its column, syntax, an unsupported kind, too many parameters.
const NOT_PREPARABLE: [u16; 4] = [1055, 1064, 1295, 1390];
const BINARY_CHARSET: u16 = 63;

pub struct Mysql {
    connection: Conn,
    runtime: Runtime,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        match error {
            // Class 08 is the connection's end.
            Error::Server(error) => Fault { is_answer: !error.state.starts_with("08"), cause: error.message },
            Error::Io(error) => Fault::broken(error),
            other => Fault::broken(other),
        }
    }
}

impl Mysql {
    pub fn connect(url: &str) -> Result<Mysql, Fault> {
        // By default the driver would move to whichever local socket the server names.
        let options = OptsBuilder::from_opts(Opts::from_url(url).map_err(Fault::broken)?).prefer_socket(false);
        let runtime = runtime()?;
        Ok(Mysql { connection: runtime.block_on(within(CONNECT_TIMEOUT, Conn::new(options)))?, runtime })
    }
}

impl Connection for Mysql {
    /// A reset leaves the database that was last used, and takes the server's own character set.
    fn begin(&mut self) -> Result<(), Fault> {
        let database =
            self.connection.opts().db_name().map(|name| format!("; USE `{}`", sql::escaped(name, '`', false)));
        let sql = format!("SET NAMES utf8mb4, autocommit = 1{}", database.unwrap_or_default());
        self.runtime.block_on(within(CONNECT_TIMEOUT, async {
            read(self.connection.query_iter(sql).await?, &mut Rows::new(&|_| ())).await.map(drop)
        }))
    }

    fn run(&mut self, statement: &Statement, rows: &mut Rows) -> Result<u64, Fault> {
        let connection = &mut self.connection;
        let flags = connection.last_ok_packet().map_or(StatusFlags::empty(), |packet| packet.status_flags());
        let is_default = !flags.contains(StatusFlags::SERVER_STATUS_NO_BACKSLASH_ESCAPES);
        let check =
            |text| check_backslashes(statement, text, is_default, "take NO_BACKSLASH_ESCAPES out of sql_mode in `pre`");
        self.runtime.block_on(async {
            if let Some(bound) = &statement.bound {
                check(&bound.text)?;
                match connection.prep(&*bound.text).await {
                    Ok(prepared) => {
                        let values: Vec<Value> = bound.values.iter().map(value).collect();
                        return Ok(read(connection.exec_iter(&prepared, values).await?, rows).await?);
                    }
                    Err(Error::Server(error)) if NOT_PREPARABLE.contains(&error.code) => {}
                    // It takes the label of a loop for a named parameter.
                    Err(Error::Driver(_)) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            check(&statement.text)?;
            Ok(read(connection.query_iter(&*statement.text).await?, rows).await?)
        })
    }

    fn reset(&mut self) -> bool {
        let is_reset = self.runtime.block_on(within(CONNECT_TIMEOUT, self.connection.reset()));
        is_reset.is_ok_and(|is_reset| is_reset) && self.connection.opts().db_name().is_some()
    }

    fn cancel(&self) -> Cancel {
        let (options, id) = (self.connection.opts().clone(), self.connection.id());
        Arc::new(move || {
            let kill = async {
                let mut other = Conn::new(options.clone()).await?;
                other.query_drop(format!("KILL QUERY {id}")).await?;
                other.disconnect().await
            };
            let _ = runtime().and_then(|runtime| runtime.block_on(within(CANCEL_TIMEOUT, kill)));
        })
    }
}

async fn read<P: Protocol>(mut result: QueryResult<'_, 'static, P>, rows: &mut Rows<'_>) -> Result<u64, Error> {
    loop {
        let (columns, changed) = (result.columns().unwrap_or_default(), result.affected_rows());
        if !columns.is_empty() {
            rows.begin(columns.iter().map(|column| column.name_str().into_owned()).collect());
        }
        let push =
            |(), row: Row| rows.push(columns.iter().enumerate().map(|(at, column)| text(row.as_ref(at)?, column)));
        // Unlike `for_each`, this also moves past a result that has no columns.
        result.reduce((), push).await?;
        // An error after a procedure's first result waits here too.
        if result.columns().is_none() {
            return result.drop_result().await.map(|()| if columns.is_empty() { changed } else { 0 });
        }
    }
}

fn value(sql::Value { text, kind }: &sql::Value) -> Value {
    let typed = match kind {
        Some(Type::Integer | Type::Long) => text.parse().ok().map(Value::Int),
        Some(Type::Float) => text.parse().ok().map(Value::Float),
        Some(Type::Double) => text.parse().ok().map(Value::Double),
        Some(Type::Boolean) => Some(Value::from(text == "true")),
        _ => None,
    };
    typed.unwrap_or_else(|| text.into())
}

/// A prepared statement's values are spelled as those of any other are.
fn text<'v>(value: &'v Value, column: &Column) -> Option<Cow<'v, str>> {
    use ColumnType::*;
    let kind = column.column_type();
    let clock = |hours: u32, minutes: u8, seconds: u8, micros: u32| {
        let fraction = format!(".{micros:06}");
        let digits = usize::from(column.decimals().min(6));
        format!("{hours:02}:{minutes:02}:{seconds:02}{}", if digits == 0 { "" } else { &fraction[..=digits] })
    };
    let is_string = kind.is_character_type() || matches!(kind, MYSQL_TYPE_BIT | MYSQL_TYPE_GEOMETRY);
    Some(match *value {
        Value::NULL => return None,
        Value::Bytes(ref bytes) if is_string && column.character_set() == BINARY_CHARSET => binary(bytes),
        Value::Bytes(ref bytes) => String::from_utf8_lossy(bytes),
        Value::Int(number) => number.to_string().into(),
        Value::UInt(number) => number.to_string().into(),
        Value::Float(number) => number.to_string().into(),
        Value::Double(number) => number.to_string().into(),
        Value::Date(year, month, day, hours, minutes, seconds, micros) => {
            let date = format!("{year:04}-{month:02}-{day:02}");
            let time = clock(hours.into(), minutes, seconds, micros);
            if kind == MYSQL_TYPE_DATE { date } else { format!("{date} {time}") }.into()
        }
        Value::Time(is_negative, days, hours, minutes, seconds, micros) => {
            let time = clock(days * 24 + u32::from(hours), minutes, seconds, micros);
            format!("{}{time}", if is_negative { "-" } else { "" }).into()
        }
    })
}
