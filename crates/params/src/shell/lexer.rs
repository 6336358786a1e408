//! Follows a shell script's quoting, and rewrites each reference to suit its place.

use std::rc::Rc;

use sousa_model::SECRET_PREFIX;

use super::heredoc::Heredoc;
use super::variables::{Variables, is_identifier, is_identifier_byte, is_inert};
use crate::reference::is_regex_class;
use crate::{Error, ErrorKind, Origin, Piece, Result};

const MAX_HEREDOC_DEPTH: usize = 32;

/// Between `[[` and `]]`, these read their operands as arithmetic.
const COMPARISONS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

/// Looking further from every word would make a very long line quadratic.
const LOOK_AHEAD: usize = 500;

fn near(text: &str) -> &str {
    &text[..text.ceil_char_boundary(LOOK_AHEAD)]
}

/// Whether bash may read a value as arithmetic or as a variable's name in a command with this word and these after it.
fn evaluates(word: &str, after: &str) -> bool {
    let command = || near(after).split(['\n', ';', '<', '|', '&']).next().unwrap_or("");
    let line = || command().split_whitespace();
    let is_computed_name = |word: &str| word.split('=').next().is_some_and(|name| name.contains(['$', '[']));
    match word {
        "let" => true,
        "declare" | "typeset" | "local" | "readonly" | "read" | "mapfile" | "unset"
            if command().len() >= LOOK_AHEAD =>
        {
            true
        }
        "declare" | "typeset" | "local" | "readonly" => {
            line().any(|word| is_computed_name(word) || word.starts_with('-') && word.contains(['i', 'n', 'a', 'A']))
        }
        "read" | "mapfile" | "unset" => line().any(is_computed_name),
        "-v" => line().take(1).any(is_computed_name),
        _ => after.starts_with('['),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// Commands, up to `closer`. A `)` closes nothing while parentheses or a `case` are open.
    Code {
        closer: Option<u8>,
        parens: usize,
        cases: usize,
    },
    Arithmetic {
        parens: usize,
    },
    Single,
    /// `$'…'`
    Ansi,
    Double,
    /// The rest of `${name…}`. In `"${a:-'b'}"` single quotes are plain characters.
    Braces {
        single_quotes: bool,
    },
    Heredoc,
}

impl Place {
    pub fn code(closer: Option<u8>) -> Place {
        Place::Code { closer, parens: 0, cases: 0 }
    }

    fn has_single_quotes(self) -> bool {
        matches!(self, Place::Code { .. } | Place::Arithmetic { .. } | Place::Braces { single_quotes: true })
    }
}

pub fn rewrite(text: &str, place: Place, variables: &mut Variables, depth: usize) -> Result<String> {
    if depth > MAX_HEREDOC_DEPTH {
        let message = format!("heredocs nest more than {MAX_HEREDOC_DEPTH} deep");
        return Err(Error::new(ErrorKind::Malformed, "<<", message, "move the inner ones into a file"));
    }
    let out = String::with_capacity(text.len());
    let (outer, heredocs) = (Vec::new(), Vec::new());
    let mut lexer =
        Lexer { rest: text, out, place, outer, heredocs, word_start: true, in_test: false, variables, depth };
    while !lexer.rest.is_empty() {
        lexer.step()?;
    }
    Ok(lexer.out)
}

struct Lexer<'t, 'v, 's> {
    rest: &'t str,
    out: String,
    place: Place,
    outer: Vec<Place>,
    /// Opened on this line.
    heredocs: Vec<Heredoc>,
    word_start: bool,
    /// Between `[[` and `]]`.
    in_test: bool,
    variables: &'v mut Variables<'s>,
    depth: usize,
}

impl Lexer<'_, '_, '_> {
    fn step(&mut self) -> Result<()> {
        let word_start = std::mem::take(&mut self.word_start);
        match (self.place, self.rest.as_bytes()[0]) {
            (_, b'$') => return self.dollar(),
            (Place::Single | Place::Ansi, b'\'') | (Place::Double, b'"') | (Place::Braces { .. }, b'}') => self.leave(),
            (Place::Single, _) => self.copy(1),
            (_, b'\\') => {
                self.word_start = word_start && self.rest[1..].starts_with('\n');
                self.copy(2);
            }
            (Place::Ansi, _) => self.copy(1),
            (Place::Code { closer: Some(b'`'), .. }, b'`') => self.leave(),
            (_, b'`') => self.enter(1, Place::code(Some(b'`'))),
            (place, b'\'') if place.has_single_quotes() => self.enter(1, Place::Single),
            (place, b'"') if place != Place::Heredoc => self.enter(1, Place::Double),
            (Place::Code { .. }, byte) => return self.code(byte, word_start),
            (Place::Arithmetic { parens }, byte) => return self.arithmetic(byte, parens),
            _ => self.copy(1),
        }
        Ok(())
    }

    fn code(&mut self, byte: u8, word_start: bool) -> Result<()> {
        let Place::Code { closer, parens, cases } = &mut self.place else { return Ok(()) };
        self.word_start = b" \t\n;&|()".contains(&byte);
        match byte {
            b'#' if word_start => {
                let ends: &[char] = if *closer == Some(b'`') { &['\n', '`'] } else { &['\n'] };
                self.copy(self.rest.find(ends).unwrap_or(self.rest.len()));
            }
            b'(' if self.rest.starts_with("((") => self.enter(2, Place::Arithmetic { parens: 2 }),
            b')' if *parens == 0 && *cases == 0 && *closer == Some(b')') => self.leave(),
            b'(' | b')' => {
                *parens = if byte == b'(' { *parens + 1 } else { parens.saturating_sub(1) };
                self.copy(1);
            }
            b'<' if self.rest.starts_with("<<<") => self.copy(3),
            b'<' if self.rest.starts_with("<<") => {
                let (heredoc, length) = Heredoc::open(self.rest, self.out.len());
                self.heredocs.push(heredoc);
                self.copy(length);
            }
            b'\n' => {
                self.copy(1);
                return self.heredoc_bodies();
            }
            _ if word_start && (byte == b'-' || is_identifier_byte(byte)) => {
                let length = self.rest.bytes().take_while(|&byte| byte == b'-' || is_identifier_byte(byte)).count();
                let (word, after) = self.rest.split_at(length);
                let starts_command = || {
                    let before = self.out.trim_end_matches([' ', '\t']);
                    before.ends_with(['\n', ';', '(', ')', '&', '|', '{'])
                        || ["do", "then", "else"].iter().any(|keyword| before.ends_with(keyword))
                };
                match word {
                    "case" if starts_command() => *cases += 1,
                    "esac" => *cases = cases.saturating_sub(1),
                    _ if after.starts_with('=') => _ = self.variables.assigned.insert(word.to_owned()),
                    _ if self.variables.evaluates => {}
                    _ => {
                        self.variables.evaluates |=
                            evaluates(word, after) || self.in_test && COMPARISONS.contains(&word)
                    }
                }
                self.copy(length);
            }
            _ => {
                // `a=([i]=x)` has an index too.
                self.variables.evaluates |= self.rest.starts_with("]=");
                let opens = self.rest.strip_prefix("[[").is_some_and(|after| after.starts_with(char::is_whitespace));
                self.in_test = opens || self.in_test && !(word_start && self.rest.starts_with("]]"));
                self.copy(1);
            }
        }
        Ok(())
    }

    fn arithmetic(&mut self, byte: u8, parens: usize) -> Result<()> {
        self.variables.evaluates = true;
        match byte {
            b')' if parens == 1 => self.leave(),
            b'(' | b')' => {
                self.place = Place::Arithmetic { parens: if byte == b'(' { parens + 1 } else { parens - 1 } };
                self.copy(1);
            }
            _ if is_identifier_byte(byte) => return self.plain_name(0),
            _ => self.copy(1),
        }
        Ok(())
    }

    fn heredoc_bodies(&mut self) -> Result<()> {
        let mut bodies = Vec::new();
        for heredoc in std::mem::take(&mut self.heredocs) {
            let body = heredoc.body(self.rest, self.variables, self.depth + 1)?;
            self.rest = &self.rest[body.length..];
            bodies.push((heredoc.word, body));
        }
        for (range, body) in bodies.iter().rev() {
            if let Some(word) = &body.word {
                self.out.replace_range(range.clone(), word);
            }
        }
        self.out.extend(bodies.iter().map(|(_, body)| body.text.as_str()));
        Ok(())
    }

    fn dollar(&mut self) -> Result<()> {
        let expands = !matches!(self.place, Place::Single | Place::Ansi);
        let is_escaped = !expands && is_regex_class(&self.out, self.rest);
        match if is_escaped { None } else { self.variables.scope.reference(self.rest)? } {
            Some((Piece::Unknown { name, .. }, _)) => self.doubt_unknown(&name, expands),
            Some((piece, length)) => {
                self.rest = &self.rest[length..];
                return self.put(piece, expands);
            }
            None => {}
        }
        if !expands {
            self.variables.offer(self.rest)?;
            self.copy(1);
            return Ok(());
        }
        match self.rest.as_bytes()[1..] {
            // The shell would refuse this as a bad substitution; sousa wants it printed.
            _ if self.rest.starts_with("${setValue(") => {
                self.escape_dollar();
                self.copy(2);
            }
            [b'{', ..] => return self.braces(),
            [b'(', b'(', ..] => self.enter(3, Place::Arithmetic { parens: 2 }),
            [b'(', ..] => self.enter(2, Place::code(Some(b')'))),
            [b'\'', ..] if self.place.has_single_quotes() => self.enter(2, Place::Ansi),
            [b'$' | b'#', ..] => self.copy(2),
            [byte, ..] if is_identifier_byte(byte) => return self.plain_name(1),
            _ => {
                self.variables.evaluates |= self.rest.starts_with("$[");
                self.copy(1);
            }
        }
        Ok(())
    }

    /// An unknown name is the shell's own, unless it is one slip away from a built-in, as no shell variable is.
    fn doubt_unknown(&self, name: &str, expands: bool) {
        let stem = name.split(|c: char| !c.is_alphanumeric() && c != '.').next().unwrap_or(name);
        if name.starts_with("system.") && self.variables.scope.origin(stem).is_none() {
            // Only a preview can warn. In a real run the shell stops at the bad substitution itself.
            let _ = self.variables.scope.missing(name);
        } else if !expands {
            self.variables.scope.doubt_unexpanded(name);
        }
    }

    fn put(&mut self, piece: Piece, expands: bool) -> Result<()> {
        let (name, value) = match piece {
            Piece::Value { name, value } => (name, value),
            Piece::Time(time) if !is_inert(&time) => (format!("$[{time}]").into(), time.into()),
            other => {
                if expands && matches!(other, Piece::Text(_)) {
                    self.escape_dollar();
                }
                self.out += other.as_str();
                return Ok(());
            }
        };
        // A date reads better in the script than a variable with a made-up name does.
        if name.contains('.')
            && self.variables.scope.origin(&name) == Some(Origin::BuiltIn)
            && value.parse::<u64>().is_ok()
        {
            self.out += &value;
            return Ok(());
        }
        let variable = self.bind_whole(&name, value, self.rest)?;
        self.out += &match self.place {
            Place::Single => format!("'\"${{{variable}}}\"'"),
            Place::Ansi => format!("'\"${{{variable}}}\"$'"),
            _ => format!("${{{variable}}}"),
        };
        Ok(())
    }

    /// `$name`, or `name` alone in arithmetic.
    fn plain_name(&mut self, skip: usize) -> Result<()> {
        let end = skip + self.rest[skip..].bytes().take_while(|&byte| is_identifier_byte(byte)).count();
        let name = &self.rest[skip..end];
        match self.variables.scope.get(name)?.filter(|_| is_identifier(name)) {
            Some(value) => {
                let variable = self.bind_whole(name, value, &self.rest[end..])?;
                self.out.extend([&self.rest[..skip], &variable]);
                self.rest = &self.rest[end..];
            }
            None => self.copy(end),
        }
        Ok(())
    }

    /// `${name:0:6}`, `${#name}`, `${name:-default}` and their like.
    fn braces(&mut self) -> Result<()> {
        let prefix = 2 + usize::from(self.rest[2..].starts_with(['#', '!']));
        self.variables.evaluates |= self.rest[2..].starts_with('!');
        self.copy(prefix);
        let longest = |also: &str| {
            let end = self.rest.find(|c: char| !c.is_alphanumeric() && !also.contains(c));
            &self.rest[..end.unwrap_or(self.rest.len())]
        };
        // `${a-b}` is the parameter `a-b` if there is one, and otherwise `a` with a default.
        let (dashed, plain) = (longest("_.-"), longest("_."));
        let name = if self.variables.scope.origin(dashed).is_some() || dashed.starts_with(SECRET_PREFIX) {
            dashed
        } else {
            plain
        };
        self.rest = &self.rest[name.len()..];
        let value = self.variables.scope.get(name)?;
        // With a default, the value is still used whole.
        if let Some(value) =
            value.as_ref().filter(|_| prefix == 2 && self.rest.trim_start_matches(':').starts_with(['-', '=', '?']))
        {
            let after = near(self.rest).split_once('}').map_or("", |(_, after)| after);
            self.check_if_number(name, value, &self.out[..self.out.len() - prefix], after)?;
        }
        self.out += match value {
            Some(value) => self.variables.bind(name, value, false)?,
            None => name,
        };

        let operator = self.rest.as_bytes();
        let slices = matches!(operator, [b':', next, ..] if !b"-=?+".contains(next));
        let indexes = matches!(operator, [b'[', next, ..] if !b"@*".contains(next));
        self.variables.evaluates |= slices || indexes;
        let single_quotes = self.place.has_single_quotes() || self.rest.starts_with(['#', '%', '/']);
        self.enter(0, Place::Braces { single_quotes });
        Ok(())
    }

    /// Binds a value that is used whole.
    fn bind_whole(&mut self, name: &str, value: Rc<str>, after: &str) -> Result<String> {
        self.check_if_number(name, &value, &self.out, after)?;
        let subscript = self.out.strip_suffix(['"', '\'']).unwrap_or(&self.out).ends_with('[');
        self.variables.bind(name, value, subscript).map(str::to_owned)
    }

    /// Checks a value if, between `before` and `after`, it will be read as a number.
    fn check_if_number(&self, name: &str, value: &str, before: &str, after: &str) -> Result<()> {
        let around = if self.place == Place::Double { self.outer.last() } else { Some(&self.place) };
        let (before, after) = (before.trim_end_matches(['"', '\'']), after.trim_start_matches(['"', '\'']));
        let neighbours = [
            before.strip_suffix(' ').and_then(|before| before.split_whitespace().next_back()),
            near(after).strip_prefix(' ').and_then(|after| after.split_whitespace().next()),
        ];
        let is_compared = || neighbours.iter().flatten().any(|word| COMPARISONS.contains(word));
        match matches!(around, Some(Place::Arithmetic { .. })) || self.in_test && is_compared() {
            true => self.variables.check_number(name, value),
            false => Ok(()),
        }
    }

    fn escape_dollar(&mut self) {
        // Backticks take away one level of backslashes.
        let is_backtick = |place: &Place| matches!(place, Place::Code { closer: Some(b'`'), .. });
        let in_backticks = is_backtick(&self.place) || self.outer.last().is_some_and(is_backtick);
        self.out += if in_backticks { r"\\\" } else { r"\" };
    }

    /// Copies at least this many bytes, up to the end of a character.
    fn copy(&mut self, bytes: usize) {
        let (copied, rest) = self.rest.split_at(self.rest.ceil_char_boundary(bytes));
        self.out += copied;
        self.rest = rest;
    }

    fn enter(&mut self, bytes: usize, place: Place) {
        self.copy(bytes);
        self.outer.push(std::mem::replace(&mut self.place, place));
        self.word_start = matches!(place, Place::Code { .. });
    }

    fn leave(&mut self) {
        self.copy(1);
        self.place = self.outer.pop().unwrap_or(self.place);
        self.word_start = false;
    }
}
