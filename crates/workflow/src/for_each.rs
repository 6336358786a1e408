//! `for_each`: one job for each item of a list.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use sousa_model::shorten;
use sousa_params::{Error, ErrorKind, Layer, Result, Scope};

use crate::data::Data;
use crate::fields::{Either, Name, Shape, Text, any_of, schema};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForEach {
    /// A list, or text that holds one when the task is ready: a JSON array, or items between separators.
    #[serde(rename = "in")]
    list: List,
    /// The name of the item; `item` by default.
    #[serde(rename = "as")]
    name: Option<Name>,
    /// What separates the items of text. Needed for spaces, and if an item may hold a space or a comma.
    split: Option<Split>,
    /// How many items may be under way at once.
    parallel: Option<std::num::NonZeroU32>,
}

#[derive(Debug)]
pub enum List {
    Text(String),
    Items(Vec<Data>),
}

impl<'de> Deserialize<'de> for List {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        Ok(match deserializer.deserialize_str(Either(PhantomData))? {
            Shape::Scalar(text) | Shape::Map(text) => List::Text(text),
            Shape::List(items) => List::Items(items),
        })
    }
}

schema!(List, |generator| any_of::<Text, Vec<Data>>(generator));

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Split {
    Lines,
    Commas,
    Spaces,
}

impl From<List> for ForEach {
    fn from(list: List) -> ForEach {
        ForEach { list, name: None, split: None, parallel: None }
    }
}

impl ForEach {
    pub fn name(&self) -> &str {
        self.name.as_ref().map_or("item", |name| &name.0)
    }

    pub fn parallel(&self) -> Option<usize> {
        self.parallel.map(|limit| limit.get() as usize)
    }

    /// The items, or nothing if this is a preview and they depend on the run.
    pub fn items(&self, scope: &Scope) -> Result<Option<Vec<String>>> {
        match &self.list {
            List::Items(items) => items.iter().map(|item| item.expand(scope)).collect::<Result<_>>().map(Some),
            List::Text(written) => {
                let text = scope.expand(written)?;
                if scope.is_unfinished(&text) {
                    return Ok(None);
                }
                let refuse = |(what, fix)| {
                    Error::new(
                        ErrorKind::Refused,
                        written,
                        format!("the `for_each` list `{}` {what}", shorten(&text)),
                        fix,
                    )
                };
                self.split(text.trim()).map(Some).map_err(refuse)
            }
        }
    }

    fn split(&self, text: &str) -> std::result::Result<Vec<String>, (String, &'static str)> {
        if self.split.is_none() && text.starts_with('[') {
            return json_items(text)
                .map_err(|error| (format!("is not a JSON array ({error})"), "mend it, or say how to `split` it"));
        }
        let split = self.split.unwrap_or(match text {
            _ if text.contains('\n') => Split::Lines,
            _ => Split::Commas,
        });
        let separates = |c: char| match split {
            Split::Lines => c == '\n',
            Split::Commas => c == ',',
            Split::Spaces => c.is_whitespace(),
        };
        let items: Vec<String> =
            text.split(separates).map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect();
        // `New York` and `orders users` look alike, and a guess that is right today would be wrong on another day.
        if self.split.is_none() && items.iter().any(|item| item.contains(|c: char| c == ',' || c.is_whitespace())) {
            let fix = "write `for_each: {in: …, split: lines}` (or `commas`, or `spaces`), or pass a JSON array";
            return Err(("could be cut in more than one way".into(), fix));
        }
        Ok(items)
    }
}

pub(crate) fn json_items(array: &str) -> serde_json::Result<Vec<String>> {
    Ok(serde_json::from_str::<Vec<&RawValue>>(array)?.into_iter().map(json_text).collect())
}

/// A JSON string's characters, and any other value as it was written.
fn json_text(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned())
}

/// One item, which gives `${item}`, `${item_index}` and, if it is a JSON object, `${item.<key>}`.
pub struct Item<'a> {
    pub name: &'a str,
    pub value: &'a str,
    pub index: usize,
}

impl Item<'_> {
    fn fields(&self) -> BTreeMap<String, &RawValue> {
        serde_json::from_str(self.value).unwrap_or_default()
    }
}

impl Layer for Item<'_> {
    fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        match name.strip_prefix(self.name)? {
            "" => Some(self.value.into()),
            "_index" => Some(self.index.to_string().into()),
            rest => self.fields().get(rest.strip_prefix('.')?).map(|value| json_text(value).into()),
        }
    }

    fn names(&self) -> Vec<String> {
        let fields = self.fields().into_keys().map(|key| format!(".{key}"));
        [String::new(), "_index".into()].into_iter().chain(fields).map(|rest| format!("{}{rest}", self.name)).collect()
    }
}
