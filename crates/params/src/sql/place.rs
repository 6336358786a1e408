//! Puts each value into a statement in the way that its place allows: bound, escaped, or checked as a name.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use sousa_model::shorten;
use sousa_model::sql::{Dialect, Value, escaped};

use super::lexer::{self, Kind, MARK, Token};
use super::position::{Place, Position, is_only_marks};
use super::types::{self, Declared};
use crate::{Error, ErrorKind, Piece, Result, Scope};

const DEEPEST_BODY: usize = 8;

#[derive(Clone, Copy)]
pub struct Placer<'a> {
    pub scope: &'a Scope<'a>,
    pub dialect: Dialect,
    pub types: &'a BTreeMap<String, Declared>,
    /// By the numbers that mark their places.
    pub pieces: &'a [Piece<'a>],
    /// How many `$$` bodies are around the statement.
    pub depth: usize,
}

/// One statement in its two forms.
#[derive(Default)]
pub struct Written {
    pub text: String,
    pub with_placeholders: String,
    pub values: Vec<Value>,
}

impl<'a> Placer<'a> {
    pub fn write(&self, tokens: &[Token]) -> Result<Written> {
        let mut written = Written::default();
        let mut position = Position::default();
        for (at, token) in tokens.iter().enumerate() {
            // Strings in a row are joined, and may then be read by the rules of the first.
            let is_before_string = || tokens[at + 1..].iter().find(|next| next.is_read()).is_some_and(Token::is_string);
            let same = match token.kind {
                _ if !token.text.contains(MARK) => Some(token.text.to_owned()),
                Kind::Word => match position.place(token, &tokens[at + 1..]) {
                    Place::Value if is_before_string() => {
                        let value = self.as_written(token.text);
                        let message = format!("`{value}` stands right before a string");
                        return Err(Error::new(ErrorKind::Malformed, &value, message, "put AS or an operator between"));
                    }
                    Place::Value => self.bind(token.text, false, &mut written).map(|()| None)?,
                    Place::Name => Some(self.name(token.text)?),
                    Place::Count => Some(self.count(token.text)?),
                },
                Kind::Text { .. }
                    if !position.last().is_some_and(Token::is_string)
                        && !is_before_string()
                        && let Some(inside) = whole_value(token.text) =>
                {
                    self.bind(inside, true, &mut written).map(|()| None)?
                }
                Kind::Text { backslash_escapes } => Some(self.in_quotes(token.text, backslash_escapes)?),
                Kind::QuotedName if !token.text.starts_with('[') => Some(self.in_quotes(token.text, false)?),
                Kind::Body(tag) => Some(self.body(token.text, tag, tokens, position.last())?),
                Kind::Comment => Some(self.as_written(token.text)),
                _ => Some(self.name(token.text)?),
            };
            written.text.extend(same.as_deref());
            written.with_placeholders.extend(same);
            position.pass(token);
        }
        Ok(written)
    }

    fn piece(&self, number: &str) -> (&'a str, &'a Piece<'a>) {
        let piece = &self.pieces[number.parse::<usize>().expect("only a number stands between two marks")];
        let (Piece::Value { name, .. } | Piece::Unknown { name, .. }) = piece else { unreachable!() };
        (name, piece)
    }

    /// Replaces each mark by what `put` makes of the text before it and the value. It says what else would fit.
    fn fill(&self, text: &str, put: impl Fn(&str, &str) -> std::result::Result<String, String>) -> Result<String> {
        let mut filled = String::new();
        for (at, part) in text.split(MARK).enumerate() {
            if at % 2 == 0 {
                filled += part;
                continue;
            }
            let (name, piece) = self.piece(part);
            if matches!(piece, Piece::Unknown { .. }) {
                self.scope.missing(name)?;
            }
            filled += &match piece.as_str() {
                value if self.scope.is_unfinished(value) => Ok(value.to_owned()),
                value if value.contains(MARK) => Err("text without a NUL character".into()),
                value => put(&filled, value),
            }
            .map_err(|wanted| self.refusal(text, part, &wanted))?;
        }
        Ok(filled)
    }

    fn refusal(&self, text: &str, number: &str, wanted: &str) -> Error {
        let (name, piece) = self.piece(number);
        let (value, place) = (shorten(piece.as_str()), self.as_written(text));
        let message = format!("`{name}` is `{value}`, but `{}` takes {wanted}", shorten(&place));
        let fix = format!("give it such a value or, to paste it as code, write !{{{name}}}");
        Error::new(ErrorKind::Refused, &format!("${{{name}}}"), message, fix)
    }

    fn as_written(&self, text: &str) -> String {
        let part = |(at, part): (usize, &str)| match at % 2 {
            0 => part.to_owned(),
            _ => format!("${{{}}}", self.piece(part).0.replace(|c: char| !is_name(c) && !".-".contains(c), "_")),
        };
        text.split(MARK).enumerate().map(part).collect()
    }

    fn bind(&self, marks: &str, is_quoted: bool, written: &mut Written) -> Result<()> {
        let (text, number) = (self.fill(marks, |_, value| Ok(value.into()))?, marks.trim_matches(MARK));
        let declared = (!number.contains(MARK)).then(|| self.types.get(self.piece(number).0)).flatten();
        let values = match declared.filter(|_| !self.scope.is_unfinished(&text)) {
            Some(&declared) => types::values(&text, declared).map_err(|wanted| self.refusal(marks, number, &wanted))?,
            None if is_quoted => vec![Value { text, kind: None }],
            None => vec![types::undeclared(&text, self.dialect)],
        };
        for (at, value) in values.into_iter().enumerate() {
            let gap = match written.text.as_bytes() {
                _ if at > 0 => Some(", "),
                [.., b' ' | b'\n' | b'('] => None,
                // In MySQL `--` begins a comment only before a space.
                [.., b'-', b'-'] => Some("/**/"),
                // Without one, `1-${n}` could begin a comment too.
                _ => Some(" "),
            };
            let placeholder = match self.dialect {
                Dialect::Postgres => format!("${}", written.values.len() + 1),
                Dialect::Mysql | Dialect::Sqlite => "?".into(),
            };
            written.text.extend(gap.into_iter().chain([&*types::literal(&value, self.dialect)]));
            written.with_placeholders.extend(gap.into_iter().chain([&*placeholder]));
            written.values.push(value);
        }
        Ok(())
    }

    fn name(&self, text: &str) -> Result<String> {
        self.fill(text, |_, value| {
            let is_whole = value.split('.').all(|part| !part.is_empty() && part.chars().all(is_name));
            // `t${suffix}` may have none.
            let fits = is_whole || value.is_empty() && !is_only_marks(text);
            fits.then(|| value.into()).ok_or_else(|| "a name of letters, digits and `_`".into())
        })
    }

    fn count(&self, text: &str) -> Result<String> {
        self.fill(text, |_, value| {
            value.trim().parse::<u64>().map(|count| count.to_string()).map_err(|_| "a count of rows".into())
        })
    }

    fn in_quotes(&self, text: &str, backslash_escapes: bool) -> Result<String> {
        let quote = text.chars().last().unwrap_or('\'');
        self.fill(text, |before, value| {
            if backslash_escapes && (before.len() - before.trim_end_matches('\\').len()) % 2 == 1 {
                return Err("no value right after a single backslash".into());
            }
            Ok(escaped(value, quote, backslash_escapes))
        })
    }

    /// After `DO` or a routine's `AS` it is code, whose values become literals. Elsewhere it is a string.
    fn body(&self, text: &str, tag: usize, statement: &[Token], before: Option<&Token>) -> Result<String> {
        let (tag, inside) = (&text[..tag], &text[tag..text.len() - tag]);
        let read: Vec<&Token> = statement.iter().filter(|token| token.is_read()).collect();
        let is_foreign =
            |pair: &[&Token]| pair[0].is(&["language"]) && !pair[1].is(&["sql", "plpgsql", "'sql'", "'plpgsql'"]);
        let filled = if !read[0].is(&["do"]) && !before.is_some_and(|before| before.is(&["as"])) {
            self.fill(inside, |_, value| Ok(value.into()))?
        } else if read.windows(2).any(is_foreign) {
            self.name(inside)?
        } else if self.depth == DEEPEST_BODY {
            let message = format!("a value stands more than {DEEPEST_BODY} bodies deep");
            return Err(Error::new(ErrorKind::Malformed, tag, message, "pass it to the inner code as an argument"));
        } else {
            Placer { depth: self.depth + 1, ..*self }.write(&lexer::tokens(inside, self.dialect)?)?.text
        };
        // A value could hold the tag, and so end the body.
        let is_free = |tag: &String| format!("{filled}{tag}").find(tag) == Some(filled.len());
        let unlikely = BuildHasherDefault::<DefaultHasher>::default().hash_one(&filled) >> 1;
        let mut tags = [tag.to_owned()].into_iter().chain((unlikely..).map(|number| format!("$v{number}$")));
        let tag = tags.find(is_free).expect("no text holds every tag");
        Ok(format!("{tag}{filled}{tag}"))
    }
}

fn is_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The inside of `'${x}'`.
fn whole_value(text: &str) -> Option<&str> {
    text.strip_prefix('\'')?.strip_suffix('\'').filter(|inside| is_only_marks(inside))
}
