//! Tells from the words around a bare `${x}` what a statement has room for there.

use super::lexer::{Kind, MARK, Token};

const BEFORE_NAMES: [&str; 15] = [
    "from", "join", "into", "table", "update", "truncate", "view", "index", "column", "schema", "database", "exists",
    "use", "call", "as",
];
/// In these, `FROM` stands before a value.
const FUNCTIONS_WITH_FROM: [&str; 4] = ["extract", "substring", "trim", "overlay"];
const BEFORE_COUNTS: [&str; 4] = ["limit", "offset", "first", "next"];
const OPERATOR_WORDS: [&str; 8] = ["like", "ilike", "regexp", "rlike", "in", "is", "not", "between"];

pub enum Place {
    Value,
    Name,
    Count,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Clause {
    #[default]
    Other,
    FunctionWithFrom,
    /// After `ORDER BY` or its like, where a value alone would silently order by nothing.
    Keys,
}

#[derive(Default)]
pub struct Position<'a> {
    read: Vec<&'a Token<'a>>,
    clause: Clause,
    /// The clauses outside each open bracket.
    outer: Vec<Clause>,
}

impl<'a> Position<'a> {
    pub fn last(&self) -> Option<&'a Token<'a>> {
        self.read.last().copied()
    }

    fn follows(&self, back: usize, words: &[&str]) -> bool {
        self.read.iter().nth_back(back).is_some_and(|token| token.is(words))
    }

    pub fn pass(&mut self, token: &'a Token<'a>) {
        if token.is(&["(", "["]) {
            self.outer.push(self.clause);
            self.clause = if self.follows(0, &FUNCTIONS_WITH_FROM) { Clause::FunctionWithFrom } else { Clause::Other };
        } else if token.is(&[")", "]"]) {
            self.clause = self.outer.pop().unwrap_or_default();
        } else if token.is(&["by"]) && self.follows(0, &["order", "group", "partition"]) {
            self.clause = Clause::Keys;
        } else if token.is(&["select", "limit", "returning", "using", ";"]) {
            self.clause = Clause::Other;
        }
        self.read.extend(token.is_read().then_some(token));
    }

    pub fn place(&self, word: &Token, rest: &[Token]) -> Place {
        let is_joined = self.follows(0, &[".", "@"]) && !self.follows(1, &["<", "@", "."])
            || rest.first().is_some_and(|next| next.is(&["."]));
        let is_operand = rest
            .iter()
            .find(|next| next.is_read())
            .is_some_and(|next| next.is(&OPERATOR_WORDS) || next.kind == Kind::Sign && !next.is(&[",", ")"]));
        let is_key = self.clause == Clause::Keys && self.follows(0, &["by", ","]) && !is_operand;
        let is_source =
            self.follows(0, &["from"]) && (self.clause == Clause::FunctionWithFrom || self.follows(1, &["distinct"]));
        if !is_only_marks(word.text) || is_joined || is_key || self.follows(0, &BEFORE_NAMES) && !is_source {
            Place::Name
        } else if self.follows(0, &BEFORE_COUNTS) || self.follows(0, &[","]) && self.follows(2, &["limit"]) {
            Place::Count
        } else {
            Place::Value
        }
    }
}

pub fn is_only_marks(text: &str) -> bool {
    text.split(MARK).step_by(2).all(str::is_empty)
}
