//! Puts values into a URL or a body so that the server reads back their exact characters.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sousa_model::shorten;
use sousa_params::{Error, ErrorKind, Piece, Result, Scope};

use crate::data::Data;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const JSON: &str = "application/json";

pub fn component(value: &str, scope: &Scope) -> String {
    if scope.is_unfinished(value) { value.to_owned() } else { percent_encoded(value) }
}

pub fn percent_encoded(value: &str) -> String {
    utf8_percent_encode(value, RESERVED).to_string()
}

/// A value at the very start is the base of the URL. Anywhere else it is one part, and cannot add another.
pub fn url(written: &str, scope: &Scope) -> Result<String> {
    let mut url = String::new();
    for piece in scope.known_pieces(written)? {
        let Piece::Value { name, value } = &piece else {
            url += piece.as_str();
            continue;
        };
        let refuse = |place: &str| {
            let message = format!("`{name}` is `{}`, which cannot stand {place}", shorten(value));
            Err(Error::new(ErrorKind::Refused, name, message, format!("to paste it as it is, write !{{{name}}}")))
        };
        let in_host = url.split_once("://").is_some_and(|(_, rest)| !rest.contains(['/', '?', '#']));
        let is_login = || written.split(['/', '?']).nth(2).is_some_and(|host| host.contains('@')) && !url.contains('@');
        match &**value {
            _ if url.is_empty() || scope.is_unfinished(value) => url += value,
            _ if in_host && !is_login() => match value.chars().all(|c| c.is_alphanumeric() || ".-_:[]".contains(c)) {
                true => url += value,
                false => return refuse("in a URL's host"),
            },
            // No encoding keeps these from being read as steps through the path.
            "." | ".." if url.ends_with('/') && !url.contains('?') => return refuse("in a URL's path"),
            _ => url += &component(value, scope),
        }
    }
    Ok(url)
}

/// The body, and the content type that it seems to have.
pub fn body(body: &Data, declared: Option<&str>, scope: &Scope) -> Result<(String, &'static str)> {
    let is_form = declared.is_some_and(|declared| declared.to_lowercase().contains("x-www-form-urlencoded"));
    let written = match body {
        Data::Text(written) => written,
        Data::Map(fields) if is_form => {
            let field = |(name, value): &(String, Data)| {
                Ok(format!("{}={}", component(name, scope), component(&value.expand(scope)?, scope)))
            };
            return Ok((fields.iter().map(field).collect::<Result<Vec<_>>>()?.join("&"), JSON));
        }
        json => return Ok((json.expand(scope)?, JSON)),
    };
    let guessed = if written.trim_start().starts_with(['{', '[']) { JSON } else { "text/plain; charset=utf-8" };
    let content_type = declared.unwrap_or(guessed).to_lowercase();
    let (mut text, mut in_string, mut escaped) = (String::new(), false, false);
    for piece in scope.known_pieces(written)? {
        match &piece {
            Piece::Value { value, .. } if content_type.contains("json") => text += &json(value, in_string),
            Piece::Value { value, .. } if is_form => text += &component(value, scope),
            Piece::Value { value, .. } if content_type.contains("xml") || content_type.contains("html") => {
                text += &markup(value)
            }
            other => {
                for c in other.as_str().chars() {
                    in_string ^= c == '"' && !escaped;
                    escaped = c == '\\' && !escaped;
                }
                text += other.as_str();
            }
        }
    }
    Ok((text, guessed))
}

/// Outside a string, a value that is JSON already stands as it is, and any other becomes a string.
fn json(value: &str, in_string: bool) -> String {
    let quoted = serde_json::Value::from(value).to_string();
    match in_string {
        true => quoted[1..quoted.len() - 1].to_owned(),
        false if serde_json::from_str::<serde::de::IgnoredAny>(value).is_ok() => value.to_owned(),
        false => quoted,
    }
}

pub fn markup(value: &str) -> String {
    value
        .chars()
        .map(|c| if "&<>\"'\r\n\t".contains(c) { format!("&#{};", u32::from(c)) } else { c.to_string() })
        .collect()
}
