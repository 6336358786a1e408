//! Finds `${name}`, `!{name}` and `$[time]` in text.

use std::borrow::Cow;
use std::rc::Rc;

use sousa_model::{SECRET_PREFIX, shorten};

use crate::{Error, ErrorKind, Result, Scope, time};

/// Nothing longer is a reference. The bound also keeps text full of unclosed brackets quick to read.
const MAX_REFERENCE: usize = 512;

/// What a stretch of text stands for.
#[derive(Debug)]
pub enum Piece<'t> {
    /// Characters that the author wrote.
    Text(&'t str),
    /// `${name}`: data, which must stay data wherever it lands.
    Value { name: Cow<'t, str>, value: Rc<str> },
    /// `$[…]` made only of what the author wrote.
    Time(String),
    /// `!{name}`: pasted on purpose.
    Code(Rc<str>),
    /// `${name}` with no value.
    Unknown { name: Cow<'t, str>, written: &'t str },
}

impl Piece<'_> {
    pub fn as_str(&self) -> &str {
        match self {
            Piece::Text(text) | Piece::Unknown { written: text, .. } => text,
            Piece::Value { value, .. } | Piece::Code(value) => value,
            Piece::Time(time) => time,
        }
    }
}

impl Scope<'_> {
    /// Expands plain text, in which every name must have a value.
    pub fn expand(&self, text: &str) -> Result<String> {
        Ok(self.known_pieces(text)?.iter().map(Piece::as_str).collect())
    }

    /// Like [`Scope::pieces`], where every name must have a value.
    pub fn known_pieces<'t>(&self, text: &'t str) -> Result<Vec<Piece<'t>>> {
        let pieces = self.pieces(text)?;
        for piece in &pieces {
            if let Piece::Unknown { name, .. } = piece {
                self.missing(name)?;
            }
        }
        Ok(pieces)
    }

    /// Cuts text at its references, for a caller that must escape values to suit their place.
    pub fn pieces<'t>(&self, text: &'t str) -> Result<Vec<Piece<'t>>> {
        self.cut(text, &['$', '!'])
    }

    /// Pastes each `!{name}` and leaves the rest, so that a script is then read with its pasted code in place.
    pub(crate) fn paste_code<'t>(&self, text: &'t str) -> Result<Cow<'t, str>> {
        if !text.contains("!{") {
            return Ok(text.into());
        }
        Ok(self.cut(text, &['!'])?.iter().map(Piece::as_str).collect())
    }

    fn cut<'t>(&self, text: &'t str, sigils: &[char]) -> Result<Vec<Piece<'t>>> {
        let (mut pieces, mut done, mut at) = (Vec::new(), 0, 0);
        while let Some(found) = text[at..].find(sigils) {
            at += found;
            let Some((piece, length)) = self.reference(&text[at..])? else {
                at += 1;
                continue;
            };
            self.charge(piece.as_str().len(), &text[at..at + length])?;
            pieces.extend((done < at).then(|| Piece::Text(&text[done..at])));
            pieces.push(piece);
            at += length;
            done = at;
        }
        pieces.extend((done < text.len()).then(|| Piece::Text(&text[done..])));
        Ok(pieces)
    }

    /// Reads the reference that `text` starts with, if it does, and tells how long it is.
    pub(crate) fn reference<'t>(&self, text: &'t str) -> Result<Option<(Piece<'t>, usize)>> {
        match text.as_bytes() {
            [b'$', b'$', b'{' | b'[', ..] => Ok(Some((Piece::Text(&text[1..3]), 3))),
            // The marker that passes an output on. Its value may hold references of its own.
            _ if text.starts_with("${setValue(") => Ok(None),
            [b'$' | b'!', b'{', ..] => self.name_reference(text),
            [b'$', b'[', ..] => self.time_reference(text),
            _ => Ok(None),
        }
    }

    fn name_reference<'t>(&self, text: &'t str) -> Result<Option<(Piece<'t>, usize)>> {
        let Some(written) = closed(text, b'{', b'}') else { return Ok(None) };
        let body = &written[2..written.len() - 1];
        let name = match body.find('$') {
            None => Cow::from(body),
            // A name may be built from others, as in `${url_${region}}`. `${a:-${b}}` is the shell's, not a name.
            Some(at) if body[..at].chars().all(|c| c.is_alphanumeric() || "_.-".contains(c)) => {
                self.pieces(body)?.iter().map(Piece::as_str).collect()
            }
            Some(_) => return Ok(None),
        };
        if name.starts_with(SECRET_PREFIX) && !body.starts_with(SECRET_PREFIX) {
            let message = format!("`{written}` would let a value choose a secret");
            return Err(Error::new(ErrorKind::Refused, written, message, "start the name with `secret.` itself"));
        }
        let piece = match (self.get(&name)?, text.starts_with('!')) {
            (Some(value), false) => Piece::Value { name, value },
            (Some(value), true) => Piece::Code(value),
            (None, false) if !name.is_empty() => Piece::Unknown { name, written },
            (None, _) => return Ok(None),
        };
        Ok(Some((piece, written.len())))
    }

    fn time_reference<'t>(&self, text: &'t str) -> Result<Option<(Piece<'t>, usize)>> {
        let Some(written) = closed(text, b'[', b']') else {
            if text.starts_with("$[yyyyMM") || text.starts_with("$[yyyy-MM") {
                self.warn(Error::new(
                    ErrorKind::Doubtful,
                    &text[..8],
                    "this time expression is not closed",
                    "end it with `]`",
                ));
            }
            return Ok(None);
        };
        let body = &written[2..written.len() - 1];
        if body.contains('[') {
            return Ok(None);
        }
        let pieces = self.pieces(body)?;
        let expanded: String = pieces.iter().map(Piece::as_str).collect();
        if expanded.contains('$') || expanded.len() > MAX_REFERENCE {
            return Ok(None);
        }
        let mut doubts = Vec::new();
        let value = time::evaluate(&expanded, self.time, written, &mut doubts);
        if !pieces.iter().any(|piece| matches!(piece, Piece::Value { .. })) {
            doubts.into_iter().for_each(|doubt| self.warn(doubt));
            // A preview goes on, so that one check reports all of a script's mistakes.
            if let (Err(error), true) = (&value, self.preview) {
                self.warn(error.clone());
                return Ok(None);
            }
            return Ok(value?.map(|value| (Piece::Time(value), written.len())));
        }
        // `$[yyyyMMdd-${n}]` with a blank, negative or wordy `n` would print a wrong date, and no one could be warned.
        let broken = match &value {
            Ok(Some(_)) => expanded.ends_with(['+', '-']) || expanded.contains("--") || expanded.contains("+-"),
            Ok(None) => !doubts.is_empty(),
            Err(_) => true,
        };
        if broken {
            let message = format!("`{written}` becomes `$[{}]`, which is no valid time expression", shorten(&expanded));
            let fix = value.err().map_or("give its parameters whole numbers from 0 up".into(), |error| error.fix);
            return Err(Error::new(ErrorKind::Refused, written, message, fix));
        }
        Ok(value?.map(|value| (Piece::Value { name: written.into(), value: value.into() }, written.len())))
    }
}

/// The text before the first `${…}` or `$[…]`, that reference as it is written, and the text after it.
pub fn split_at_reference(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices('$').find_map(|(at, _)| {
        let written = match text.as_bytes()[at + 1..] {
            [b'{', ..] | [b'$', b'{', ..] => closed(&text[at..], b'{', b'}'),
            [b'[', ..] | [b'$', b'[', ..] => closed(&text[at..], b'[', b']'),
            _ => None,
        }?;
        Some((&text[..at], written, &text[at + written.len()..]))
    })
}

/// Whether `rest` goes on a regular expression such as `\$[ds]`, rather than a path such as `C:\$[yyyy]`.
pub(crate) fn is_regex_class(before: &str, rest: &str) -> bool {
    let class = rest.starts_with("$[").then(|| closed(rest, b'[', b']')).flatten();
    before.ends_with('\\')
        && class.is_some_and(|class| !["yy", "MM", "dd", "HH"].iter().any(|field| class.contains(field)))
}

/// The start of `text` up to the bracket that closes its first one, on the same line.
fn closed(text: &str, open: u8, close: u8) -> Option<&str> {
    let mut depth = 0;
    for (at, byte) in text.bytes().enumerate().take(MAX_REFERENCE) {
        match byte {
            b'\n' => return None,
            _ if byte == open && depth == 4 => return None,
            _ if byte == open => depth += 1,
            _ if byte == close && depth == 1 => return Some(&text[..=at]),
            _ if byte == close => depth -= 1,
            _ => {}
        }
    }
    None
}
