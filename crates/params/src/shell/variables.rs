//! The shell variables that carry a script's parameters.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use sousa_model::{Variable, shorten};

use crate::{Error, ErrorKind, Result, Scope};

/// Variables that steer the shell or the loader, or that a shell will not let be set. A parameter with such a
/// name travels under another.
const RESERVED: &str = "_ CDPATH DIRSTACK ENV EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME GLOBIGNORE GROUPS HISTCMD IFS \
    LINENO OLDPWD OPTARG OPTIND PATH PIPESTATUS POSIXLY_CORRECT PPID PROMPT_COMMAND PS0 PS1 PS2 PS3 PS4 PWD RANDOM \
    SECONDS SHELLOPTS SHLVL SRANDOM UID";
const RESERVED_PREFIXES: [&str; 3] = ["BASH", "LD_", "SOUSA_"];

pub fn is_identifier_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

pub fn is_identifier(name: &str) -> bool {
    !name.is_empty() && !name.starts_with(|c: char| c.is_ascii_digit()) && name.bytes().all(is_identifier_byte)
}

/// Whether text means itself in every quoting position, so that it needs no variable.
pub fn is_inert(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "-_/:.,+@ ".contains(c))
}

struct Bound {
    param: String,
    variable: String,
    value: Rc<str>,
    /// Whether the script uses it right after a `[`.
    subscript: bool,
}

pub struct Variables<'s> {
    pub scope: &'s Scope<'s>,
    bound: Vec<Bound>,
    positions: HashMap<String, usize>,
    /// Whether the script does arithmetic or names variables by value anywhere.
    pub evaluates: bool,
    /// The names that the script has assigned so far, whose parameters no longer say what they hold.
    pub assigned: HashSet<String>,
}

impl<'s> Variables<'s> {
    pub fn new(scope: &'s Scope<'s>) -> Variables<'s> {
        Variables { scope, bound: Vec::new(), positions: HashMap::new(), evaluates: false, assigned: HashSet::new() }
    }

    /// Arranges for `value` to be set, and gives the name of its variable.
    pub fn bind(&mut self, param: &str, value: Rc<str>, subscript: bool) -> Result<&str> {
        let at = match self.positions.get(param) {
            Some(&at) => at,
            None => {
                self.scope.charge(value.len(), param)?;
                let reserved = RESERVED.split(' ').any(|name| name == param)
                    || RESERVED_PREFIXES.iter().any(|prefix| param.starts_with(prefix));
                let variable = match is_identifier(param) && !reserved {
                    true => param.to_owned(),
                    false => format!("SOUSA_PARAM_{}", self.bound.len() + 1),
                };
                self.positions.insert(param.to_owned(), self.bound.len());
                self.bound.push(Bound { param: param.to_owned(), variable, value, subscript: false });
                self.bound.len() - 1
            }
        };
        self.bound[at].subscript |= subscript;
        Ok(&self.bound[at].variable)
    }

    /// Sets the parameter that `text` starts by naming, as `$name` or `${name…`, though this shell will not expand
    /// it there: the text may be meant for another, as in `sh -c '…'`. It may as well be awk's, so nothing fails.
    pub fn offer(&mut self, text: &str) -> Result<()> {
        let text = text.strip_prefix("${").or(text.strip_prefix('$')).unwrap_or(text);
        let name = &text[..text.bytes().take_while(|&byte| is_identifier_byte(byte)).count()];
        if let Ok(Some(value)) = self.scope.get(name) {
            self.bind(name, value, false)?;
        }
        Ok(())
    }

    /// Arithmetic reads a value as an expression, so only a number may go there.
    pub fn check_number(&self, param: &str, value: &str) -> Result<()> {
        let digits = value.trim().trim_start_matches(['-', '+']);
        if digits.bytes().all(|byte| byte.is_ascii_digit())
            || self.scope.is_unfinished(value)
            || self.assigned.contains(param)
        {
            return Ok(());
        }
        let message = format!("`{param}` is used in arithmetic, but `{}` is not a whole number", shorten(value));
        Err(Error::new(ErrorKind::Refused, param, message, format!("to paste it as code, write !{{{param}}}")))
    }

    pub fn finish(self, env: &[Variable]) -> Result<Vec<Variable>> {
        let own = self.bound.iter().map(|bound| (&bound.param, &*bound.value, bound.subscript));
        for (name, value, subscript) in own.chain(env.iter().map(|variable| (&variable.name, &*variable.value, false)))
        {
            let refuse = |message: &str, fix: &str| {
                Err(Error::new(ErrorKind::Refused, name, format!("the value of `{name}` {message}"), fix))
            };
            if value.contains('\0') {
                return refuse("holds a NUL character, which no shell variable can", "pass it in a file");
            }
            if self.evaluates && has_command_in_index(value, subscript) {
                return refuse(
                    "looks like a command inside an array index, which this script's arithmetic could run",
                    "use it in a task with no arithmetic, or in a Python task",
                );
            }
        }
        Ok(self
            .bound
            .into_iter()
            .map(|bound| Variable { name: bound.variable, value: bound.value.to_string() })
            .collect())
    }
}

/// bash runs the command in `a[$(command)]` when it reads that text as a number or a variable's name, however many
/// assignments the text has passed through by then.
fn has_command_in_index(value: &str, starts_inside: bool) -> bool {
    let (bytes, mut depth) = (value.as_bytes(), usize::from(starts_inside));
    (0..bytes.len()).any(|at| {
        match bytes[at] {
            b'[' if depth > 0 || at == 0 || is_identifier_byte(bytes[at - 1]) => depth += 1,
            b']' => depth = depth.saturating_sub(1),
            // After these, a `]` may not be the index's end.
            b'\'' | b'"' | b'\\' | b'{' if depth > 0 => depth += bytes.len(),
            _ => {}
        }
        depth > 0 && matches!(bytes[at..], [b'`', ..] | [b'$' | b'<' | b'>', b'(', ..] | [b'$', b'{', ..])
    })
}
