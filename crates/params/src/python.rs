//! Puts parameters into a Python script, as literals that spell their exact characters.

use std::fmt::Write;
use std::ops::Range;

use sousa_model::{SECRET_PREFIX, shorten};

use crate::reference::is_regex_class;
use crate::{Error, ErrorKind, Piece, Result, Scope};

#[derive(Clone, Copy)]
enum Place<'t> {
    Code,
    /// Between the braces of an f-string, inside this many brackets.
    Field {
        brackets: usize,
    },
    /// After the colon of such a field.
    Format,
    /// `start` is where its content begins in the rewritten script.
    Text {
        prefix: &'t str,
        quote: &'t str,
        start: usize,
    },
}

pub fn render(script: &str, scope: &Scope) -> Result<String> {
    let script = scope.paste_code(script)?;
    let mut lexer = Lexer {
        script: &script,
        at: 0,
        out: String::new(),
        place: Place::Code,
        outer: Vec::new(),
        inserted: Vec::new(),
        scope,
    };
    while lexer.at < script.len() {
        lexer.step()?;
    }
    Ok(lexer.out)
}

struct Lexer<'t, 's> {
    script: &'t str,
    at: usize,
    out: String,
    place: Place<'t>,
    outer: Vec<Place<'t>>,
    /// Where values stand in the string that is open.
    inserted: Vec<Range<usize>>,
    scope: &'s Scope<'s>,
}

impl<'t> Lexer<'t, '_> {
    fn step(&mut self) -> Result<()> {
        let rest = &self.script[self.at..];
        let byte = rest.as_bytes()[0];
        match (self.place, byte) {
            (_, b'$') => return self.dollar(rest),
            (Place::Text { prefix, quote, .. }, _) => self.text(rest, prefix, quote),
            (Place::Format, b'{') => self.enter(1, Place::Field { brackets: 0 }),
            (Place::Format | Place::Field { brackets: 0 }, b'}') => self.leave(1),
            (Place::Format, _) => self.copy(1),
            (Place::Code, b'#') => self.copy(rest.find('\n').unwrap_or(rest.len())),
            (_, b'\'' | b'"') => {
                let quote = if rest.as_bytes().starts_with(&[byte; 3]) { &rest[..3] } else { &rest[..1] };
                let before = &self.script[..self.at];
                let word = &before[before.trim_end_matches(is_word).len()..];
                let prefix = if word.len() <= 2 && word.chars().all(|c| "rbuftRBUFT".contains(c)) { word } else { "" };
                self.enter(quote.len(), Place::Text { prefix, quote, start: self.out.len() + quote.len() });
            }
            (Place::Field { brackets }, _) => {
                self.place = match byte {
                    b':' if brackets == 0 => Place::Format,
                    b'(' | b'[' | b'{' => Place::Field { brackets: brackets + 1 },
                    b')' | b']' | b'}' => Place::Field { brackets: brackets.saturating_sub(1) },
                    _ => self.place,
                };
                self.copy(1);
            }
            (Place::Code, _) => self.copy(1),
        }
        Ok(())
    }

    fn text(&mut self, rest: &str, prefix: &str, quote: &str) {
        let formats = prefix.contains(['f', 'F', 't', 'T']);
        match rest.as_bytes() {
            _ if rest.starts_with(quote) => {
                self.protect_from_formatting(rest[quote.len()..].trim_start_matches(' '));
                self.leave(quote.len());
            }
            [b'\\', b'$', ..] if is_regex_class("\\", &rest[1..]) => self.copy(2),
            // A backslash hides neither a reference nor a field.
            [b'\\', b'$' | b'{', ..] => self.copy(1),
            [b'\\', ..] => self.copy(2),
            [b'{', b'{', ..] if formats => self.copy(2),
            [b'{', ..] if formats => self.enter(1, Place::Field { brackets: 0 }),
            _ => self.copy(1),
        }
    }

    /// A string that `%` or `.format` follows is a template, in which values must still stand for themselves.
    fn protect_from_formatting(&mut self, after: &str) {
        let special: &[&str] = match after {
            _ if after.starts_with('%') => &["%"],
            _ if after.starts_with(".format(") => &["\\x7b", "\\x7d"],
            _ => &[],
        };
        for range in std::mem::take(&mut self.inserted).into_iter().rev().filter(|_| !special.is_empty()) {
            let doubled = special
                .iter()
                .fold(self.out[range.clone()].to_owned(), |text, mark| text.replace(mark, &mark.repeat(2)));
            self.out.replace_range(range, &doubled);
        }
    }

    fn dollar(&mut self, rest: &'t str) -> Result<()> {
        let (piece, length) = match self.scope.reference(rest)? {
            Some((Piece::Unknown { name, .. }, _)) if !matches!(self.place, Place::Text { .. }) => {
                self.copy(1);
                return self.scope.missing(&name);
            }
            // Inside a string it may be a template of the script's own.
            Some((Piece::Unknown { name, .. }, _)) => {
                self.scope.doubt_unexpanded(&name);
                self.copy(1);
                return Ok(());
            }
            None => {
                self.copy(1);
                return Ok(());
            }
            Some(found) => found,
        };
        let written = &rest[..length];
        self.scope.charge(piece.as_str().len(), written)?;
        self.at += length;
        match (self.place, &piece) {
            // `$${x}` in an f-string: the braces are text too.
            (Place::Text { prefix, .. }, Piece::Text("${")) if prefix.contains(['f', 'F', 't', 'T']) => {
                let name = rest[length..].chars().take_while(|&c| is_word(c) || c == '.').map(char::len_utf8).sum();
                let closes = rest[length + name..].starts_with('}');
                self.out += "${{";
                self.copy(name);
                self.out += if closes { "}" } else { "" };
            }
            (_, Piece::Text(text)) => self.out += text,
            (Place::Text { prefix, quote, start }, _) => {
                self.put_in_text(piece.as_str(), written, prefix, quote, start)?
            }
            // `$[MM]` is a number in every month.
            (_, Piece::Time(time)) if !self.out.ends_with(is_word) => {
                self.put_in_code(&time.parse::<u64>().map_or(time.clone(), |number| number.to_string()), written)?;
            }
            _ => self.put_in_code(piece.as_str(), written)?,
        }
        Ok(())
    }

    fn put_in_text(&mut self, value: &str, written: &str, prefix: &str, quote: &str, start: usize) -> Result<()> {
        let bytes = prefix.contains(['b', 'B']);
        let escaped = escape(value, bytes);
        if escaped != value && self.outer.len() > 1 {
            return Err(refusal(written, value, "inside an f-string's braces", "assign it to a variable first"));
        }
        let backslashes = self.out[start..].bytes().rev().take_while(|&byte| byte == b'\\').count();
        let mut from = self.out.len();
        if !prefix.contains(['r', 'R']) {
            // A lone backslash before the reference was a plain character, and must not start an escape now.
            self.out += if backslashes % 2 == 1 { "\\" } else { "" };
            self.out += &escaped;
        } else if escaped == value && backslashes == 0 {
            self.out += value;
        } else {
            // A raw string has no escapes, so it is closed, joined to a plain one and opened again. It cannot be
            // closed right after a backslash or a quote; those move into the plain one.
            let kept = start + self.out[start..].trim_end_matches(['\\', '\'', '"']).len();
            let moved = escape(&self.out.split_off(kept), bytes);
            from = kept;
            let plain = prefix.replace(['r', 'R'], "");
            self.out += &format!("{quote} {plain}'{moved}{escaped}' {prefix}{quote}");
            self.place = match self.place {
                Place::Text { prefix, quote, .. } => Place::Text { prefix, quote, start: self.out.len() },
                other => other,
            };
        }
        self.inserted.push(from..self.out.len());
        Ok(())
    }

    /// Outside a string a number is a number, `true` and `false` are booleans, and all else is a string.
    fn put_in_code(&mut self, value: &str, written: &str) -> Result<()> {
        let joins = |c: char| is_word(c) || c == '.';
        let in_word = self.out.ends_with(joins) || self.script[self.at..].starts_with(is_word);
        let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let unsigned = value.strip_prefix('-').unwrap_or(value);
        let is_number = value.parse::<f64>().is_ok_and(f64::is_finite) && !written[2..].starts_with(SECRET_PREFIX);
        // `007`, `+86138` and `12e45` are as likely to be codes, and neither reading may be chosen silently.
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
        let is_decimal = is_digits(whole) && is_digits(fraction) && (whole == "0" || !whole.starts_with('0'));
        self.out += &match (value, self.place) {
            _ if in_word || matches!(self.place, Place::Format) => {
                match is_digits(value) || self.scope.is_unfinished(value) {
                    true => value.to_owned(),
                    false => {
                        return Err(refusal(
                            written,
                            value,
                            "as part of a word",
                            "put it in quotes, or paste it with !{…}",
                        ));
                    }
                }
            }
            _ if is_number && !is_decimal => {
                return Err(refusal(
                    written,
                    value,
                    "as a number",
                    "put it in quotes, and inside int(…) or float(…) for its number",
                ));
            }
            _ if is_number && value == unsigned => value.to_owned(),
            _ if is_number => format!("({value})"),
            ("true" | "True", _) => "True".into(),
            ("false" | "False", _) => "False".into(),
            // Before Python 3.12 a field can hold neither backslashes nor its string's quotes.
            (_, Place::Field { .. }) => format!("bytes({:?}).decode()", value.as_bytes()),
            _ => format!("'{}'", escape(value, false)),
        };
        Ok(())
    }

    fn copy(&mut self, bytes: usize) {
        let end = self.script.ceil_char_boundary(self.at + bytes);
        self.out += &self.script[self.at..end];
        self.at = end;
    }

    fn enter(&mut self, bytes: usize, place: Place<'t>) {
        self.copy(bytes);
        self.outer.push(std::mem::replace(&mut self.place, place));
    }

    fn leave(&mut self, bytes: usize) {
        self.copy(bytes);
        self.place = self.outer.pop().unwrap_or(Place::Code);
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn refusal(written: &str, value: &str, place: &str, fix: &str) -> Error {
    let message = format!("`{written}` is `{}`, which would not stay text {place}", shorten(value));
    Error::new(ErrorKind::Refused, written, message, fix)
}

/// Spells a value so that it means the same in any string that is not raw, whatever its quotes or prefix.
pub fn escape(value: &str, bytes: bool) -> String {
    let mut escaped = String::with_capacity(value.len());
    for c in value.chars() {
        if c.is_ascii_control() || "\\'\"{}".contains(c) || (bytes && !c.is_ascii()) {
            for byte in c.encode_utf8(&mut [0; 4]).bytes() {
                let _ = write!(escaped, "\\x{byte:02x}");
            }
        } else {
            escaped.push(c);
        }
    }
    escaped
}
