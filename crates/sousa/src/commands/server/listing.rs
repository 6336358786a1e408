//! Prints any of the API's lists as a table.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use serde_json::Value;
use sousa_api::Stamp;
use sousa_model::{listed, shorten};
use sousa_params::moment;

use crate::arguments::{Format, Newest};
use crate::client::Client;
use crate::text;

pub struct Listing<'a> {
    pub path: String,
    /// Fields, with `/` going down into one. After a `:` comes another heading.
    pub columns: &'a [&'a str],
    pub query: Vec<(&'a str, String)>,
    pub most: usize,
}

impl<'a> Listing<'a> {
    pub fn new(path: String, columns: &'a [&'a str]) -> Listing<'a> {
        Listing { path, columns, query: Vec::new(), most: usize::MAX }
    }

    pub fn print(&self, client: &Client, format: Format) -> Result<()> {
        let items: Vec<Value> = client.list(&self.path, &self.query, self.most)?;
        print(&items, self.columns, format)
    }
}

pub fn print(items: &[Value], fields: &[&str], format: Format) -> Result<()> {
    if format.json {
        return Ok(text::print_json(&items)?);
    }
    if items.is_empty() {
        text::say("There are none.");
        return Ok(());
    }
    let columns = || fields.iter().map(|column| column.split_once(':').unwrap_or((column, column)));
    let heading =
        columns().map(|(_, title)| console::style(title.replace('_', " ").to_uppercase()).bold().to_string()).collect();
    let here = text::here();
    let row = |item: &Value| {
        columns().map(|(field, _)| cell(item.pointer(&format!("/{field}")).unwrap_or_default(), &here)).collect()
    };
    let mut out = BufWriter::new(io::stdout().lock());
    text::table(&mut out, &[heading].into_iter().chain(items.iter().map(row)).collect::<Vec<_>>())?;
    Ok(out.flush()?)
}

fn cell(value: &Value, here: &jiff::tz::TimeZone) -> String {
    match value {
        Value::Null | Value::Bool(false) => String::new(),
        Value::Bool(true) => "yes".into(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => serde_json::from_value::<Stamp>(value.clone())
            .map_or_else(|_| text.replace(char::is_control, " "), |stamp| moment::local(stamp.0, here)),
        Value::Array(items) => listed(items.iter().map(|item| cell(item, here))),
        Value::Object(entries) => {
            listed(entries.iter().map(|(key, value)| format!("{key}={}", shorten(&cell(value, here)))))
        }
    }
}

pub fn alerts(client: &Client, newest: &Newest) -> Result<()> {
    let columns = ["created", "recipient", "notice/title:alert", "sent", "due:next try", "error"];
    Listing { most: newest.limit, ..Listing::new(client.in_project("/alerts"), &columns) }.print(client, newest.format)
}

pub fn audit(client: &Client, newest: &Newest) -> Result<()> {
    Listing {
        most: newest.limit,
        ..Listing::new("/audit".into(), &["at", "user", "address:from", "project", "action", "target"])
    }
    .print(client, newest.format)
}
