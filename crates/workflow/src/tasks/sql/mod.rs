mod transaction;

use std::collections::BTreeMap;

use schemars::{JsonSchema, json_schema};
use serde::Deserialize;
use sousa_model::sql::{Dialect, Role, Session, Type};
use sousa_params::sql::{Declared, split};
use sousa_params::{Error, ErrorKind, Result, Scope};

use crate::Context;
use crate::fields::{Many, Text, schema};

const TYPES: [Type; 9] = [
    Type::Varchar,
    Type::Integer,
    Type::Long,
    Type::Float,
    Type::Double,
    Type::Date,
    Type::Time,
    Type::Timestamp,
    Type::Boolean,
];

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sql {
    /// A `postgres://` or `mysql://` URL, or `sqlite:FILE`.
    datasource: Text,
    /// Statements whose last result is wanted. The columns of a single row become outputs.
    query: Option<Text>,
    /// Statements that are run for their effect.
    execute: Option<Text>,
    /// Statements to run first, on the same connection.
    pre: Option<Many<Text>>,
    /// Statements to run last, on the same connection.
    post: Option<Many<Text>>,
    /// The types of parameters by name, such as `INTEGER` or `LIST OF DATE`.
    types: Option<BTreeMap<String, TypeName>>,
    /// With `false` each statement commits by itself.
    transaction: Option<bool>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct TypeName(Declared);

impl TryFrom<String> for TypeName {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<TypeName, String> {
        let upper = text.to_uppercase();
        let (is_list, name) = match upper.split_whitespace().collect::<Vec<_>>()[..] {
            ["LIST"] => (true, "VARCHAR"),
            ["LIST", "OF", name] => (true, name),
            _ => (false, upper.trim()),
        };
        let kind = TYPES.into_iter().find(|kind| kind.to_string() == name).ok_or_else(|| {
            let names = TYPES.map(|kind| kind.to_string()).join(", ");
            format!("`{}` is not a type; write one of {names}, or LIST OF one", sousa_model::shorten(&text))
        })?;
        Ok(TypeName(Declared { kind, is_list }))
    }
}

schema!(TypeName, |_| json_schema!({"type": "string"}));

impl Sql {
    /// Whether the columns of its result may become outputs.
    pub(crate) fn is_query(&self) -> bool {
        self.query.is_some()
    }

    pub(super) fn session(&self, context: &Context, scope: &Scope) -> Result<Session> {
        let malformed = |message, fix| Err(Error::new(ErrorKind::Malformed, "", message, fix));
        let main = match (&self.query, &self.execute) {
            (Some(query), None) => (Role::Query, query),
            (None, Some(execute)) => (Role::Execute, execute),
            (None, None) => return malformed("the task has no SQL", "give it `query` or `execute`"),
            _ => return malformed("the task has both `query` and `execute`", "move one to `pre` or `post`"),
        };
        let (dialect, address) = self.address(context, scope)?;
        let types = self.types.iter().flatten().map(|(name, kind)| (name.clone(), kind.0)).collect();
        let around = |role, texts| Option::iter(texts).flat_map(|many: &Many<Text>| &many.0).map(move |it| (role, it));
        let mut splits = Vec::new();
        for (role, text) in around(Role::Pre, &self.pre).chain([main]).chain(around(Role::Post, &self.post)) {
            match dialect {
                Some(dialect) => splits.extend(split(&text.0, role, dialect, &types, scope)?),
                // What is a mistake in one dialect may be right in the one that the run will have.
                None => splits.extend(
                    split(&text.0, role, Dialect::Postgres, &types, scope)
                        .or_else(|_| split(&text.0, role, Dialect::Mysql, &types, scope))?,
                ),
            }
        }
        if !splits.iter().any(|split| split.statement.role == main.0) && !scope.is_unfinished(&main.1.0) {
            return malformed("the SQL has no statement", "write one, or set `enabled: false`");
        }
        let dialect = dialect.unwrap_or(Dialect::Postgres);
        let statements = transaction::enclose(splits, dialect, self.transaction.unwrap_or(true))?;
        Ok(Session { dialect, address, statements, name: context.task.name.to_string() })
    }

    /// In a preview the dialect may be unknown.
    fn address(&self, context: &Context, scope: &Scope) -> Result<(Option<Dialect>, String)> {
        let written = self.datasource.0.trim();
        let refuse = |message: &str, fix: &str| {
            let kind = if written.contains(['$', '!']) { ErrorKind::Refused } else { ErrorKind::Malformed };
            Err(Error::new(kind, written, message, fix))
        };
        let whole = scope.expand(written)?;
        let (scheme, rest) = whole.trim().split_once(':').unwrap_or_default();
        let dialect = match &*scheme.to_lowercase() {
            "postgres" | "postgresql" => Dialect::Postgres,
            "mysql" => Dialect::Mysql,
            "sqlite" if context.site.is_some() => {
                return refuse(
                    "a task on a server cannot name a local file as its datasource",
                    "use a database server",
                );
            }
            "sqlite" => {
                let path = match rest.strip_prefix("//").unwrap_or(rest) {
                    "" => return refuse("the datasource names no file", "write it like sqlite:sales.db"),
                    ":memory:" => ":memory:".into(),
                    file => std::path::Path::new(&context.folder()).join(file),
                };
                return Ok((Some(Dialect::Sqlite), path.display().to_string()));
            }
            _ if scope.is_unfinished(&whole) => return Ok((None, whole)),
            _ => {
                let fix = "write it like postgres://user@host/db, mysql://user@host/db or sqlite:FILE";
                return refuse("the datasource is not the URL of a database that sousa knows", fix);
            }
        };
        let url = super::http::escape::url(written, scope)?;
        let rest = url.trim().split_once(':').unwrap_or_default().1;
        Ok((Some(dialect), format!("{}:{rest}", scheme.to_lowercase())))
    }
}
