//! The launch of a `sql` task.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub address: Address,
    /// All that is sent, in order, with what begins and commits the transaction.
    pub statements: Vec<Statement>,
    /// The count of rows becomes the output `<name>.count`.
    pub name: String,
}

/// It is displayed without its password, or the options that could hold one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub dialect: Dialect,
    /// The URL or, for SQLite, the file's path.
    pub place: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    Postgres,
    Mysql,
    Sqlite,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    pub role: Role,
    /// In the text of its key, counted from 1.
    pub line: usize,
    /// With its values as literals. It is sent where there is nothing to bind, or the database cannot prepare `bound`.
    pub text: String,
    pub bound: Option<Bound>,
    pub has_values: bool,
    /// Whether a later commit is needed for it to last. If not, a connection that breaks leaves its outcome unknown.
    pub is_undoable: bool,
}

/// The key that a statement comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Pre,
    Query,
    Execute,
    Post,
    /// Added to begin or commit.
    Transaction,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bound {
    /// With the dialect's placeholders.
    pub text: String,
    pub values: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Value {
    /// In its type's standard spelling.
    pub text: String,
    /// Without one the database takes it for whatever suits its place.
    pub kind: Option<Type>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Type {
    Varchar,
    Integer,
    Long,
    Float,
    Double,
    Date,
    Time,
    Timestamp,
    Boolean,
}

impl Dialect {
    /// A string literal that holds exactly this text.
    pub fn quoted(self, text: &str) -> String {
        let is_extended = self == Dialect::Postgres && text.contains('\\');
        let inside = escaped(text, '\'', is_extended || self == Dialect::Mysql);
        format!("{}'{inside}'", if is_extended { "E" } else { "" })
    }
}

/// Text as it stands between two of `quote`.
pub fn escaped(text: &str, quote: char, backslash_escapes: bool) -> String {
    let text = text.replace(quote, &format!("{quote}{quote}"));
    if backslash_escapes { text.replace('\\', r"\\") } else { text }
}

/// Where a named datasource's URL is among a launch's secrets, out of reach of `${secret.name}`.
pub fn datasource_key(name: &str) -> String {
    format!("datasource {name}")
}

impl Address {
    pub const FORMS: &str = "write it like postgres://user@host/db, mysql://user@host/db or sqlite:FILE";

    /// The error never quotes the URL.
    pub fn parse(url: &str) -> Result<Address, &'static str> {
        let (scheme, rest) = url.trim().split_once(':').unwrap_or_default();
        let (scheme, inner) = (scheme.to_lowercase(), rest.strip_prefix("//"));
        let (dialect, place) = match (&*scheme, inner.unwrap_or(rest)) {
            ("postgres" | "postgresql", _) if inner.is_some() => (Dialect::Postgres, format!("{scheme}:{rest}")),
            ("mysql", _) if inner.is_some() => (Dialect::Mysql, format!("{scheme}:{rest}")),
            ("sqlite", "") => return Err("the datasource names no file"),
            ("sqlite", file) => (Dialect::Sqlite, file.into()),
            _ => return Err("the datasource is not the URL of a database that sousa knows"),
        };
        Ok(Address { dialect, place })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.place.split_once("://") {
            _ if self.dialect == Dialect::Sqlite => write!(out, "sqlite:{}", self.place),
            None => out.write_str(&self.place),
            Some((scheme, rest)) => {
                let (place, options) = rest.split_once('?').unwrap_or((rest, ""));
                // That `?` may be part of a password.
                let place = place.rsplit('@').next().filter(|_| !options.contains('@'));
                write!(out, "{scheme}://{}", place.unwrap_or("…"))
            }
        }
    }
}
