//! Rust's values to columns and back. A column is a whole number or text.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sousa_model::{AttemptId, BackfillId, DefinitionId, ProjectId, RunId, Time, WorkflowId};

use super::Db;
use crate::Result;
use crate::error::RESTORE;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    Text(Cow<'a, str>),
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Bind::bind(&$value)),*] };
}

pub trait Bind {
    fn bind(&self) -> Value<'_>;
}

pub trait Column: Sized {
    fn read(value: &Value) -> Option<Self>;
}

/// Stored as JSON, and as NULL when it is empty.
pub struct Json<T>(pub T);

/// An enum, stored by its name.
pub struct Word<T>(pub T);

/// Gives its columns from left to right.
pub struct Row<'a> {
    db: &'a Db,
    pub values: &'a [Value<'a>],
    at: usize,
}

impl<'a> Row<'a> {
    pub fn new(db: &'a Db, values: &'a [Value<'a>]) -> Row<'a> {
        Row { db, values, at: 0 }
    }

    pub fn next<T: Column>(&mut self) -> Result<T> {
        self.at += 1;
        self.values.get(self.at - 1).and_then(T::read).ok_or_else(|| {
            self.db.error(format!("a row has no {} in column {}", std::any::type_name::<T>(), self.at), RESTORE)
        })
    }

    pub fn json<T: DeserializeOwned + Default>(&mut self) -> Result<T> {
        Ok(self.next::<Option<Json<T>>>()?.map(|json| json.0).unwrap_or_default())
    }

    pub fn word<T: FromStr>(&mut self) -> Result<T> {
        Ok(self.next::<Word<T>>()?.0)
    }
}

macro_rules! integers {
    ($($type:ty: |$own:ident| $to:expr, |$stored:ident| $from:expr;)*) => {$(
        impl Bind for $type {
            fn bind(&self) -> Value<'_> {
                let $own = *self;
                Value::Integer($to)
            }
        }

        impl Column for $type {
            fn read(value: &Value) -> Option<Self> {
                if let Value::Integer($stored) = *value { $from } else { None }
            }
        }
    )*};
    ($($wrapper:ident),*) => { integers!($($wrapper: |own| own.0, |stored| Some($wrapper(stored));)*); };
}

integers! {
    i64: |own| own, |stored| Some(stored);
    u64: |own| own.try_into().unwrap_or(i64::MAX), |stored| stored.try_into().ok();
    usize: |own| own.try_into().unwrap_or(i64::MAX), |stored| stored.try_into().ok();
    i32: |own| own.into(), |stored| stored.try_into().ok();
    u32: |own| own.into(), |stored| stored.try_into().ok();
    bool: |own| own.into(), |stored| Some(stored != 0);
}
integers!(Time, ProjectId, WorkflowId, DefinitionId, BackfillId, RunId, AttemptId);

impl Bind for str {
    fn bind(&self) -> Value<'_> {
        Value::Text(self.into())
    }
}

impl Bind for String {
    fn bind(&self) -> Value<'_> {
        self.as_str().bind()
    }
}

impl Bind for Arc<str> {
    fn bind(&self) -> Value<'_> {
        (**self).bind()
    }
}

impl<T: Bind + ?Sized> Bind for &T {
    fn bind(&self) -> Value<'_> {
        (**self).bind()
    }
}

impl<T: Bind> Bind for Option<T> {
    fn bind(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::bind)
    }
}

impl<T: Copy + Into<&'static str>> Bind for Word<T> {
    fn bind(&self) -> Value<'_> {
        Value::Text(self.0.into().into())
    }
}

impl<T: Serialize> Bind for Json<T> {
    fn bind(&self) -> Value<'_> {
        let text = serde_json::to_string(&self.0).expect("its keys are text");
        if ["{}", "null"].contains(&&*text) { Value::Null } else { Value::Text(text.into()) }
    }
}

impl Value<'_> {
    fn text(&self) -> Option<&str> {
        if let Value::Text(text) = self { Some(text) } else { None }
    }
}

impl Column for String {
    fn read(value: &Value) -> Option<Self> {
        value.text().map(String::from)
    }
}

impl Column for Arc<str> {
    fn read(value: &Value) -> Option<Self> {
        value.text().map(Arc::from)
    }
}

impl<T: FromStr> Column for Word<T> {
    fn read(value: &Value) -> Option<Self> {
        value.text()?.parse().ok().map(Word)
    }
}

impl<T: DeserializeOwned> Column for Json<T> {
    fn read(value: &Value) -> Option<Self> {
        serde_json::from_str(value.text()?).ok().map(Json)
    }
}

impl<T: Column> Column for Option<T> {
    fn read(value: &Value) -> Option<Self> {
        if *value == Value::Null { Some(None) } else { T::read(value).map(Some) }
    }
}
