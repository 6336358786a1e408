//! SQL as statements, each as its author wrote it but for its values, which stay data.

mod lexer;
mod place;
mod position;
mod types;

use std::collections::BTreeMap;

use sousa_model::sql::{Bound, Dialect, Role, Statement};

use crate::{Error, ErrorKind, Piece, Result, Scope};
use lexer::{Kind, MARK, Token};
use place::Placer;
pub use types::Declared;

/// Only these take parameters in every database.
const BINDING: [&str; 9] = ["select", "with", "values", "insert", "replace", "update", "delete", "merge", "("];

/// A statement and its words in lower case, as far as they tell its kind.
pub struct Split {
    pub statement: Statement,
    pub words: Vec<String>,
}

pub fn split(
    written: &str,
    role: Role,
    dialect: Dialect,
    types: &BTreeMap<String, Declared>,
    scope: &Scope,
) -> Result<Vec<Split>> {
    let (mut text, mut pieces) = (String::new(), Vec::new());
    for piece in scope.pieces(written.trim_start_matches('\u{feff}'))? {
        match piece {
            Piece::Value { .. } | Piece::Unknown { .. } => {
                text += &format!("{MARK}{}{MARK}", pieces.len());
                pieces.push(piece);
            }
            _ if piece.as_str().contains(MARK) => {
                return Err(Error::new(ErrorKind::Refused, written, "the SQL holds a NUL character", "take it out"));
            }
            _ => text += piece.as_str(),
        }
    }
    let placer = Placer { scope, dialect, types, pieces: &pieces, depth: 0 };
    let one = |tokens: &[Token]| {
        let written = placer.write(tokens)?;
        let read = || tokens.iter().filter(|token| token.is_read());
        let said = || read().filter(|token| token.kind != Kind::Hint);
        let binds = said().next().is_some_and(|first| first.is(&BINDING))
            && !written.values.is_empty()
            && !read().any(|token| is_placeholder(token, dialect));
        if said().next().is_some_and(|first| first.is(&["copy"])) && said().any(|word| word.is(&["stdin", "stdout"])) {
            let message = "a `sql` task has no standard input or output to copy through";
            return Err(Error::new(ErrorKind::Malformed, "", message, "use `query`, or `psql` in a shell task"));
        }
        let statement = Statement {
            role,
            line: read().next().map_or(1, |first| first.line),
            text: written.text,
            bound: binds.then_some(Bound { text: written.with_placeholders, values: written.values }),
            has_values: read().any(|token| token.text.contains(MARK)),
            is_undoable: false,
        };
        Ok(Split { statement, words: said().take(4).map(|token| token.text.to_lowercase()).collect() })
    };
    lexer::statements(&lexer::tokens(&text, dialect)?, dialect).into_iter().map(one).collect()
}

/// One of the author's own, which would take a value that is meant for another place.
fn is_placeholder(token: &Token, dialect: Dialect) -> bool {
    match dialect {
        Dialect::Postgres => token.kind == Kind::Word && token.text.starts_with('$'),
        Dialect::Mysql | Dialect::Sqlite => token.text == "?",
    }
}
