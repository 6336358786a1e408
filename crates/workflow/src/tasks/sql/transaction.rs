//! Makes one transaction of a task's statements, unless they begin their own.

use sousa_model::sql::{Dialect, Role, Statement};
use sousa_params::sql::Split;
use sousa_params::{Error, ErrorKind, Result};

#[derive(PartialEq)]
enum Effect {
    Begins,
    Ends,
    Reads,
    /// SQLite passes over or refuses these inside a transaction.
    SetsUp,
    Other,
}

fn effect(split: &Split) -> Effect {
    let words: Vec<&str> = split.words.iter().map(String::as_str).collect();
    match words[..] {
        ["begin", "not", ..] => Effect::Other,
        ["begin", ..] | ["start", "transaction", ..] | ["commit" | "rollback", "and", "chain"] => Effect::Begins,
        ["commit" | "rollback" | "end" | "abort", ..] if !words.contains(&"to") => Effect::Ends,
        ["select", ..] => Effect::Reads,
        ["pragma" | "attach", ..] => Effect::SetsUp,
        _ => Effect::Other,
    }
}

fn added(text: &str, is_undoable: bool) -> Statement {
    Statement { role: Role::Transaction, line: 1, text: text.into(), bound: None, has_values: false, is_undoable }
}

pub fn enclose(splits: Vec<Split>, dialect: Dialect, is_wanted: bool) -> Result<Vec<Statement>> {
    let effects: Vec<Effect> = splits.iter().map(effect).collect();
    let only_reads = effects.iter().all(|effect| matches!(effect, Effect::Reads | Effect::SetsUp));
    // A statement alone is whole by itself, and some, such as VACUUM, cannot run in any other way. But MySQL's CALL
    // is not, and a write that returns rows may yet fail over its outputs.
    let is_whole = matches!(&splits[..], [one]
        if dialect != Dialect::Mysql && (only_reads || one.statement.role == Role::Execute));
    let encloses = is_wanted && !is_whole && !effects.contains(&Effect::Begins);
    let begin = match dialect {
        // Unlike BEGIN, this lasts past a CREATE, which commits.
        Dialect::Mysql => "SET autocommit = 0",
        // A transaction that began by reading fails at once if it meets another writer.
        Dialect::Sqlite if !only_reads => "BEGIN IMMEDIATE",
        _ => "BEGIN",
    };
    let (mut statements, mut is_open) = (Vec::new(), false);
    for (Split { statement, .. }, effect) in splits.into_iter().zip(effects) {
        if encloses && !is_open && effect != Effect::SetsUp {
            statements.push(added(begin, true));
            is_open = true;
        }
        is_open = effect == Effect::Begins || is_open && effect != Effect::Ends;
        statements.push(Statement { is_undoable: is_open, ..statement });
    }
    if is_open && !encloses {
        let message = "the SQL begins a transaction and never commits it";
        return Err(Error::new(ErrorKind::Malformed, "", message, "end it with COMMIT, or leave both to sousa"));
    }
    statements.extend(is_open.then(|| added("COMMIT", false)));
    Ok(statements)
}
