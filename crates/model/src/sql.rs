//! The launch of a `sql` task.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub dialect: Dialect,
    /// The URL or, for SQLite, the file's whole path.
    pub address: String,
    /// All that is sent, in order, with what begins and commits the transaction.
    pub statements: Vec<Statement>,
    /// The count of rows becomes the output `<name>.count`.
    pub name: String,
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

impl Session {
    /// The address without its password, or the options that could hold one.
    pub fn shown_address(&self) -> String {
        let Some((scheme, rest)) = self.address.split_once("://") else { return self.address.clone() };
        let (place, options) = rest.split_once('?').unwrap_or((rest, ""));
        // That `?` may be part of a password.
        let place = place.rsplit('@').next().filter(|_| !options.contains('@'));
        format!("{scheme}://{}", place.unwrap_or("…"))
    }
}
