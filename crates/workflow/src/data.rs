//! A value of any shape, such as an HTTP body or an item of a list.

use std::fmt;

use schemars::json_schema;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use sousa_params::{Result, Scope};

use crate::fields::schema;

/// Text, or a list or map that stands for JSON.
#[derive(Debug)]
pub enum Data {
    Text(String),
    /// Inside a list or map: a number, boolean or null as it was written, so that `3.10` is not `3.1`.
    Literal(String),
    List(Vec<Data>),
    Map(Vec<(String, Data)>),
}

schema!(Data, |_| json_schema!({"type": ["string", "number", "boolean", "array", "object"]}));

impl Data {
    /// Text with its references expanded; a list or map as JSON, with those in its strings expanded.
    pub fn expand(&self, scope: &Scope) -> Result<String> {
        match self {
            Data::Text(text) => scope.expand(text),
            json => json.to_json(&mut |text| scope.expand(text)),
        }
    }

    pub fn to_json(&self, fill: &mut dyn FnMut(&str) -> Result<String>) -> Result<String> {
        let quote = |text: &str| serde_json::Value::from(text).to_string();
        Ok(match self {
            Data::Text(text) => quote(&fill(text)?),
            Data::Literal(literal) => literal.clone(),
            Data::List(items) => {
                format!("[{}]", items.iter().map(|item| item.to_json(fill)).collect::<Result<Vec<_>>>()?.join(","))
            }
            Data::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| Ok(format!("{}:{}", quote(key), value.to_json(fill)?)));
                format!("{{{}}}", entries.collect::<Result<Vec<_>>>()?.join(","))
            }
        })
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Data, D::Error> {
        deserializer.deserialize_str(Reader)
    }
}

struct Inner(Data);

impl<'de> Deserialize<'de> for Inner {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Inner, D::Error> {
        deserializer.deserialize_any(Reader).map(Inner)
    }
}

struct Reader;

impl<'de> Visitor<'de> for Reader {
    type Value = Data;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_str<E: Error>(self, text: &str) -> std::result::Result<Data, E> {
        Ok(Data::Text(text.to_owned()))
    }

    fn visit_bytes<E: Error>(self, literal: &[u8]) -> std::result::Result<Data, E> {
        Ok(Data::Literal(String::from_utf8_lossy(literal).into_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<Data, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.map(|item| item.map(|Inner(item)| item)).collect::<std::result::Result<_, _>>().map(Data::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> std::result::Result<Data, A::Error> {
        let entries = std::iter::from_fn(|| entries.next_entry().transpose());
        entries
            .map(|entry| entry.map(|(key, Inner(value))| (key, value)))
            .collect::<std::result::Result<_, _>>()
            .map(Data::Map)
    }
}
