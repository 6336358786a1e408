//! A parameter's text as values of the type that its task declares.

use jiff::civil::{Date, DateTime, Time};
use sousa_model::sql::{Dialect, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Declared {
    pub kind: Type,
    /// A JSON list, as in `IN (${ids})`.
    pub is_list: bool,
}

/// The values, or else what the text should have been.
pub fn values(text: &str, declared: Declared) -> Result<Vec<Value>, String> {
    let kind = declared.kind;
    let one = |text: &str| Some(Value { text: standard(text, kind)?, kind: Some(kind) });
    if !declared.is_list {
        return one(text).map(|value| vec![value]).ok_or_else(|| format!("a value of the type {kind}"));
    }
    let item = |item: &&serde_json::value::RawValue| match serde_json::from_str::<String>(item.get()) {
        Ok(text) => one(&text).filter(|_| !text.contains('\0')),
        // A number keeps its digits as they were written.
        Err(_) => one(item.get()).filter(|_| !item.get().starts_with(['[', '{', 'n'])),
    };
    let items: Vec<_> = serde_json::from_str(text).unwrap_or_default();
    let values: Option<Vec<Value>> = items.iter().map(item).collect();
    values.filter(|values| !values.is_empty()).ok_or_else(|| format!("a JSON list of at least one {kind}"))
}

fn standard(whole: &str, kind: Type) -> Option<String> {
    let text = whole.trim();
    // The parsers of local times would drop an offset, and so change the moment.
    let is_local = !text.contains('+') && text.split_once(':').is_none_or(|(_, time)| !time.contains('-'));
    match kind {
        Type::Varchar => Some(whole.to_owned()),
        Type::Integer => text.parse::<i32>().ok().map(|number| number.to_string()),
        Type::Long => text.parse::<i64>().ok().map(|number| number.to_string()),
        Type::Float | Type::Double => {
            text.parse::<f64>().ok().filter(|number| number.is_finite()).map(|number| format!("{number:?}"))
        }
        Type::Date => text.parse::<Date>().ok().filter(|_| text.len() <= 10).map(|date| date.to_string()),
        Type::Time => text.parse::<Time>().ok().filter(|_| is_local).map(|time| time.to_string()),
        Type::Timestamp => {
            text.parse::<DateTime>().ok().filter(|_| is_local).map(|time| format!("{} {}", time.date(), time.time()))
        }
        Type::Boolean => match &*text.to_lowercase() {
            "true" | "1" => Some("true".into()),
            "false" | "0" => Some("false".into()),
            _ => None,
        },
    }
}

/// A value of no declared type. SQLite alone never converts text to suit its place, so that `count(*) > '5'` is
/// always false there; it gets a number where that spells the very same text.
pub fn undeclared(text: &str, dialect: Dialect) -> Value {
    let is_same = |kind: &Type| dialect == Dialect::Sqlite && standard(text, *kind).is_some_and(|same| same == text);
    Value { text: text.to_owned(), kind: [Type::Long, Type::Double].into_iter().find(is_same) }
}

pub fn literal(Value { text, kind }: &Value, dialect: Dialect) -> String {
    match kind {
        Some(Type::Integer | Type::Long | Type::Float | Type::Double | Type::Boolean) => text.clone(),
        Some(kind @ (Type::Date | Type::Time | Type::Timestamp)) if dialect != Dialect::Sqlite => {
            format!("{kind} {}", dialect.quoted(text))
        }
        _ => dialect.quoted(text),
    }
}
