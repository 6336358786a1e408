//! Cuts SQL into tokens and statements. It knows quotes, comments and blocks, and nothing else of the grammar.

use sousa_model::shorten;
use sousa_model::sql::Dialect;

use crate::{Error, ErrorKind, Result};

/// Stands on both sides of a value's number, so that the text is read before any value is in it.
pub const MARK: char = '\0';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Blank,
    Comment,
    /// A comment that the database reads.
    Hint,
    Word,
    Text {
        backslash_escapes: bool,
    },
    QuotedName,
    /// `$tag$…$tag$`, with the length of one of its ends.
    Body(usize),
    Delimiter,
    Sign,
}

const EXTENDED: Kind = Kind::Text { backslash_escapes: true };

#[derive(Clone, Copy, Debug)]
pub struct Token<'t> {
    pub kind: Kind,
    pub text: &'t str,
    pub line: usize,
}

impl Token<'_> {
    pub fn is_read(&self) -> bool {
        !matches!(self.kind, Kind::Blank | Kind::Comment)
    }

    pub fn is_string(&self) -> bool {
        matches!(self.kind, Kind::Text { .. })
    }

    pub fn is(&self, words: &[&str]) -> bool {
        words.iter().any(|word| word.eq_ignore_ascii_case(self.text))
    }
}

pub fn tokens(mut text: &str, dialect: Dialect) -> Result<Vec<Token<'_>>> {
    let (mut tokens, mut line, mut delimiter, mut last_read) = (Vec::new(), 1, ";", Kind::Delimiter);
    while !text.is_empty() {
        let (kind, length) =
            match new_delimiter(text).filter(|_| dialect == Dialect::Mysql && last_read == Kind::Delimiter) {
                Some((new, length)) => {
                    delimiter = new;
                    (Kind::Delimiter, length)
                }
                None if text.starts_with(delimiter) => (Kind::Delimiter, delimiter.len()),
                // PostgreSQL joins a string to the one before it, and reads it in the same way.
                None if dialect == Dialect::Postgres && last_read == EXTENDED && text.starts_with('\'') => {
                    (EXTENDED, quoted(text, true).ok_or_else(|| unclosed(text, line))?)
                }
                None => next(text, dialect, delimiter).ok_or_else(|| unclosed(text, line))?,
            };
        let token = Token { kind, text: &text[..length], line };
        last_read = if token.is_read() { kind } else { last_read };
        line += token.text.matches('\n').count();
        text = &text[length..];
        tokens.push(token);
    }
    Ok(tokens)
}

fn unclosed(text: &str, line: usize) -> Error {
    let start = text.split([MARK, '\n']).next().unwrap_or_default().trim_end();
    let message = format!("the quote or comment `{}` in line {line} of the SQL is not closed", shorten(start));
    Error::new(ErrorKind::Malformed, start, message, "close it")
}

/// The `DELIMITER //` line of MySQL's client, which dumps of procedures hold.
fn new_delimiter(text: &str) -> Option<(&str, usize)> {
    text.get(..10).filter(|start| start.eq_ignore_ascii_case("delimiter "))?;
    let line = text.lines().next()?;
    Some((
        line[10..].split_whitespace().next().filter(|new| !new.contains(|c: char| c == MARK || c.is_ascii_digit()))?,
        line.len(),
    ))
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || !c.is_ascii() || ['_', '$', MARK].contains(&c)
}

/// The first token's kind and length; nothing if it is never closed.
fn next(text: &str, dialect: Dialect, delimiter: &str) -> Option<(Kind, usize)> {
    let (is_postgres, is_mysql) = (dialect == Dialect::Postgres, dialect == Dialect::Mysql);
    let until = |stop: &dyn Fn(char) -> bool| text.find(stop).unwrap_or(text.len());
    let line = || (Kind::Comment, until(&|c| c == '\n' || c == '\r' && is_postgres));
    let string = |from, backslash_escapes| {
        Some((Kind::Text { backslash_escapes }, from + quoted(&text[from..], backslash_escapes)?))
    };
    match text.as_bytes() {
        [first, ..] if first.is_ascii_whitespace() => Some((Kind::Blank, until(&|c| !c.is_ascii_whitespace()))),
        [b'-', b'-', rest @ ..] if !is_mysql || rest.first().is_none_or(u8::is_ascii_whitespace) => Some(line()),
        [b'#', ..] if is_mysql => Some(line()),
        [b'/', b'*', rest @ ..] => {
            let is_hint = matches!(rest, [b'+' | b'!', ..] | [b'M', b'!', ..]);
            Some((if is_hint { Kind::Hint } else { Kind::Comment }, comment(text, is_postgres)?))
        }
        [b'\'', ..] => string(0, is_mysql),
        [b'"', ..] if is_mysql => string(0, true),
        [b'e' | b'E', b'\'', ..] if is_postgres => string(1, true),
        [b'u' | b'U', b'&', b'\'' | b'"', ..] if is_postgres => string(2, true),
        [b'n' | b'N' | b'x' | b'X' | b'b' | b'B', b'\'', ..] => string(1, is_mysql),
        [b'"', ..] => Some((Kind::QuotedName, quoted(text, false)?)),
        [b'`', ..] if !is_postgres => Some((Kind::QuotedName, quoted(text, false)?)),
        [b'[', ..] if dialect == Dialect::Sqlite => Some((Kind::QuotedName, text.find(']')? + 1)),
        [b'$', ..] if is_postgres && let Some(tag) = tag(text) => {
            Some((Kind::Body(tag.len()), text[tag.len()..].find(tag)? + 2 * tag.len()))
        }
        _ if text.starts_with(is_word) => {
            // A delimiter such as `$$` can touch a word, but never cuts a value's mark.
            let end = text.char_indices().find(|&(at, c)| !is_word(c) || text[at..].starts_with(delimiter));
            Some((Kind::Word, end.map_or(text.len(), |(at, _)| at)))
        }
        _ => Some((Kind::Sign, 1)),
    }
}

fn tag(text: &str) -> Option<&str> {
    let end = 1 + text[1..].find(|c| c == '$' || c == MARK || !is_word(c))?;
    (text[end..].starts_with('$') && !text.as_bytes()[1].is_ascii_digit()).then(|| &text[..=end])
}

fn quoted(text: &str, backslash_escapes: bool) -> Option<usize> {
    let (bytes, mut at) = (text.as_bytes(), 1);
    loop {
        at += match *bytes.get(at)? {
            b'\\' if backslash_escapes => 2,
            byte if byte != bytes[0] => 1,
            _ if bytes.get(at + 1) == Some(&bytes[0]) => 2,
            _ => return Some(at + 1),
        };
    }
}

fn comment(text: &str, nests: bool) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        (at, depth) = match text.as_bytes().get(at..at + 2)? {
            b"*/" => (at + 2, depth - 1),
            b"/*" if nests => (at + 2, depth + 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}

/// The tokens of each statement, without its delimiter and the blanks around it.
pub fn statements<'a, 't>(mut tokens: &'a [Token<'t>], dialect: Dialect) -> Vec<&'a [Token<'t>]> {
    let mut statements = Vec::new();
    while !tokens.is_empty() {
        let (whole, is_filled) = (&tokens[..length(tokens, dialect)], |token: &Token| token.kind != Kind::Blank);
        tokens = tokens.get(whole.len() + 1..).unwrap_or_default();
        if whole.iter().any(Token::is_read)
            && let Some((first, last)) = whole.iter().position(is_filled).zip(whole.iter().rposition(is_filled))
        {
            statements.push(&whole[first..=last]);
        }
    }
    statements
}

/// How many tokens the first statement has. A `;` in brackets, or in a routine's `BEGIN … END`, does not end it.
fn length(tokens: &[Token], dialect: Dialect) -> usize {
    let mut read = tokens.iter().enumerate().filter(|(_, token)| token.is_read()).peekable();
    let mut is_heading = read.peek().is_some_and(|(_, first)| first.is(&["create"]));
    let (mut is_routine, mut blocks, mut brackets, mut is_field) = (false, 0_usize, 0_usize, false);
    while let Some((at, token)) = read.next() {
        let mut is_before = |words: &[&str]| read.next_if(|(_, next)| next.is(words)).is_some();
        if token.kind == Kind::Delimiter && (token.text != ";" || blocks + brackets == 0) {
            return at;
        } else if is_heading && token.is(&["procedure", "function", "trigger", "event"]) {
            (is_routine, is_heading) = (true, false);
        } else if token.is(&["table", "view", "index"]) {
            is_heading = false;
        } else if token.is(&["(", ")"]) {
            brackets = if token.text == "(" { brackets + 1 } else { brackets.saturating_sub(1) };
        } else if !is_routine || is_field || brackets > 0 {
        } else if token.is(&["case"])
            || token.is(&["begin"]) && (dialect != Dialect::Postgres || is_before(&["atomic"]))
        {
            blocks += 1;
        } else if token.is(&["end"]) && !is_before(&["if", "loop", "while", "repeat"]) {
            is_before(&["case"]);
            blocks = blocks.saturating_sub(1);
        }
        is_field = token.is(&[".", "@"]);
    }
    tokens.len()
}
