//! CEL's operators, for values that are all text.
//!
//! In plain CEL `rows == 0` is silently false for the text "0", and `rows > 9` fails. Here text that meets a number
//! or a boolean must be one, and is an error if it is not.

use std::cmp::Ordering;
use std::sync::Arc;

use cel::common::ast::{CallExpr, Expr, LiteralValue, operators as op};
use cel::{Context, ExecutionError, IdedExpr, Value};
use sousa_model::shorten;

type Result<T> = std::result::Result<T, ExecutionError>;

const REDIRECTED: [&str; 12] = [
    op::EQUALS,
    op::NOT_EQUALS,
    op::LESS,
    op::LESS_EQUALS,
    op::GREATER,
    op::GREATER_EQUALS,
    op::IN,
    op::ADD,
    op::SUBSTRACT,
    op::MULTIPLY,
    op::DIVIDE,
    op::MODULO,
];

thread_local! {
    static FUNCTIONS: Context<'static, 'static> = {
        let mut context = Context::default();
        context.add_function("sousa_operator", apply).expect("the name is free");
        context.add_function("sousa_truth", |value: Value| truth(&value)).expect("the name is free");
        context.add_function("sousa_list", |value: Value| Ok::<_, ExecutionError>(list(value))).expect("the name is free");
        context
    };
}

pub fn evaluate<E>(tree: &IdedExpr, inputs: &[std::result::Result<Value, E>]) -> Result<Value> {
    FUNCTIONS.with(|functions| {
        let mut context = functions.new_inner_scope();
        for (at, value) in inputs.iter().enumerate() {
            if let Ok(value) = value {
                context.add_variable_from_value(format!("_{at}"), value.clone());
            }
        }
        context.resolve(tree)
    })
}

/// Sends a call of a comparing or calculating operator to [`apply`].
pub fn redirect(call: &mut CallExpr) {
    if call.func_name == "size" {
        call.target
            .iter_mut()
            .map(|target| &mut **target)
            .chain(&mut call.args)
            .for_each(|node| wrap("sousa_list", node));
    }
    if REDIRECTED.contains(&call.func_name.as_str()) {
        let operator = std::mem::replace(&mut call.func_name, "sousa_operator".into());
        call.args.insert(0, IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::String(operator.into())) });
    }
}

/// Has a node read as a boolean.
pub fn as_truth(node: &mut IdedExpr) {
    wrap("sousa_truth", node);
}

fn wrap(function: &str, node: &mut IdedExpr) {
    let args = vec![std::mem::take(node)];
    node.expr = Expr::Call(CallExpr { func_name: function.into(), target: None, args });
}

fn apply(operator: Arc<String>, left: Value, right: Value) -> Result<Value> {
    let holds = match operator.as_str() {
        op::EQUALS => equal(&left, &right)?,
        op::NOT_EQUALS => !equal(&left, &right)?,
        op::LESS => order(&left, &right)?.is_lt(),
        op::LESS_EQUALS => order(&left, &right)?.is_le(),
        op::GREATER => order(&left, &right)?.is_gt(),
        op::GREATER_EQUALS => order(&left, &right)?.is_ge(),
        op::IN => match &list(right) {
            Value::List(items) => items.iter().try_fold(false, |found, item| Ok(found || equal(&left, item)?))?,
            other => return Err(wrong(other, "a list such as ['a', 'b']; for text, use contains()")),
        },
        arithmetic => return calculate(arithmetic, number(&left)?, number(&right)?),
    };
    Ok(holds.into())
}

/// Text that is a JSON array, as a list of texts; any other value as it is.
fn list(value: Value) -> Value {
    let Value::String(text) = &value else { return value };
    crate::for_each::json_items(text).map_or(value.clone(), Value::from)
}

fn equal(left: &Value, right: &Value) -> Result<bool> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Ok(left == right),
        (Value::Bool(_), _) | (_, Value::Bool(_)) => Ok(truth(left)? == truth(right)?),
        _ => Ok(order(left, right)?.is_eq()),
    }
}

fn order(left: &Value, right: &Value) -> Result<Ordering> {
    match (number(left), number(right), left, right) {
        (Err(_), Err(_), Value::String(left), Value::String(right)) => Ok(left.cmp(right)),
        (Ok(Number::Whole(left)), Ok(Number::Whole(right)), ..) => Ok(left.cmp(&right)),
        // Adding zero turns -0.0 into 0.0.
        (left, right, ..) => Ok((left?.real() + 0.0).total_cmp(&(right?.real() + 0.0))),
    }
}

fn calculate(operator: &str, left: Number, right: Number) -> Result<Value> {
    let (a, b) = (left.real(), right.real());
    let whole = |apply: fn(i128, i128) -> Option<i128>| match (left, right) {
        (Number::Whole(left), Number::Whole(right)) => i64::try_from(apply(left, right)?).ok(),
        _ => None,
    };
    let (exact, real) = match operator {
        op::ADD => (whole(i128::checked_add), a + b),
        op::SUBSTRACT => (whole(i128::checked_sub), a - b),
        op::MULTIPLY => (whole(i128::checked_mul), a * b),
        op::MODULO => (whole(i128::checked_rem), a % b),
        // `bad / rows < 0.01` must not round to 0.
        _ => (None, a / b),
    };
    match exact {
        Some(value) => Ok(value.into()),
        None if real.is_finite() => Ok(real.into()),
        None => Err(fault("a number is divided by zero, or grows too large".into())),
    }
}

#[derive(Clone, Copy)]
enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    fn real(self) -> f64 {
        match self {
            Number::Whole(whole) => whole as f64,
            Number::Real(real) => real,
        }
    }
}

fn number(value: &Value) -> Result<Number> {
    let number = match value {
        Value::Int(whole) => Some(Number::Whole((*whole).into())),
        Value::UInt(whole) => Some(Number::Whole((*whole).into())),
        Value::Float(real) => Some(Number::Real(*real)),
        Value::String(text) => text.trim().parse().map(Number::Whole).or(text.trim().parse().map(Number::Real)).ok(),
        _ => None,
    };
    number.filter(|number| number.real().is_finite()).ok_or_else(|| wrong(value, "a number"))
}

fn truth(value: &Value) -> Result<bool> {
    match value {
        Value::Bool(truth) => Ok(*truth),
        Value::String(text) => text.trim().to_lowercase().parse().map_err(|_| wrong(value, "true or false")),
        _ => Err(wrong(value, "true or false")),
    }
}

fn wrong(value: &Value, wanted: &str) -> ExecutionError {
    fault(match value {
        Value::String(text) if text.is_empty() => format!("empty text is not {wanted}"),
        Value::String(text) => format!("`{}` is not {wanted}", shorten(text)),
        other => format!("a value of type {} is not {wanted}", other.type_of()),
    })
}

fn fault(message: String) -> ExecutionError {
    ExecutionError::FunctionError { function: String::new(), message }
}
