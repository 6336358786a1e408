//! Here-documents.

use std::ops::Range;

use super::lexer::{self, Place};
use super::variables::{Variables, is_identifier, is_inert};
use crate::{Piece, Result};

/// A `<<WORD` whose body starts at the next line.
pub struct Heredoc {
    /// Where WORD stands in the rewritten script.
    pub word: Range<usize>,
    delimiter: String,
    quoted: bool,
    strip_tabs: bool,
}

/// A heredoc's body and last line, rewritten.
pub struct Body {
    pub text: String,
    /// How much of the script it replaces.
    pub length: usize,
    /// What WORD must become.
    pub word: Option<String>,
}

impl Heredoc {
    /// Reads the `<<WORD` that `text` starts with and tells its length. It will be written out at `offset`.
    pub fn open(text: &str, offset: usize) -> (Heredoc, usize) {
        let strip_tabs = text.starts_with("<<-");
        let start = text.len() - text[2 + usize::from(strip_tabs)..].trim_start_matches([' ', '\t']).len();
        let (mut delimiter, mut quote, mut escaped, mut end) = (String::new(), None, false, text.len());
        for (at, c) in text[start..].char_indices() {
            match (quote, c) {
                _ if std::mem::take(&mut escaped) => delimiter.push(c),
                (None, '\\') => escaped = true,
                (None, '\'' | '"') => quote = Some(c),
                (Some(open), _) if c == open => quote = None,
                (None, ' ' | '\t' | ';' | '&' | '|' | '<' | '>' | '(' | ')' | '`') | (_, '\n') => {
                    end = start + at;
                    break;
                }
                _ => delimiter.push(c),
            }
        }
        let quoted = delimiter != text[start..end];
        (Heredoc { word: offset + start..offset + end, delimiter, quoted, strip_tabs }, end)
    }

    /// Rewrites the body that `text` starts with.
    pub fn body(&self, text: &str, variables: &mut Variables, depth: usize) -> Result<Body> {
        let is_last = |line: &str| {
            let line = line.strip_suffix('\n').unwrap_or(line);
            self.delimiter == if self.strip_tabs { line.trim_start_matches('\t') } else { line }
        };
        let end: usize = text.split_inclusive('\n').take_while(|line| !is_last(line)).map(str::len).sum();
        let (body, last) = (&text[..end], text[end..].split_inclusive('\n').next().unwrap_or(""));
        let length = end + last.len();
        if !self.quoted {
            return Ok(Body {
                text: lexer::rewrite(body, Place::Heredoc, variables, depth)? + last,
                length,
                word: None,
            });
        }

        let pieces = variables.scope.pieces(body)?;
        for piece in &pieces {
            if let Piece::Unknown { name, .. } = piece {
                variables.scope.doubt_unexpanded(name);
            }
        }
        for (at, _) in body.match_indices('$') {
            variables.offer(&body[at..])?;
        }
        let needs_variable = |piece: &Piece| match piece {
            Piece::Value { .. } => true,
            Piece::Time(time) => !is_inert(time),
            _ => false,
        };
        if !pieces.iter().any(needs_variable) {
            return Ok(Body { text: pieces.iter().map(Piece::as_str).chain([last]).collect(), length, word: None });
        }

        // Nothing expands under a quoted word. So the word loses its quotes, and all but the parameters is escaped.
        let mut text = String::new();
        for piece in pieces {
            match piece {
                Piece::Value { name, value } => text += &format!("${{{}}}", variables.bind(&name, value, false)?),
                other => text += &other.as_str().replace('\\', r"\\").replace('$', r"\$").replace('`', r"\`"),
            }
        }
        let word = if is_identifier(&self.delimiter) { &self.delimiter } else { "SOUSA_HEREDOC_END" };
        Ok(Body { text: format!("{text}{word}\n"), length, word: Some(word.to_owned()) })
    }
}
