pub(super) mod escape;

use std::ops::RangeInclusive;

use indexmap::IndexMap;
use schemars::{JsonSchema, json_schema};
use serde::Deserialize;
use sousa_model::{Check, Request, shorten};
use sousa_params::{Error, ErrorKind, Result, Scope};

pub use escape::{markup, percent_encoded};

use crate::data::Data;
use crate::fields::{Many, Text, schema};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Http {
    url: Text,
    /// GET by default, or POST if there is a body.
    method: Option<Method>,
    /// Added to the URL. A list repeats its key.
    query: Option<IndexMap<String, Many<Text>>>,
    headers: Option<IndexMap<String, Text>>,
    /// Text, or a map or list to send as JSON.
    body: Option<Data>,
    /// What the reply must be like.
    expect: Option<Expect>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Method {
    Get,
    Post,
    Head,
    Put,
    Delete,
    Patch,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Expect {
    /// One or several of a status (404), a class (2xx, the default) and `any`.
    status: Option<Many<Status>>,
    /// Text that the body must hold.
    contains: Option<Text>,
    /// Text that the body must not hold.
    lacks: Option<Text>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct Status(RangeInclusive<u16>);

impl TryFrom<String> for Status {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<Status, String> {
        let lower = text.to_lowercase();
        let bound = |digits| lower.replace("xx", digits).parse().ok().filter(|code| (100..600).contains(code));
        match (bound("00"), bound("99")) {
            _ if lower == "any" => Ok(Status(100..=999)),
            (Some(first), Some(last)) => Ok(Status(first..=last)),
            _ => Err(format!(
                "`{}` is not an HTTP status; write one such as 404, a class such as 2xx, or `any`",
                shorten(&text)
            )),
        }
    }
}

schema!(Status, |_| json_schema!({"type": ["integer", "string"]}));

impl From<Text> for Http {
    fn from(url: Text) -> Http {
        Http { url, ..Http::default() }
    }
}

impl Http {
    pub(super) fn request(&self, task: &str, scope: &Scope) -> Result<Request> {
        let mut headers = Vec::new();
        for (name, written) in self.headers.iter().flatten() {
            headers.push((name.clone(), header(name, &written.0, scope)?));
        }
        let declared =
            headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("content-type")).map(|(_, value)| value.clone());
        let body = self.body.as_ref().map(|body| escape::body(body, declared.as_deref(), scope)).transpose()?;
        if let (None, Some((_, guessed))) = (declared, &body) {
            headers.push(("Content-Type".into(), guessed.to_string()));
        }

        let default = Expect::default();
        let expect = self.expect.as_ref().unwrap_or(&default);
        let text = |text: &Option<Text>| text.as_ref().map(|text| scope.expand(&text.0)).transpose();
        let status = match &expect.status {
            Some(statuses) => statuses.0.iter().map(|status| status.0.clone()).collect(),
            None => vec![200..=299],
        };
        let method = self.method.unwrap_or(if body.is_some() { Method::Post } else { Method::Get });
        Ok(Request {
            method: format!("{method:?}").to_uppercase(),
            url: self.url(scope)?,
            headers,
            body: body.map(|(text, _)| text),
            check: Check { status, contains: text(&expect.contains)?, lacks: text(&expect.lacks)? },
            name: task.to_owned(),
        })
    }

    fn url(&self, scope: &Scope) -> Result<String> {
        let mut query = Vec::new();
        for (name, values) in self.query.iter().flatten() {
            for value in &values.0 {
                query.push(format!(
                    "{}={}",
                    escape::component(name, scope),
                    escape::component(&scope.expand(&value.0)?, scope)
                ));
            }
        }
        let written = self.url.0.trim();
        let full = escape::url(written, scope)?;
        // A fragment is never sent, and a query after it would be lost.
        let mut text = full.split('#').next().unwrap_or_default().to_owned();
        if !query.is_empty() {
            text = format!("{text}{}{}", if text.contains('?') { '&' } else { '?' }, query.join("&"));
        }
        match url::Url::parse(&text) {
            _ if scope.is_unfinished(&text) => Ok(text),
            Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(url.into()),
            parsed => {
                let kind = if written.contains(['$', '!']) { ErrorKind::Refused } else { ErrorKind::Malformed };
                let cause = parsed.err().map_or("it is not HTTP".into(), |error| error.to_string());
                let message = format!("`{}` is not a URL to request ({cause})", shorten(&full));
                Err(Error::new(kind, written, message, "write it like https://example.com/path"))
            }
        }
    }
}

fn header(name: &str, written: &str, scope: &Scope) -> Result<String> {
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte)) {
        let message = format!("`{}` cannot name a header", shorten(name));
        return Err(Error::new(ErrorKind::Malformed, written, message, "use letters, digits and `-`"));
    }
    let value = scope.expand(written.trim())?;
    if value.contains(|c: char| c.is_ascii_control() && c != '\t') {
        let message = format!("the header `{name}` would hold a line break or a control character");
        return Err(Error::new(
            ErrorKind::Refused,
            written.trim(),
            message,
            "send that value in the query or the body",
        ));
    }
    Ok(value)
}
