//! Kinds of value that several keys share. Each is read and described in the schema here, side by side.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use sousa_model::{Values, check_param_name, shorten};

use crate::data::Data;

/// Describes a type in the schema, in place.
macro_rules! schema {
    ($([$($bounds:tt)*])? $type:ident $(<$($name:ident),*>)?, |$generator:pat_param| $schema:expr) => {
        impl<$($($bounds)*)?> schemars::JsonSchema for $type $(<$($name),*>)? {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema($generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $schema
            }
        }
    };
}
pub(crate) use schema;

/// Any scalar, as it was written.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(transparent)]
pub struct Text(pub String);

schema!(Text, |_| json_schema!({"type": ["string", "number", "boolean"]}));

/// A key with a short form `S` (a scalar or a list) and a long form `L` (a map).
#[derive(Debug)]
pub struct Short<S, L>(pub L, PhantomData<S>);

impl<'de, S: Deserialize<'de>, L: Deserialize<'de> + From<S>> Deserialize<'de> for Short<S, L> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let long = match deserializer.deserialize_str(Either::<S, S, L>(PhantomData))? {
            Shape::Scalar(short) | Shape::List(short) => short.into(),
            Shape::Map(long) => long,
        };
        Ok(Short(long, PhantomData))
    }
}

schema!([S: JsonSchema, L: JsonSchema] Short<S, L>, |generator| any_of::<S, L>(generator));

/// A list, or its one item alone.
#[derive(Debug)]
pub struct Many<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Many(match deserializer.deserialize_str(Either::<T, Vec<T>, T>(PhantomData))? {
            Shape::Scalar(one) | Shape::Map(one) => vec![one],
            Shape::List(many) => many,
        }))
    }
}

schema!([T: JsonSchema] Many<T>, |generator| any_of::<T, Vec<T>>(generator));

/// The name of a parameter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Name, String> {
        check_param_name(&name).map(|()| Name(name))
    }
}

schema!(Name, |_| json_schema!({"type": "string"}));

/// Parameters by name. A list or a map becomes its JSON text.
#[derive(Debug, Default)]
pub struct Params(pub Values);

impl<'de> Deserialize<'de> for Params {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = |(Name(name), value)| match value {
            Data::Text(text) => (name, text),
            json => (name, json.to_json(&mut |text| Ok(text.to_owned())).unwrap_or_default()),
        };
        Ok(Params(std::collections::BTreeMap::deserialize(deserializer)?.into_iter().map(text).collect()))
    }
}

schema!(Params, |_| json_schema!({"type": "object"}));

/// The name of an environment variable.
#[derive(Debug, PartialEq, Eq, Hash, serde::Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct EnvName(pub String);

impl TryFrom<String> for EnvName {
    type Error = String;

    fn try_from(name: String) -> Result<EnvName, String> {
        check_variable_name(&name).map(|()| EnvName(name))
    }
}

pub fn check_variable_name(name: &str) -> Result<(), String> {
    if name.is_empty() || name.contains(|c: char| c == '=' || c.is_control() || c.is_whitespace()) {
        return Err(format!("`{}` cannot name a variable; write `NAME: value`", shorten(name)));
    }
    if ["SOUSA_OUTPUT", "SOUSA_ATTEMPT"].contains(&name) {
        return Err(format!("sousa sets `{name}` itself; choose another name"));
    }
    Ok(())
}

/// A path under `files` or `artifacts`, in its shortest form.
#[derive(Debug, serde::Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct Relative(pub String);

impl TryFrom<String> for Relative {
    type Error = String;

    fn try_from(path: String) -> Result<Relative, String> {
        if path.starts_with(['/', '~'])
            || path.trim().is_empty()
            || path.contains(|c: char| c.is_control() || c == '\\')
        {
            return Err(format!(
                "`{}` is not a path from the workflow's folder; write one such as sql/load.sql",
                shorten(&path)
            ));
        }
        let mut parts = Vec::new();
        for part in path.split('/').filter(|part| !["", "."].contains(part)) {
            if part != ".." || parts.pop_if(|last| *last != "..").is_none() {
                parts.push(part);
            }
        }
        Ok(Relative(if parts.is_empty() { ".".into() } else { parts.join("/") }))
    }
}

#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Duration(pub std::time::Duration);

impl TryFrom<String> for Duration {
    type Error = String;

    fn try_from(text: String) -> Result<Duration, String> {
        sousa_model::units::parse_duration(&text).map(Duration)
    }
}

schema!(Duration, |_| json_schema!({"anyOf": [{"type": "string", "examples": ["30s", "1h30m"]}, {"const": 0}]}));

pub fn any_of<A: JsonSchema, B: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"anyOf": [generator.subschema_for::<A>(), generator.subschema_for::<B>()]})
}

pub enum Shape<S, L, M> {
    Scalar(S),
    List(L),
    Map(M),
}

/// Reads a value by its shape. Unlike `#[serde(untagged)]` it keeps each mistake's message and position.
pub struct Either<S, L, M>(pub PhantomData<(S, L, M)>);

impl<'de, S: Deserialize<'de>, L: Deserialize<'de>, M: Deserialize<'de>> Visitor<'de> for Either<S, L, M> {
    type Value = Shape<S, L, M>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        S::deserialize(Cow::from(text).into_deserializer()).map(Shape::Scalar)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        L::deserialize(SeqAccessDeserializer::new(items)).map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
        M::deserialize(MapAccessDeserializer::new(entries)).map(Shape::Map)
    }
}
