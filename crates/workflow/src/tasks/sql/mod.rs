mod transaction;

use std::collections::BTreeMap;

use schemars::{JsonSchema, json_schema};
use serde::Deserialize;
use sousa_model::check_name;
use sousa_model::sql::{Address, Dialect, Role, Session, Type};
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
    /// A datasource's name, a `postgres://` or `mysql://` URL, or `sqlite:FILE`.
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

    /// Its datasource, if that is plainly a name.
    pub(crate) fn named(&self) -> Option<&str> {
        Some(self.datasource.0.trim()).filter(|name| is_name(name))
    }

    pub(super) fn session(&self, context: &Context, scope: &Scope) -> Result<Session> {
        let malformed = |message, fix| Err(Error::new(ErrorKind::Malformed, "", message, fix));
        let main = match (&self.query, &self.execute) {
            (Some(query), None) => (Role::Query, query),
            (None, Some(execute)) => (Role::Execute, execute),
            (None, None) => return malformed("the task has no SQL", "give it `query` or `execute`"),
            _ => return malformed("the task has both `query` and `execute`", "move one to `pre` or `post`"),
        };
        let (dialect, place) = self.address(context, scope)?;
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
        Ok(Session { address: Address { dialect, place }, statements, name: context.task.name.to_string() })
    }

    /// In a preview the dialect may be unknown.
    fn address(&self, context: &Context, scope: &Scope) -> Result<(Option<Dialect>, String)> {
        let written = self.datasource.0.trim();
        let refuse = |message: &str, fix: &str| {
            let kind = if written.contains(['$', '!']) { ErrorKind::Refused } else { ErrorKind::Malformed };
            Err(Error::new(kind, written, message, fix))
        };
        let whole = scope.expand(written)?;
        // The error for an unknown name would show a secret that is not a URL.
        let is_named = is_name(whole.trim()) && scope.used_secrets().is_empty();
        let url = match whole.trim() {
            name if is_named => match scope.datasource(name)? {
                Some(url) => url.to_owned(),
                None => return Ok((None, whole)),
            },
            url if url.contains("://") && !url.to_lowercase().starts_with("sqlite:") => {
                super::http::escape::url(written, scope)?
            }
            file => file.to_owned(),
        };
        match Address::parse(&url) {
            Ok(Address { dialect: Dialect::Sqlite, .. }) if context.site.is_some() && !is_named => refuse(
                "a task on a server cannot name a local file as its datasource",
                "an administrator can name one with `sousa datasource add`",
            ),
            Ok(Address { dialect: dialect @ Dialect::Sqlite, place }) if place != ":memory:" => {
                Ok((Some(dialect), std::path::Path::new(&context.folder()).join(place).display().to_string()))
            }
            Ok(Address { dialect, place }) => Ok((Some(dialect), place)),
            Err(_) if scope.is_unfinished(&whole) => Ok((None, whole)),
            Err(cause) => refuse(cause, Address::FORMS),
        }
    }
}

fn is_name(text: &str) -> bool {
    check_name(text).is_ok()
}
