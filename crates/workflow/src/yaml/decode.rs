//! Fills serde types from the tree, carrying on past mistakes.

use std::fmt;
use std::ops::Range;

use serde::de::{self, DeserializeOwned, DeserializeSeed, Expected, IntoDeserializer, Unexpected, Visitor};
use sousa_model::{nearest, shorten};

use super::{Node, Value};
use crate::problem::Problems;

/// Decodes `node`, and tells whether it was free of mistakes.
///
/// serde stops at the first mistake. So the map entry that holds it is reported and left out, and decoding starts
/// again, until the rest goes through.
pub fn decode<T: DeserializeOwned>(node: &Node, problems: &mut Problems) -> (Option<T>, bool) {
    let mut left_out = Vec::new();
    while !problems.is_full() {
        let fault = match T::deserialize(Decoder { node, left_out: &left_out }) {
            Ok(value) => return (Some(value), left_out.is_empty()),
            Err(fault) => fault,
        };
        if !fault.follows_another {
            problems.sentence(fault.span.as_ref().unwrap_or(&node.span), &fault.sentence);
        }
        match fault.entry {
            Some(entry) => left_out.push(entry),
            None => break,
        }
    }
    (None, false)
}

#[derive(Debug, Default)]
struct Fault {
    sentence: String,
    span: Option<Range<usize>>,
    /// Where the key of the innermost entry around it starts.
    entry: Option<usize>,
    is_missing_key: bool,
    /// A key is missing only because it was left out, or misspelt and reported.
    follows_another: bool,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.sentence)
    }
}

impl std::error::Error for Fault {}

/// What other schedulers call a key, or where a key belongs.
const HINTS: [(&[&str], &str); 6] = [
    (&["depends", "depends_on", "deps", "needs", "dependencies"], "after"),
    (&["command", "cmd", "script", "run", "bash"], "shell"),
    (&["if", "condition"], "when"),
    (&["steps", "jobs"], "tasks"),
    (&["retry_delay"], "retry_interval"),
    (&["parameters", "vars"], "params"),
];

impl de::Error for Fault {
    fn custom<T: fmt::Display>(sentence: T) -> Fault {
        Fault { sentence: sentence.to_string(), ..Fault::default() }
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Fault {
        let expected = expected.to_string().replace("a string", "text");
        let expected = if expected.starts_with("struct ") { "a map" } else { &expected };
        let (found, fix) = match found {
            Unexpected::Str(text) => (format!("`{}`", shorten(text)), "write `key: value` lines below it, indented"),
            Unexpected::Seq if expected == "a map" => {
                ("a list".into(), "write `key: value` lines, with no `-` in front")
            }
            Unexpected::Seq => ("a list".into(), "put the value in quotes if it is text that starts with `[`"),
            _ => ("a map".into(), "put the value in quotes if it is text that holds `: ` or starts with `{`"),
        };
        Fault::custom(format!("expected {expected}, found {found}; {fix}"))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Fault {
        let synonym = HINTS.iter().find(|(others, own)| others.contains(&key) && known.contains(own));
        let fix = match synonym.map(|(_, own)| own).or_else(|| nearest(key, known)) {
            Some(near) => format!("did you mean `{near}`?"),
            None if known.contains(&"shell") && ["strict", "interpreter"].contains(&key) => {
                format!("move it inside the task's type, as in `shell: {{script: …, {key}: …}}`")
            }
            None => format!("the keys here are {}", known.join(", ")),
        };
        Fault::custom(format!("unknown key `{}`; {fix}", shorten(key)))
    }

    fn missing_field(key: &'static str) -> Fault {
        Fault { is_missing_key: true, ..Fault::custom(format!("the key `{key}` is missing; add it")) }
    }
}

#[derive(Clone, Copy)]
struct Decoder<'n, 'a> {
    node: &'n Node<'a>,
    left_out: &'n [usize],
}

impl<'n, 'a> Decoder<'n, 'a> {
    fn read<'de, S: DeserializeSeed<'de>>(self, node: &'n Node<'a>, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(Decoder { node, ..self })
            .map_err(|fault| Fault { span: fault.span.or(Some(node.span.clone())), ..fault })
    }

    fn wrong(self, what: &str, fix: &str) -> Fault {
        let found = match self.node.value {
            Value::Scalar { .. } => format!("`{}`", shorten(self.node.text())),
            _ => "this".into(),
        };
        de::Error::custom(format!("{found} is not {what}; {fix}"))
    }
}

impl<'de> de::Deserializer<'de> for Decoder<'_, '_> {
    type Error = Fault;

    /// Free-form data, such as a JSON body. A JSON number, boolean or null comes as the bytes that were written.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let Value::Scalar { text, plain: true } = &self.node.value else { return self.deserialize_str(visitor) };
        match serde_json::from_str::<de::IgnoredAny>(text) {
            _ if self.node.is_null() => visitor.visit_bytes(b"null"),
            Ok(_) => visitor.visit_bytes(text.as_bytes()),
            Err(_) => visitor.visit_str(text),
        }
    }

    /// Scalars as they were written. A visitor that takes a short and a long form gets collections here too.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match &self.node.value {
            Value::Scalar { text, .. } => visitor.visit_str(text),
            Value::List(items) => visitor.visit_seq(Items { decoder: self, items: items.iter() }),
            Value::Map(entries) => visitor
                .visit_map(Entries { decoder: self, entries: entries.iter(), current: None })
                .map_err(|mut fault| {
                    let has_gap = || entries.iter().any(|(key, _)| self.left_out.contains(&key.span.start));
                    fault.follows_another |= std::mem::take(&mut fault.is_missing_key) && has_gap();
                    fault
                }),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_str(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.node.value {
            _ if self.node.is_null() => visitor.visit_map(Entries { decoder: self, entries: [].iter(), current: None }),
            Value::List(_) => Err(de::Error::invalid_type(Unexpected::Seq, &"a map")),
            _ => self.deserialize_str(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_map(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.node.text().to_lowercase().as_str() {
            "true" | "yes" | "on" => visitor.visit_bool(true),
            "false" | "no" | "off" => visitor.visit_bool(false),
            _ => Err(self.wrong("true or false", "write one of the two")),
        }
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let number = self
            .node
            .text()
            .trim()
            .trim_end_matches(".0")
            .parse()
            .map_err(|_| self.wrong("a whole number", "write one such as 3"))?;
        visitor.visit_u32(number)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        words: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match words.iter().find(|word| word.eq_ignore_ascii_case(self.node.text().trim())) {
            Some(word) => visitor.visit_enum(word.into_deserializer()),
            None => Err(self.wrong("a choice here", &format!("write one of {}", words.join(", ")))),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u64 f32 f64 char bytes byte_buf unit unit_struct newtype_struct seq tuple tuple_struct
    }
}

struct Items<'n, 'a> {
    decoder: Decoder<'n, 'a>,
    items: std::slice::Iter<'n, Node<'a>>,
}

impl<'de> de::SeqAccess<'de> for Items<'_, '_> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        self.items.next().map(|item| self.decoder.read(item, seed)).transpose()
    }
}

struct Entries<'n, 'a> {
    decoder: Decoder<'n, 'a>,
    entries: std::slice::Iter<'n, (Node<'a>, Node<'a>)>,
    current: Option<&'n (Node<'a>, Node<'a>)>,
}

fn in_entry(key: &Node, mut fault: Fault) -> Fault {
    // An empty value has no characters of its own to point at.
    fault.span = fault.span.filter(|span| !span.is_empty()).or(Some(key.span.clone()));
    fault.entry.get_or_insert(key.span.start);
    fault
}

impl<'de> de::MapAccess<'de> for Entries<'_, '_> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        self.current = self.entries.find(|(key, _)| !self.decoder.left_out.contains(&key.span.start));
        self.current.map(|(key, _)| self.decoder.read(key, seed).map_err(|fault| in_entry(key, fault))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        let (key, value) = self.current.expect("serde asks for a key before its value");
        self.decoder.read(value, seed).map_err(|fault| in_entry(key, fault))
    }
}
