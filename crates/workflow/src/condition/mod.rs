//! `when`: an expression in CEL over parameters and the states of the tasks before.

mod operators;

use cel::common::ast::{CallExpr, Expr, LiteralValue, operators as op};
use cel::{ExecutionError, IdedExpr, Value};
use sousa_model::{nearest, shorten};
use sousa_params::{Error, ErrorKind, Result, Scope};

/// The tree is walked by recursion, here and in the library.
const MAX_LENGTH: usize = 4000;
const MAX_DEPTH: usize = 32;
const SIMPLIFY: &str = "let a task work it out, and test its output";
const STATES: [&str; 4] = ["succeeded", "failed", "skipped", "always"];
const FUNCTIONS: [&str; 9] =
    ["defined", "size", "contains", "startsWith", "endsWith", "matches", "int", "double", "string"];

/// How a task before this one ended, as a condition sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upstream {
    Succeeded,
    Failed,
    /// Stopped, or kept from running, by a failure elsewhere.
    Blocked,
    Skipped,
}

/// Something that the expression reads. In the tree it is the variable `_<position>`.
#[derive(Debug, PartialEq)]
enum Input {
    /// Text with references in it. A bare name is `${name}`.
    Text(String),
    Defined(String),
    /// Whether this parent ended so or, with none named, whether all succeeded, any failed, or all were skipped.
    State(Upstream, Option<usize>),
    Always,
}

#[derive(Debug)]
pub struct Condition {
    pub text: String,
    tree: IdedExpr,
    inputs: Vec<Input>,
}

/// Finds a parent by name, or says what is wrong.
type FindParent<'a> = &'a dyn Fn(&str) -> std::result::Result<usize, String>;

impl Condition {
    pub(crate) fn parse(text: &str, parent: FindParent) -> std::result::Result<Condition, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("the condition is longer than {MAX_LENGTH} bytes; {SIMPLIFY}"));
        }
        let (masked, references) = mask(text);
        let mut tree = cel::parser::PrattParser::new().parse(&masked).map_err(|errors| {
            let mut words = masked.split(|c: char| !c.is_alphanumeric());
            let fix = match words.any(|word| ["and", "or", "not"].contains(&word.to_lowercase().as_str())) {
                true => "write `&&`, `||` and `!` for and, or and not",
                false => {
                    "write it like `rows > 0 && mode == 'full'`, with `${…}` around a name that is not plain ASCII"
                }
            };
            let cause = errors.errors.first().map_or("", |error| &error.msg);
            format!("the condition cannot be read ({}); {fix}", unmask(cause, &references))
        })?;
        let mut binder = Binder { references, parent, inputs: Vec::new() };
        binder.bind(&mut tree, 0)?;
        operators::as_truth(&mut tree);
        Ok(Condition { text: text.trim().to_owned(), tree, inputs: binder.inputs })
    }

    pub fn watches_states(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input, Input::State(..) | Input::Always))
    }

    /// Whether it has `always()`.
    pub fn is_always(&self) -> bool {
        self.inputs.contains(&Input::Always)
    }

    /// Whether it looks at how this parent ended. A failure of any other keeps the task from running.
    pub fn watches(&self, parent: usize) -> bool {
        self.inputs.iter().any(|input| match input {
            Input::State(_, named) => named.is_none_or(|named| named == parent),
            other => *other == Input::Always,
        })
    }

    /// Whether it names this parent in `failed(…)`, which makes that failure a branch and not a fault.
    pub fn catches(&self, parent: usize) -> bool {
        self.inputs.contains(&Input::State(Upstream::Failed, Some(parent)))
    }

    /// Expands what it reads, so that a check can report mistakes there.
    pub(crate) fn try_inputs(&self, scope: &Scope) -> Result<()> {
        self.inputs.iter().try_for_each(|input| match input {
            Input::Text(text)
                if !self.inputs.iter().any(|other| matches!(other, Input::Defined(name) if text.contains(name))) =>
            {
                scope.expand(text).map(drop)
            }
            _ => Ok(()),
        })
    }

    pub fn evaluate(&self, scope: &Scope, parents: &[usize], state: &dyn Fn(usize) -> Upstream) -> Result<bool> {
        let states = parents.iter().map(|&parent| state(parent));
        let failed = |state| matches!(state, Upstream::Failed | Upstream::Blocked);
        // A value that cannot be had is an error only if the expression comes to need it.
        let values = self.inputs.iter().map(|input| {
            Ok(match input {
                Input::Text(text) => Value::from(scope.expand(text)?),
                Input::Defined(name) => scope.origin(name).is_some().into(),
                Input::State(wanted, Some(parent)) => (state(*parent) == *wanted).into(),
                Input::State(Upstream::Failed, None) => states.clone().any(failed).into(),
                Input::State(wanted, None) => states.clone().all(|state| state == *wanted).into(),
                Input::Always => true.into(),
            })
        });
        let values: Vec<Result<Value>> = values.collect();
        let cause = match operators::evaluate(&self.tree, &values) {
            Ok(value) => return Ok(value == Value::Bool(true)),
            Err(ExecutionError::UndeclaredReference(name)) => {
                let missing = name[1..].parse().ok().and_then(|at: usize| values.get(at)?.clone().err());
                return Err(missing.unwrap_or_else(|| self.refusal(format!("`{name}` is unknown"))));
            }
            Err(ExecutionError::FunctionError { message, .. }) => message,
            Err(other) => other.to_string(),
        };
        Err(self.refusal(cause))
    }

    fn refusal(&self, cause: String) -> Error {
        Error::new(ErrorKind::Refused, &self.text, cause, "mend the condition or the value")
    }
}

/// Puts a plain name in the place of each `${…}` and `$[…]`, which CEL could not read, and lists them.
fn mask(text: &str) -> (String, Vec<&str>) {
    let (mut masked, mut references, mut rest) = (String::new(), Vec::new(), text);
    while let Some((before, reference, after)) = sousa_params::split_at_reference(rest) {
        masked += &format!("{before}{}", stand_in(references.len()));
        references.push(reference);
        rest = after;
    }
    (masked + rest, references)
}

fn stand_in(position: usize) -> String {
    format!("sousa_reference_{position}_")
}

fn unmask(text: &str, references: &[&str]) -> String {
    references.iter().enumerate().fold(text.to_owned(), |text, (at, reference)| text.replace(&stand_in(at), reference))
}

/// Turns all that the expression reads into inputs.
struct Binder<'a> {
    references: Vec<&'a str>,
    parent: FindParent<'a>,
    inputs: Vec<Input>,
}

impl Binder<'_> {
    fn bind(&mut self, node: &mut IdedExpr, depth: usize) -> std::result::Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("the condition nests more than {MAX_DEPTH} operations deep; {SIMPLIFY}"));
        }
        let input = match &mut node.expr {
            Expr::Literal(LiteralValue::String(text)) if text.contains("sousa_reference_") => {
                Input::Text(unmask(text, &self.references))
            }
            Expr::Literal(_) => return Ok(()),
            Expr::List(list) => return list.elements.iter_mut().try_for_each(|element| self.bind(element, depth + 1)),
            Expr::Call(call) if STATES.contains(&call.func_name.as_str()) || call.func_name == "defined" => {
                self.question(call)?
            }
            Expr::Call(call) if is_bare_date(call) => {
                return Err("a date outside quotes is a subtraction; put it in quotes".into());
            }
            Expr::Call(call) => {
                let name = call.func_name.as_str();
                if name.starts_with(char::is_alphabetic) && !FUNCTIONS.contains(&name) {
                    let all = || STATES.into_iter().chain(FUNCTIONS);
                    return Err(match nearest(name, all()).or((name == "success").then_some("succeeded")) {
                        Some(near) => format!("there is no function `{name}`; did you mean `{near}`?"),
                        None => {
                            format!("there is no function `{name}`; there are {}", all().collect::<Vec<_>>().join(", "))
                        }
                    });
                }
                call.target
                    .iter_mut()
                    .map(|target| &mut **target)
                    .chain(&mut call.args)
                    .try_for_each(|part| self.bind(part, depth + 1))?;
                if [op::LOGICAL_AND, op::LOGICAL_OR, op::LOGICAL_NOT].contains(&call.func_name.as_str()) {
                    call.args.iter_mut().for_each(operators::as_truth);
                } else if call.func_name == op::CONDITIONAL {
                    operators::as_truth(&mut call.args[0]);
                }
                operators::redirect(call);
                return Ok(());
            }
            other => match dotted(other).map(|name| unmask(&name, &self.references)) {
                Some(name) if name.contains('$') => Input::Text(name),
                Some(name) => Input::Text(format!("${{{name}}}")),
                None => {
                    return Err(format!("a condition has no maps, fields or loops; {SIMPLIFY}"));
                }
            },
        };
        node.expr = Expr::Ident(format!("_{}", self.inputs.len()));
        self.inputs.push(input);
        Ok(())
    }

    /// `failed('task')`, `failed()`, `defined('name')` and their like.
    fn question(&self, call: &CallExpr) -> std::result::Result<Input, String> {
        let function = call.func_name.as_str();
        let wrong = || {
            format!("`{function}` is not called that way; write {function}('name') or, about all parents, {function}()")
        };
        let name = match call.args.as_slice() {
            _ if call.target.is_some() => return Err(wrong()),
            [] => None,
            [IdedExpr { expr: Expr::Literal(LiteralValue::String(name)), .. }] => Some(name.to_string()),
            [other] => Some(dotted(&other.expr).ok_or_else(wrong)?),
            _ => return Err(wrong()),
        };
        let name = name.map(|name| unmask(&name, &self.references));
        let state = match (function, &name) {
            ("always", None) => return Ok(Input::Always),
            ("always", Some(name)) => return Err(format!("`always` takes no `{}`; write always()", shorten(name))),
            ("defined", _) => {
                return name.map(Input::Defined).ok_or("`defined` needs a name; write defined('name')".into());
            }
            ("succeeded", _) => Upstream::Succeeded,
            ("failed", _) => Upstream::Failed,
            _ => Upstream::Skipped,
        };
        Ok(Input::State(state, name.map(|name| (self.parent)(&name)).transpose()?))
    }
}

/// `2024-03-05`
fn is_bare_date(call: &CallExpr) -> bool {
    let is_whole = |node: &IdedExpr| matches!(node.expr, Expr::Literal(LiteralValue::Int(_)));
    let subtracts_whole = |call: &CallExpr| call.func_name == op::SUBSTRACT && is_whole(&call.args[1]);
    subtracts_whole(call)
        && matches!(&call.args[0].expr, Expr::Call(inner) if subtracts_whole(inner) && is_whole(&inner.args[0]))
}

/// `system.biz.date`, which CEL reads as fields of `system`.
fn dotted(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Ident(name) => Some(name.clone()),
        Expr::Select(select) if !select.test => Some(format!("{}.{}", dotted(&select.operand.expr)?, select.field)),
        _ => None,
    }
}
